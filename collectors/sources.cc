#include "collectors/sources.h"

#include "collectors/drivers/profile.h"
#include "collectors/failures/failed_call_source.h"
#include "collectors/host/cgroup_events.h"
#include "collectors/host/cgroups.h"
#include "collectors/host/debug_switches.h"
#include "collectors/host/host.h"
#include "collectors/host/kernel_log.h"
#include "collectors/host/pod_names.h"
#include "collectors/host/users.h"
#include "collectors/netlink/inventory_source.h"
#include "collectors/netlink/qp_states.h"
#include "collectors/objects/object_source.h"
#include "collectors/procfs/process_source.h"
#include "collectors/sysfs/counters.h"
#include "collectors/sysfs/ports.h"
#include "collectors/verbs/maxima_source.h"

namespace verbscope {

std::vector<SourceType> all_sources() {
  std::vector<SourceType> sources{
      failed_call_source(),  // First, so that the figures are of just after the failures.
      maxima_source(),       // Early, so that a device is opened while the counts behind the plan are fresh.
      inventory_source(),
  };
  // A driver's own counts are set against netlink's, and are read before the holders that explain both.
  for (const DriverProfile& driver : driver_profiles()) {
    if (driver.source) sources.push_back(*driver.source);
  }
  // clang-format off
  const std::array others{
      object_source(),        // Needs the driver's counts, which show when to count again.
      process_source(),
      user_source(),
      host_source(),
      cgroup_event_source(),
      cgroup_source(),        // Needs the processes, and the cgroups that had refusals.
      pod_source(),           // Needs their true cgroup paths.
      kernel_log_source(),
      debug_switch_source(),  // Needs the log's rates.
      qp_state_source(),
      port_source(),
      counter_source(),
  };
  // clang-format on
  sources.insert(sources.end(), others.begin(), others.end());
  return sources;
}

}  // namespace verbscope
