// Finds an event's cause, and says it in words. No caller needs to know which causes there are.
#pragma once

#include "analysis/causes/rule.h"

namespace verbscope {

// `event` with the first cause whose rule fits, or else with the limits that are ruled out.
Event explain(const Event& event, const Inquiry& inquiry);

// Null for an event without a cause, and for a cause of a later release.
const CauseRule* rule_of(const Event& event);

Severity severity_of(const Event& event);

// "ibv_reg_mr of 38 MiB failed with ENOMEM on mlx5_0"
std::string what_failed(const Event& event);

// The same with its owner: "Slurm job 31 lost its connection to 203.0.113.2 on mlx5_0 port 1 (IBV_WC_...)"
std::string what_failed_in(const Event& event, const std::string& owner);

// For a table: "ulimit -l", "device removed".
std::string short_cause_text(const Event& event);

// Sentences on the cause, or on what was ruled out.
std::string why_it_failed(const Event& event);

Fix failure_fix(const Event& event);

// For a limit that is near. `owner` and `launcher` matter only if it is a process's or a cgroup's own.
Fix limit_fix(const LimitUse& use, const Measurement& now, const Owner& owner = {},
              Launcher launcher = Launcher::Shell);

// For a failure or a peak of a while ago. If its device has room again, the fix says so and frees nothing.
Fix present_fix(Event event, const Report& now);
Fix present_fix(const LimitUse& use, const Report& now);

}  // namespace verbscope
