// `status` and `fit` for a terminal.
#pragma once

#include <string>

#include "agent/render/terminal.h"
#include "analysis/fit/fit.h"
#include "analysis/selection.h"

namespace verbscope {

// What is said of figures that were not read in full just now.
struct Provenance {
  std::string text;
  std::vector<std::string> incident_files;  // Other moments that can be replayed.
};

std::string status_text(const Selection& selection, Style style, const Provenance& provenance = {});
std::string fit_text(const Fit& fit, const FitBasis& basis, const Report& now, Style style);

}  // namespace verbscope
