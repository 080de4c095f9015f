// Runs one of Slurm's commands, under a deadline.
#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace verbscope {

// What it printed, with times in seconds since 1970. An error's message begins with the command's name, and
// has its last complaint.
Result<std::string> run_slurm_command(const std::vector<std::string>& words, TimePoint deadline);

}  // namespace verbscope
