// Whether programs work with a device, as opposed to merely having it open.
#pragma once

#include "model/snapshot.h"

namespace verbscope {

// librdmacm and daemons such as ibacm open every device, so a context counts only if it has queues or MRs, or
// if nothing shows what it has.
bool is_in_use(const Device& device);

// The processes that are known to have such a context.
std::vector<Pid> pids_using(const Device& device);

}  // namespace verbscope
