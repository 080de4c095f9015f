// The steps from a snapshot to a report. Between them comes advance(), in history/history.h. None has any
// I/O, clock or state.
#pragma once

#include "model/policy.h"
#include "model/report.h"

namespace verbscope {

// All processes count in the owners' and the devices' figures. Without `Telling`, a report on a very large
// node would be half of a server's memory, although its metrics and its page name only a few of them.
enum class KeptProcesses { All, Telling };

// Who holds what. It is the expensive step.
Measurement measure(const Snapshot& snapshot, const Policy& policy, KeptProcesses kept = KeptProcesses::All);

// Sets the counts against what is remembered: the limits in force, and the room that is left under each.
Report judge(Measurement now, History recent);

// For a moment that was saved, whose history has already taken it in.
inline Report analyze(const Snapshot& snapshot, const Policy& policy, History recent = {}) {
  return judge(measure(snapshot, policy), std::move(recent));
}

}  // namespace verbscope
