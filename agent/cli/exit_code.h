// How a command ends. Scripts rely on these numbers.
#pragma once

namespace verbscope {

enum ExitCode : int { kSuccess = 0, kFailure = 1, kBadUsage = 2, kCannotTell = 3 };

}  // namespace verbscope
