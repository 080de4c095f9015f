// Settings and figures of the host as a whole.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType host_source();

uint64_t page_bytes();

}  // namespace verbscope
