#include "collectors/sources.h"

namespace verbscope {

std::vector<SourceType> all_sources() {
  // clang-format off
  return {
      maxima_source(),        // First, so that a device is opened while the counts behind the plan are fresh.
      failed_call_source(),   // The first that counts, so that the figures are of just after the failures.
      object_source(),        // Before the drivers, whose own counts are set against netlink's.
      mlx4_source(),
      mlx5_source(),
      psm_source(),
      process_source(),       // Needs the contexts, and the openers that the census has found.
      user_source(),
      host_source(),
      cgroup_source(),        // Needs the processes.
      pod_source(),           // Needs their true cgroup paths.
      kernel_log_source(),
      debug_switch_source(),  // Needs the log's rates.
      qp_state_source(),
      port_source(),
      surroundings_source(),  // Needs the ports' GIDs.
      error_counter_source(), // Needs the ports.
      counter_source(),
  };
  // clang-format on
}

}  // namespace verbscope
