// A device's QPs by type and state.
#pragma once

#include "collectors/netlink/nldev.h"

namespace verbscope {

// Costs a firmware command for each QP.
Result<std::vector<QpState>> count_qp_states(Netlink& netlink, uint32_t device, const Budget& budget);

}  // namespace verbscope
