// Tells which of two moments was the fuller.
#pragma once

#include <set>
#include <string>

#include "analysis/report.h"

namespace verbscope {

struct Fullness {
  double score = 0;  // Rises with any use, and the more the nearer that is to its limit.
  std::set<std::string> near_limits;
};

Fullness fullness_of(const Report& report);

}  // namespace verbscope
