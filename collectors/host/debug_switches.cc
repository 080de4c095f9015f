#include "collectors/host/debug_switches.h"

#include "collectors/base/files.h"
#include "collectors/base/text.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

std::string parameter_folder(const Paths& paths, const std::string& module) {
  return paths.sysfs + "/module/" + module + "/parameters/";
}

bool is_on(std::string_view value) {
  return value == "Y" || parse_number(value, value.starts_with("0x") ? 16 : 10).value_or(0) != 0;
}

Partial<ModuleNames> read_dynamic_debug(const Paths& paths, const ModuleNames& modules) {
  Partial<ModuleNames> reading;
  const auto take = [&](std::string_view line) {
    if (const auto module = printing_module(line); modules.contains(module)) reading.value.emplace(module);
  };
  auto done = for_each_line(paths.procfs + "/dynamic_debug/control", take);
  if (!done && done.error().cause == Cause::Absent) {
    done = for_each_line(paths.sysfs + "/kernel/debug/dynamic_debug/control", take);
  }
  if (!done && done.error().cause != Cause::Absent) reading.errors.push_back(done.error());
  return reading;
}

}  // namespace

std::string_view printing_module(std::string_view line) {
  take_word(line);
  auto place = take_word(line);
  const auto flags = take_word(line);
  if (!place.starts_with('[') || !flags.starts_with('=') || !contains(flags, "p")) return {};
  place.remove_prefix(1);
  return take_until(place, ']');
}

Partial<std::vector<DebugSwitch>> DebugSwitchReader::read(const Paths& paths, const ModuleNames& modules,
                                                          bool modules_are_logging) {
  if (listing_.take_turn(modules == listed_for_ ? 1min : 0min)) {
    listed_for_ = modules;
    parameters_.clear();
    for (const std::string& module : modules) {
      for (const auto& entry : entries_or_none(parameter_folder(paths, module))) {
        if (contains(entry.name, "debug")) parameters_.push_back({module, entry.name});
      }
    }
  }
  const bool of_interest = modules_are_logging || !dynamic_.value.empty();
  if (dynamic_reading_.take_turn(of_interest ? 10s : 5min)) dynamic_ = read_dynamic_debug(paths, modules);

  Partial<std::vector<DebugSwitch>> reading{.errors = dynamic_.errors};
  for (const DebugSwitch& parameter : parameters_) {
    const auto value = read_attribute(parameter_folder(paths, parameter.module) + parameter.parameter);
    if (value && is_on(*value)) reading.value.push_back(parameter);
    if (!value && value.error().cause != Cause::Absent) reading.errors.push_back(value.error());
  }
  for (const std::string& module : dynamic_.value) reading.value.push_back({module, "dynamic_debug"});
  return reading;
}

}  // namespace verbscope
