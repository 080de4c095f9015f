// The QPs or CQs that mlx5's command statistics count and its driver does not list.
#pragma once

#include "collectors/snapshot/snapshot.h"

namespace verbscope {

struct UnlistedQueues {
  uint64_t kernel = 0;   // IPoIB makes a QP for each interface behind the driver's back.
  uint64_t phantom = 0;  // Creations that were refused, on a kernel that does not count those.
  Count devx;            // Empty without debugfs.
};

UnlistedQueues unlisted_queues(const Device& device, Resource resource);

inline Count devx_qps(const Device& device) { return unlisted_queues(device, Resource::Qp).devx; }

}  // namespace verbscope
