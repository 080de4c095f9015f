// The processes that use RDMA, from /proc.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType process_source();

}  // namespace verbscope
