// The qp_states collector: a device's QPs by type and state.
#pragma once

#include "collectors/netlink/nldev.h"
#include "collectors/sampling/source.h"

namespace verbscope {

SourceType qp_state_source();

// Costs a firmware command for each QP.
Result<std::vector<QpState>> count_qp_states(Netlink& netlink, uint32_t device, const Budget& budget);

}  // namespace verbscope
