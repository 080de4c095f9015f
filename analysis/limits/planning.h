// Which of the reads that touch an adapter are safe, and which are needed.
#pragma once

#include "analysis/policy.h"
#include "collectors/snapshot/plan.h"

namespace verbscope {

Plan plan_follow_up(const Snapshot& snapshot, const Policy& policy);

}  // namespace verbscope
