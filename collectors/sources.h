// Every source. Each is defined in the folder that is named above it.
#pragma once

#include <vector>

#include "collectors/sampling/source.h"

namespace verbscope {

// In the order of their turns.
std::vector<SourceType> all_sources();

// drivers/
SourceType mlx4_source();
SourceType mlx5_source();
SourceType psm_source();

// failures/
SourceType failed_call_source();
SourceType surroundings_source();

// host/
SourceType cgroup_source();
SourceType debug_switch_source();
SourceType host_source();
SourceType kernel_log_source();
SourceType pod_source();
SourceType user_source();

// netlink/
SourceType qp_state_source();

// objects/
SourceType object_source();

// ports/
SourceType error_counter_source();
SourceType counter_source();
SourceType port_source();

// procfs/
SourceType process_source();

// verbs/
SourceType maxima_source();

}  // namespace verbscope
