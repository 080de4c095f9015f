// The snapshot that a command which runs once works on.
#pragma once

#include <set>
#include <string>

#include "agent/cli/command_line.h"

namespace verbscope {

// From --replay, or else from the host. `other_cgroups` are read besides those of the processes that it
// finds.
Result<Snapshot> take_snapshot(const Invocation& invocation, const std::set<std::string>& other_cgroups = {});

}  // namespace verbscope
