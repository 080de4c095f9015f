// What to do about a limit, a debug switch, or a source that cannot be read.
#pragma once

#include <string>

#include "analysis/report.h"

namespace verbscope {

// For at least `factor` times as many UARs.
Fix uar_fix(const DeviceReport& device, uint64_t factor);
Fix memlock_fix(const Owner& owner);

// `owner` matters only for its own limits.
Fix limit_fix(const LimitUse& use, const Owner& owner, const Report& report);

Fix debug_switch_fix(const DebugSwitch& debug_switch);

// The problem, and what is missing because of it.
std::string problem_text(const Problem& problem);
Fix problem_fix(const Problem& problem);

// Whether the agent failed, as opposed to holding back on purpose.
inline bool is_fault(Cause cause) { return cause != Cause::Budget && cause != Cause::Deferred; }

}  // namespace verbscope
