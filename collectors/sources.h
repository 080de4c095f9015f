// The list of sources.
#pragma once

#include <vector>

#include "collectors/sampling/source.h"

namespace verbscope {

// In the order of their turns.
std::vector<SourceType> all_sources();

}  // namespace verbscope
