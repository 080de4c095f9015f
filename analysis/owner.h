// Whom a process belongs to and what started it, by its cgroup.
#pragma once

#include <string>
#include <vector>

#include "collectors/snapshot/snapshot.h"

namespace verbscope {

Owner owner_of(const Process& process, const std::vector<Pod>& pods);

// Where several are nested, the one whose settings give the process its limits.
Launcher launcher_of(const std::vector<std::string>& cgroups);

}  // namespace verbscope
