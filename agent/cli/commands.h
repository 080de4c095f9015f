// Carries a command out.
#pragma once

#include "agent/cli/command_line.h"

namespace verbscope {

enum ExitCode : int { kSuccess = 0, kFailure = 1, kBadUsage = 2, kCannotTell = 3 };

ExitCode run(const Invocation& invocation);

// Prints the message on standard error.
ExitCode complain(const Error& error, ExitCode code);

}  // namespace verbscope
