// The socket over which RDMA netlink is spoken.
#pragma once

#include "collectors/sampling/platform.h"

namespace verbscope {

// In the calling thread's network namespace. Go through open_netlink(), which makes sure that this is safe.
Result<std::unique_ptr<NetlinkChannel>> open_netlink_socket();

}  // namespace verbscope
