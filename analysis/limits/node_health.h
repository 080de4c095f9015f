// Whether the node can take more RDMA work, by the limits that all users of its devices share.
//
// A limit of one process or one cgroup does not count: a user's `ulimit -l` must never drain a node.
#pragma once

#include "analysis/report.h"

namespace verbscope {

// The values are the exit codes of a Nagios plugin.
enum class Health { Ok = 0, Warning = 1, Critical = 2, Unknown = 3 };

// It points into its report.
struct SharedLimit {
  const DeviceReport* device = nullptr;
  const LimitUse* use = nullptr;
  Health health = Health::Ok;
};

struct NodeHealth {
  Health health = Health::Ok;
  std::vector<SharedLimit> limits;  // The worst first, and of equally bad ones the fullest.
  const Problem* cause = nullptr;   // Of an unknown health, if it is known.
};

NodeHealth health_of(const Report& report);

bool is_being_refused(const SharedLimit& limit);

}  // namespace verbscope
