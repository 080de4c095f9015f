// The value of --since, in the forms that sacct, journalctl and kubectl take.
#pragma once

#include <string_view>

#include "base/result.h"

namespace verbscope {

// A length of time before `now` ("1h", "-1h", "now-1hour", "2 hours ago"), or a moment ("yesterday", "14:00",
// "2026-03-01 14:00", "@1772373600"). A moment is local unless it names its zone.
Result<double> parse_since(std::string_view typed, double now);

}  // namespace verbscope
