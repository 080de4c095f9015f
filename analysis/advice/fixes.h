// What to do about a limit, or about a source that cannot be read.
#pragma once

#include <string>

#include "analysis/report.h"

namespace verbscope {

// For a BAR at least `factor` times as large.
std::string bar_fix(const DeviceReport& device, uint64_t factor);
std::string memlock_fix(const Owner& owner);

// `owner` matters only for its own limits.
std::string limit_fix(const LimitUse& use, const Owner& owner, const Report& report);

// The problem, and what is missing because of it.
std::string problem_text(const Problem& problem);
std::string problem_fix(const Problem& problem);

// Whether the agent failed, as opposed to holding back on purpose.
inline bool is_fault(Cause cause) { return cause != Cause::Budget && cause != Cause::Deferred; }

}  // namespace verbscope
