// The files that a running agent keeps for other commands, beside its peak file.
#pragma once

#include <filesystem>
#include <string>

#include "config/settings.h"

namespace verbscope {

// The peak file's path with `suffix` added. Empty where the peak file is switched off, also by pointing it at
// /dev/null.
inline std::string kept_file_path(const Settings& settings, const char* suffix) {
  std::error_code ignored;
  const bool is_off = settings.peak_file.empty() || std::filesystem::is_other(settings.peak_file, ignored);
  return is_off ? "" : settings.peak_file + suffix;
}

}  // namespace verbscope
