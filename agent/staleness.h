// When an agent's sample is too old to be shown as the present.
#pragma once

#include <algorithm>
#include <optional>

namespace verbscope {

// A saved snapshot promises no successor, and so is never stale.
inline bool is_stale(double age_seconds, std::optional<double> next_in_seconds) {
  constexpr double kLeastPatience = 30;
  return next_in_seconds && age_seconds > std::max(3 * *next_in_seconds, kLeastPatience);
}

}  // namespace verbscope
