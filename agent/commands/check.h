// The parts of `verbscope check` that the command line and the tests call.
#pragma once

#include <set>
#include <string>

#include "agent/commands/command.h"
#include "analysis/findings/node_health.h"

namespace verbscope {

// For --leftovers: the report's processes that are still there and that no scheduler is going to end. Left
// out are those in doubt, as are all outside of a job's cgroup unless the node `has_no_jobs`.
std::set<Pid> find_leftovers(const Report& report, const std::string& procfs, bool has_no_jobs);

// "CRITICAL: mlx4_0 has 126 of its 128 doorbell pages (UARs) in use (98%); Slurm job 4200 holds 112."
std::string check_line(const NodeHealth& node, const Report& report);

// The line for any text. Health checkers hand it on in ways that users' names could break out of: NHC puts it
// between apostrophes for a root shell's `eval`, and Nagios takes what follows a "|" for figures. So only
// letters, digits and a few harmless marks are kept.
std::string check_line(Health health, std::string_view text);

// Tells of bad usage as a Nagios plugin does, since the usual 2 would mean a critical node. With --pass-fail
// the node passes, or one slip in a shared config file would take every node offline.
ExitCode refuse_check(const Error& error, bool pass_or_fail);

}  // namespace verbscope
