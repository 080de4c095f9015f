// The YAML config file.
#pragma once

#include <string>

#include "collectors/base/result.h"
#include "config/settings.h"

namespace verbscope {

inline constexpr size_t kMaxConfigBytes = size_t{1} << 20;

// An error's message begins with `name` and the line.
Result<Settings> parse_config(const std::string& text, const std::string& name);
Result<Settings> load_config(const std::string& path);

}  // namespace verbscope
