// DEVX lets a library such as UCX send firmware commands of its own (drivers/infiniband/hw/mlx5/devx.c).
// The QPs and CQs that it makes that way are in neither netlink nor the driver's lists in debugfs.
#pragma once

#include "analysis/holder.h"

namespace verbscope {

// The QPs or CQs that the command statistics count and the driver does not list.
struct UnlistedQueues {
  uint64_t kernel = 0;   // IPoIB makes a QP for each interface behind the driver's back.
  uint64_t phantom = 0;  // Creations that were refused, on a kernel that does not count those.
  Count devx;            // Empty without debugfs.
};

UnlistedQueues unlisted_queues(const Device& device, Resource resource);

// Whether a process holds more than its verbs objects explain.
bool shows_devx(const Holder& holder, uint64_t page_bytes);

}  // namespace verbscope
