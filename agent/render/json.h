// The JSON of `status`, `fit` and /api/v1/report. An unknown figure has no key.
#pragma once

#include <string>

#include "analysis/limits/fit.h"

namespace verbscope {

std::string report_json(const Report& report);
std::string fit_json(const Fit& fit);

}  // namespace verbscope
