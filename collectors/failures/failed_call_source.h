// The failures collector: the verbs calls that have failed since the last sample.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType failed_call_source();

}  // namespace verbscope
