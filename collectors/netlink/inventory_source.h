// The netlink collector: each device's totals, and who holds them.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType inventory_source();

}  // namespace verbscope
