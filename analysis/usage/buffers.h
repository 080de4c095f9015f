// The bytes behind queues and MRs, as far as they follow from one holder's objects and mappings.
#pragma once

#include "analysis/holder.h"

namespace verbscope {

// A figure that cannot be right is left unknown.
struct BufferBytes {
  Count qps;  // And SRQs. Where queues are pinned, it takes pinned_queues.h to tell.
  Count cqs;
  Count registered;
  Count pinned_by_mrs;  // By their lengths.
  uint64_t doorbell_records = 0;
};

BufferBytes buffer_bytes_of(const Holder& holder, uint64_t page_bytes);

}  // namespace verbscope
