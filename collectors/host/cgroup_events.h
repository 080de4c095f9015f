// The refusals that the rdma cgroup counts in rdma.events, from Linux 7.2 on.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType cgroup_event_source();

}  // namespace verbscope
