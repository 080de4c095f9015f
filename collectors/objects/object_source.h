// The objects collector: a census of each context's objects, laid over what netlink has listed.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType object_source();

}  // namespace verbscope
