// The config file that is read when --config.file is not given.
#pragma once

#include <string>

namespace verbscope {

inline constexpr const char* kSystemConfigFile = "/etc/verbscope/verbscope.yaml";

// `system_file` if it exists. Otherwise, for a `program` in PREFIX/bin, PREFIX/etc/verbscope/verbscope.yaml,
// which is what `cmake --install` gives the service there. Empty if there is neither.
std::string find_default_config(const std::string& system_file, const std::string& program);

}  // namespace verbscope
