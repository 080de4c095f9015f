#include "collectors/sysfs/ports.h"

#include <charconv>

#include "collectors/base/text.h"
#include "collectors/sysfs/port_files.h"

namespace verbscope {
namespace {

class PortReader {
 public:
  // `folder` is the device's, in class/infiniband.
  Partial<std::vector<Port>> read(const std::string& folder, TimePoint now) {
    Partial<std::vector<Port>> reading;
    for (const auto& entry : list_optional_folder(folder + "/ports", reading.errors)) {
      const std::string prefix = folder + "/ports/" + entry.name + "/";
      // A port that is down may refuse what it will tell when it is up.
      const auto state = read_attribute(prefix + "state");
      if (std::exchange(states_[entry.name], state.value_or("")) != state.value_or(""))
        files_.forget_refusals();
      const auto figure = [&](const char* name, const Result<std::string>& text,
                              Count (*parse)(std::string_view)) {
        const Count value = text ? parse(*text) : std::nullopt;
        if (!text) reading.errors.push_back(text.error());
        if (text && !value)
          reading.errors.push_back({Cause::Malformed, prefix + name + " holds \"" + *text + "\""});
        return value;
      };
      const auto file = [&](const char* name) { return files_.read(prefix + name, now); };
      reading.value.push_back({.number = entry.name,
                               .link_layer = file("link_layer").value_or(""),
                               .state = figure("state", state, parse_port_state),
                               .physical_state = figure("phys_state", file("phys_state"), parse_port_state),
                               .bytes_per_second = figure("rate", file("rate"), parse_port_rate)});
    }
    return reading;
  }

 private:
  PortFiles files_;
  std::map<std::string, std::string> states_;  // By port.
};

class PortSource final : public Source {
 public:
  void complete(Sample& sample, const Plan& /*plan*/) override {
    for (const auto& [tracked, facts] : sample.devices) {
      const std::string& folder = tracked.address.folder;
      if (folder.empty()) {
        sample.note({.device = &tracked},
                    {Cause::Absent, "no sysfs shows the device's ports from its network namespace"});
        continue;
      }
      auto& state = tracked.state<State>();
      sample.refresh(
          {.device = &tracked}, state.ports, Fingerprint().add_text(folder),
          [reader = state.reader, folder, now = sample.now] { return reader->read(folder, now); },
          into(facts.ports));
    }
  }

 private:
  struct State {
    std::shared_ptr<PortReader> reader = std::make_shared<PortReader>();
    Cached<std::vector<Port>> ports{every(std::chrono::minutes(1))};
  };
};

}  // namespace

SourceType port_source() { return source_type<PortSource>(Collector::Ports); }

Count parse_port_state(std::string_view text) { return parse_number(take_until(text, ':')); }

Count parse_port_rate(std::string_view text) {
  const auto word = take_word(text);
  double gigabits = 0;
  const auto status = std::from_chars(word.data(), word.data() + word.size(), gigabits).ec;
  const bool sane = gigabits >= 0 && gigabits < 1e6;
  if (status != std::errc{} || !sane || lower_case(take_word(text)) != "gb/sec") return std::nullopt;
  return static_cast<uint64_t>(gigabits * 1e9 / 8);
}

}  // namespace verbscope
