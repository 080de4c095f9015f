#include "collectors/procfs/mappings.h"

#include <set>

#include "collectors/base/files.h"
#include "collectors/base/text.h"
#include "collectors/host/host.h"
#include "collectors/procfs/descriptors.h"

namespace verbscope {
namespace {

bool maps_node(const MapLine& line, const WantedNode& node) {
  const bool named = line.path.ends_with(node.node) && line.path.size() > node.node.size() &&
                     line.path[line.path.size() - node.node.size() - 1] == '/';
  if (!node.inode) return named;
  return line.inode == node.inode &&
         (named || (line.path.starts_with("/dev/") && !line.path.starts_with("/dev/shm/")));
}

// A forked child repeats its parent's mappings. If both then open a context, those can also land on the
// same addresses, so an offset is taken as inherited no more often than there are inherited contexts.
class Inheritance {
 public:
  explicit Inheritance(const WantedNode& node) : contexts_(node.inherited_contexts) {
    if (contexts_ == 0) return;
    // If the parent is gone, these mappings are no longer counted elsewhere.
    for_each_line(node.inherited_from + "/maps", [&](std::string_view text) {
      const auto line = parse_map_line(text);
      if (line && maps_node(*line, node)) parents_.insert({line->start, line->offset});
    });
  }

  bool covers(const MapLine& line) {
    return parents_.contains({line.start, line.offset}) && taken_[line.offset]++ < contexts_;
  }

 private:
  uint64_t contexts_;
  std::set<std::pair<uint64_t, uint64_t>> parents_;
  std::map<uint64_t, uint64_t> taken_;  // By offset.
};

}  // namespace

std::optional<MapLine> parse_map_line(std::string_view line) {
  auto range = take_word(line);
  const Count start = parse_number(take_until(range, '-'), 16);
  const Count end = parse_number(range, 16);
  const bool write_only = take_word(line) == "-w-s";
  const Count offset = parse_number(take_word(line), 16);
  take_word(line);
  const Count inode = parse_number(take_word(line));
  if (!start || !end || !offset || !inode || *end < *start) return std::nullopt;
  return MapLine{*start, *end - *start, *offset, *inode, write_only, trim(line)};
}

Result<Mappings> read_mappings(const std::string& folder, const std::vector<WantedNode>& wanted) {
  const uint64_t page = page_bytes();
  Mappings mappings;
  std::vector<Inheritance> inheritances(wanted.begin(), wanted.end());
  for (const WantedNode& node : wanted) mappings.nodes[node.device];

  const auto done = for_each_line(folder + "/maps", [&](std::string_view text) {
    if (text.ends_with("[vsyscall]")) return;  // Listed, but not counted against the limit.
    ++mappings.count;
    const auto line = parse_map_line(text);
    if (!line || line->path.empty()) return;
    for (size_t index = 0; index < wanted.size(); ++index) {
      if (!maps_node(*line, wanted[index])) continue;
      if (inheritances[index].covers(*line)) return;
      UverbsMappings& node = mappings.nodes[wanted[index].device];
      ++node.count;
      node.bytes += line->bytes;
      if (line->write_only) node.doorbells[line->offset / page] += line->bytes / page;
      return;
    }
    mappings.foreign_memory |= is_foreign_memory(line->path);
  });
  if (!done) return fail(done.error());
  if (mappings.count == 0) return fail(Cause::Absent, "the process is exiting");
  return mappings;
}

}  // namespace verbscope
