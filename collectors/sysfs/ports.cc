#include "collectors/sysfs/ports.h"

#include <charconv>

#include "collectors/base/files.h"
#include "collectors/base/text.h"

namespace verbscope {
namespace {

// No folder means that the device has none of its kind.
template <class T>
std::vector<FolderEntry> entries_of(const std::string& folder, Partial<T>& reading) {
  auto entries = list_folder(folder);
  if (!entries && entries.error().cause != Cause::Absent) reading.errors.push_back(entries.error());
  return entries.value_or(std::vector<FolderEntry>());
}

}  // namespace

Count parse_port_state(std::string_view text) { return parse_number(take_until(text, ':')); }

Count parse_port_rate(std::string_view text) {
  const auto word = take_word(text);
  double gigabits = 0;
  const auto status = std::from_chars(word.data(), word.data() + word.size(), gigabits).ec;
  const bool sane = gigabits >= 0 && gigabits < 1e6;
  if (status != std::errc{} || !sane || lower_case(take_word(text)) != "gb/sec") return std::nullopt;
  return static_cast<uint64_t>(gigabits * 1e9 / 8);
}

Result<std::string> PortReader::read(const std::string& path) {
  if (const auto known = refused_.find(path); known != refused_.end()) return fail(known->second);
  auto text = read_attribute(path);
  if (!text && text.error().cause == Cause::Absent) refused_.emplace(path, text.error());
  return text;
}

Partial<std::vector<Port>> PortReader::read_ports(const std::string& folder) {
  Partial<std::vector<Port>> reading;
  for (const auto& entry : entries_of(folder + "/ports", reading)) {
    const std::string prefix = folder + "/ports/" + entry.name + "/";
    // A port that is down may refuse what it will tell when it is up.
    const auto state = read_attribute(prefix + "state");
    if (std::exchange(states_[entry.name], state.value_or("")) != state.value_or("")) refused_.clear();
    const auto figure = [&](const char* name, const Result<std::string>& text,
                            Count (*parse)(std::string_view)) {
      const Count value = text ? parse(*text) : std::nullopt;
      if (!text) reading.errors.push_back(text.error());
      if (text && !value)
        reading.errors.push_back({Cause::Malformed, prefix + name + " holds \"" + *text + "\""});
      return value;
    };
    reading.value.push_back(
        {.number = entry.name,
         .link_layer = read(prefix + "link_layer").value_or(""),
         .state = figure("state", state, parse_port_state),
         .physical_state = figure("phys_state", read(prefix + "phys_state"), parse_port_state),
         .bytes_per_second = figure("rate", read(prefix + "rate"), parse_port_rate)});
  }
  return reading;
}

void PortReader::read_group(const std::string& folder, const Counter& like,
                            Partial<std::vector<Counter>>& reading) {
  auto entries = entries_of(folder, reading);
  // On mlx5 only a read of this one fills the kernel's cache, which then serves the others for free.
  std::stable_partition(entries.begin(), entries.end(),
                        [](const auto& entry) { return entry.name == "rx_write_requests"; });
  for (const auto& entry : entries) {
    if (entry.name == "lifespan" || entry.is_folder) continue;
    const std::string path = folder + "/" + entry.name;
    const auto text = read(path);
    if (!text) {
      reading.errors.push_back(text.error());
    } else if (const Count value = parse_number(*text)) {
      reading.value.push_back({like.port, like.hardware, entry.name, *value});
    } else if (!text->starts_with("N/A")) {
      reading.errors.push_back({Cause::Malformed, path + " holds no number"});
    }
  }
}

Partial<std::vector<Counter>> PortReader::read_counters(const std::string& folder) {
  Partial<std::vector<Counter>> reading;
  for (const auto& port : entries_of(folder + "/ports", reading)) {
    const std::string prefix = folder + "/ports/" + port.name;
    read_group(prefix + "/counters", {.port = port.name}, reading);
    read_group(prefix + "/hw_counters", {.port = port.name, .hardware = true}, reading);
  }
  read_group(folder + "/hw_counters", {.hardware = true}, reading);
  return reading;
}

}  // namespace verbscope
