// A device's maxima, which only an open context can tell.
#pragma once

#include "collectors/sampling/platform.h"

namespace verbscope {

// One serves a whole sample, because each listing of the devices by libibverbs reads them all. An open
// context uses up what the agent measures, so none outlives a call.
Prober make_verbs_prober();

}  // namespace verbscope
