// The counters collector: port and hardware counters. On most adapters these reads are firmware commands.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType counter_source();

}  // namespace verbscope
