// A job that has no process left for `fit` to go by, but whose peaks were kept.
#pragma once

#include "analysis/fit/demand.h"

namespace verbscope {

struct PastJob {
  Report report;  // It has one process, with the job's owner and the limits that its processes had.
  uint64_t processes = 0;
  Demand demand;                        // Of one of them.
  std::vector<LimitUse> cgroup_limits;  // As a new job would find them, with nothing used.
  bool met_a_limit = false;             // Then it wanted more than its peaks.
};

// The latest of `jobs` that has peaks. `now` tells which figures this node's devices have.
std::optional<PastJob> past_job_in(const History& history, const std::string& jobs, const Report& now);

}  // namespace verbscope
