// The verbs collector: opens each device once, at a time when that can make no job's call fail.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType maxima_source();

}  // namespace verbscope
