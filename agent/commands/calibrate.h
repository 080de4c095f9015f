// The result of `calibrate`, for a terminal and as JSON.
#pragma once

#include "agent/render/terminal.h"
#include "analysis/fit/calibration.h"

namespace verbscope {

std::string calibration_text(const Calibration& calibration, Style style);
std::string calibration_json(const Calibration& calibration);

}  // namespace verbscope
