// The lines in the kernel's log by which `calibrate` tells every agent and command that its load is no
// incident.
//
// Only root can write there, so no job can pass its own load off as a calibration. The lines also stand
// beside those in which the driver tells of the refusals, for a person or an agent that reads them later.
#pragma once

#include <optional>
#include <string>

namespace verbscope {

struct CalibrationNotice {
  // A run that is killed cannot say that it is over, so a notice lapses unless it is repeated.
  static constexpr double kValidSeconds = 30;

  std::string device;
  bool is_over = false;
};

// Does nothing if the log cannot be written.
void write_calibration_notice(const std::string& kernel_log, const CalibrationNotice& notice);

std::optional<CalibrationNotice> parse_calibration_notice(std::string_view line);

}  // namespace verbscope
