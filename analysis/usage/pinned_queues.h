// Where queues are pinned, a process's QP memory is what its other objects leave of its pinned memory.
// Where that is in doubt, the firmware's sizes decide.
#pragma once

#include "analysis/report.h"

namespace verbscope {

// The process's shares must already have the bytes of their CQs and MRs.
void settle_pinned_queues(const Snapshot& snapshot, ProcessReport& process);

}  // namespace verbscope
