// The bytes behind queues and MRs. A figure that cannot be right is left unknown.
#pragma once

#include "analysis/attribution/holders.h"

namespace verbscope {

void add_buffer_bytes(const Snapshot& snapshot, Attribution& attribution);

}  // namespace verbscope
