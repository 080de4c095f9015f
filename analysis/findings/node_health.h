// Whether the node can take more RDMA work, by the limits that all users of its devices share, and by
// the faults of its adapters.
//
// A limit of one process or one cgroup does not count: a user's `ulimit -l` must never drain a node. Nor
// does a job's broken connection, whose cause may lie on any node.
#pragma once

#include <functional>

#include "model/report.h"

namespace verbscope {

// The values are the exit codes of a Nagios plugin.
enum class Health { Ok = 0, Warning = 1, Critical = 2, Unknown = 3 };

// What a limit must pass to be critical, besides being all but reached. One that fails is a warning.
struct CriticalOnlyIf {
  // An agent's earlier sample can be older than the end of the job that filled the device.
  bool is_of_now = true;
  // Processes that no job's end will take away. If this is set, they must fill the device without the others.
  std::optional<std::set<Pid>> leftovers;
};

// It points into its report.
struct SharedLimit {
  const DeviceReport* device = nullptr;
  const LimitUse* use = nullptr;
  Health health = Health::Ok;
  bool may_be_outdated = false;              // It would be critical if it were known to be current.
  std::optional<OwnerUse> largest_leftover;  // Where leftovers make it critical.
};

struct NodeHealth {
  Health health = Health::Ok;
  std::vector<SharedLimit> limits;         // The worst first, and of equally bad ones the fullest.
  const Problem* problem = nullptr;        // Why the health is unknown, if that is known.
  std::vector<const DeviceEvent*> faults;  // Those that last. They come before any limit.
};

NodeHealth health_of(const Report& report, const CriticalOnlyIf& conditions = {});

// A job's refusal is no verdict on a device that every program has left, though the headroom stays unknown.
bool is_being_refused(const SharedLimit& limit);

}  // namespace verbscope
