// What someone on call should know, in plain words, each with its fix.
#pragma once

#include "analysis/report.h"

namespace verbscope {

// The most severe first.
std::vector<Finding> findings_of(const Report& report);

}  // namespace verbscope
