// The commands. Each is in the file of its name.
#pragma once

#include <stop_token>

#include "agent/cli/exit_code.h"
#include "agent/cli/invocation.h"

namespace verbscope {

// Sets up the log and the signals, and runs the command that `invocation` names.
ExitCode run(const Invocation& invocation);

ExitCode run_calibrate(const Invocation& invocation);
ExitCode run_check(const Invocation& invocation);
ExitCode run_check_config(const Invocation& invocation);
ExitCode run_fit(const Invocation& invocation);
ExitCode run_job(const Invocation& invocation);
ExitCode run_metrics(const Invocation& invocation);
ExitCode run_snapshot(const Invocation& invocation);
ExitCode run_status(const Invocation& invocation);
ExitCode run_top(const Invocation& invocation);
ExitCode run_why(const Invocation& invocation);

// Bad usage of `check` is told as a Nagios plugin tells it, since the usual 2 would mean a critical node.
// It passes with --pass-fail, or one slip in a shared config file would take every node offline.
ExitCode refuse_check(const Error& error, bool pass_or_fail);

// These run until `stop` is requested.
ExitCode run_serve(const Invocation& invocation, const std::stop_token& stop);
ExitCode run_snapshot_follow(const Invocation& invocation, const std::stop_token& stop);

}  // namespace verbscope
