// `status` and `fit` for a terminal.
#pragma once

#include <string>

#include "analysis/limits/fit.h"

namespace verbscope {

std::string status_text(const Report& report, bool colour);
std::string fit_text(const Fit& fit, const Workload& like, const Report& now, bool colour);

}  // namespace verbscope
