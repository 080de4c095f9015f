// `status` and `fit` for a terminal.
#pragma once

#include <string>

#include "analysis/limits/fit.h"

namespace verbscope {

// What a replay adds to the status.
struct Replay {
  double age_seconds = 0;
  std::vector<std::string> incident_files;
};

std::string status_text(const Report& report, bool colour, const std::optional<Replay>& replay = {});
std::string fit_text(const Fit& fit, const FitBasis& basis, const Report& now, bool colour);

}  // namespace verbscope
