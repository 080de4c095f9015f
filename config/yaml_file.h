// Reading a YAML file that a person wrote, with errors that name the line.
#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <map>
#include <set>
#include <string>

#include "base/result.h"
#include "config/keys.h"

namespace verbscope {

// Gives the file's only document to `read`, which may call the functions below. An error begins with `name`
// and the line.
Result<void> read_yaml(const std::string& text, const std::string& name,
                       const std::function<void(const YAML::Node&)>& read);

[[noreturn]] void refuse(const YAML::Node& place, const std::string& message);
[[noreturn]] void refuse_unknown(const YAML::Node& key, const std::string& name,
                                 const std::set<std::string>& known);

// Letter case and the choice of dash or underscore do not matter.
std::string name_of_key(const YAML::Node& key);

template <class Parse>
auto parse_scalar(const YAML::Node& key, const YAML::Node& value, const std::string& name, Parse parse) {
  if (value.IsNull()) refuse(key, name + " has no value; give it one, or remove the line.");
  if (!value.IsScalar()) refuse(key, name + " is a list or a section; give it a single value.");
  auto parsed = parse(value.Scalar());
  if (!parsed) refuse(key, bad_value_text(name, value.Scalar(), parsed.error()));
  return parsed;
}

using ReadEntry = std::function<void(const YAML::Node& key, const YAML::Node& value)>;

// An empty section is refused.
void for_each_entry(const YAML::Node& place, const YAML::Node& section, const ReadEntry& read);

// For a format of another project. `unsupported` are the keys that it has there besides, and a site that sets
// one relies on it.
void read_section(const YAML::Node& place, const YAML::Node& section,
                  const std::map<std::string, ReadEntry>& readers, const std::set<std::string>& unsupported);

// For a switch that protects nothing, so that a file which other programs share may have it.
void read_idle_switch(const YAML::Node& key, const YAML::Node& value);

template <class T, class Parse>
ReadEntry into(T& target, Parse parse) {
  return [&target, parse](const YAML::Node& key, const YAML::Node& value) {
    target = *parse_scalar(key, value, name_of_key(key), parse);
  };
}

}  // namespace verbscope
