// The devices' table of `top`.
#pragma once

#include "agent/top/frame.h"

namespace verbscope {

// A heading and the devices, in at most `size.lines` lines. If they do not all fit, the fullest are shown.
std::vector<ScreenLine> device_lines(const Selection& selection, const Throughput& throughput,
                                     ScreenSize size);

}  // namespace verbscope
