// The variables that the program was started with.
#pragma once

#include <cstdlib>
#include <string_view>

namespace verbscope {

// Empty if it is not set.
inline std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one.
  return value == nullptr ? "" : value;
}

}  // namespace verbscope
