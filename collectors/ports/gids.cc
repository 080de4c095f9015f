#include "collectors/ports/gids.h"

#include <fmt/core.h>

#include "base/address.h"
#include "base/files.h"

namespace verbscope {
namespace {

// A request names its GID by one byte (`sgid_index` in struct ibv_global_route), so no job can use more.
constexpr uint64_t kMostEntries = 256;

// "203.0.113.2" from "0000:0000:0000:0000:0000:ffff:cb00:7102". Empty for an empty entry.
std::string address_of_gid(std::string_view text) {
  const auto gid = parse_address(std::string(text));
  const std::string address = gid ? address_text(*gid) : "";
  // On InfiniBand an empty entry may still have the subnet's prefix, and lacks only the GUID.
  return address == "::" || address == "fe80::" ? "" : address;
}

// Empty past the table's end.
std::optional<std::string> read_address(const std::string& folder, uint64_t index) {
  return if_known(read_attribute(fmt::format("{}/gids/{}", folder, index)).map(address_of_gid));
}

}  // namespace

std::vector<Gid> read_gids(const std::string& folder) {
  std::vector<Gid> gids;
  for (uint64_t index = 0; index < kMostEntries; ++index) {
    const auto address = read_address(folder, index);
    if (!address) break;
    if (address->empty()) continue;
    const auto attribute = [&](std::string_view name) {
      return read_attribute(fmt::format("{}/gid_attrs/{}/{}", folder, name, index)).value_or("");
    };
    gids.push_back({index, *address, attribute("types"), attribute("ndevs")});
  }
  return gids;
}

// The kernel puts a new address into the first free entry (find_gid in drivers/infiniband/core/cache.c). So
// with entries 0 to 3 in use, a change shows in those or in the next few. An address has one entry for each
// version of RoCE, and another may have come and gone before it.
std::vector<Gid> refresh_gids(const std::string& folder, const std::vector<Gid>& known) {
  constexpr uint64_t kSpareEntries = 4;
  const uint64_t end = std::min((known.empty() ? 0 : known.back().index + 1) + kSpareEntries, kMostEntries);
  auto next = known.begin();
  for (uint64_t index = 0; index < end; ++index) {
    const bool is_known = next != known.end() && next->index == index;
    if (read_address(folder, index).value_or("") != (is_known ? next++->address : ""))
      return read_gids(folder);
  }
  return known;
}

}  // namespace verbscope
