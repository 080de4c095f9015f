// Settings and figures of the host as a whole.
#pragma once

#include "collectors/sampling/options.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

// Those that only matter with a device are read only `with_devices`.
Partial<Host> read_host(const Paths& paths, bool with_devices);

// Rises and falls with the number of open verbs nodes, even on kernels without RDMA netlink.
Count read_verbs_references(const Paths& paths);

uint64_t page_bytes();

}  // namespace verbscope
