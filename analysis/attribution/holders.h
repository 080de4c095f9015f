// Gives each of a device's objects to a process, as far as the evidence goes.
#pragma once

#include "analysis/report.h"

namespace verbscope {

// What is left of one device when the processes have theirs.
struct Unattributed {
  Share unnamed;  // Objects of user space whose process is not known.
  Owner unnamed_owner{.scope = Scope::Unknown};
  Counts kernel;
};

struct Attribution {
  std::vector<ProcessReport> processes;    // With their counts, but no bytes and no limits.
  std::vector<Unattributed> unattributed;  // In the order of the devices.
};

Attribution attribute_objects(const Snapshot& snapshot);

}  // namespace verbscope
