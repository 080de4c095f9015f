// A holder's figures on its device.
#pragma once

#include "analysis/holder.h"
#include "analysis/report.h"

namespace verbscope {

// Without the bytes that only the process's pinned memory tells.
Share share_of(const Holder& holder, uint64_t page_bytes);

}  // namespace verbscope
