// What each command is for, as the help says it.
#pragma once

#include <array>
#include <string>

#include "agent/cli/invocation.h"

namespace verbscope {

struct CommandHelp {
  Command command;
  std::string_view name;
  std::string_view operands;
  std::string_view summary;
  std::string_view example;
  std::string_view details;
};

// In the order in which someone on call needs them.
inline constexpr auto kCommands = std::to_array<CommandHelp>({
    {Command::Why, "why", "", "List the RDMA calls that failed, each with its cause and its fix",
     "why --job 4200",
     "It reads the running agent's record, so it works for any user, also after the job has gone. It exits "
     "with 0 if it found failures, 1 if there were none, and 3 if it cannot tell."},
    {Command::Status, "status", "", "Show what is wrong on this node now, and who holds what",
     "status --user alice",
     "Users other than root get the running agent's figures. With --replay and no file, it shows the moment "
     "of the latest incident."},
    {Command::Top, "top", "", "Watch devices, owners, traffic and failures as they change", "top",
     "Press ? for the keys, and q to quit. The traffic counters are read only while it runs."},
    {Command::Job, "job", " ID", "Show a batch job's peaks and failures, also after it has ended", "job 4200",
     "It reads what the running agent has kept. It exits with 0 if the job used RDMA on this node, 1 if it "
     "was not seen to, and 3 if it cannot tell."},
    {Command::Fit, "fit", "", "Tell whether more processes like a job's would fit on this node",
     "fit --job 4200 --processes 128",
     "It uses the job's largest process as a template. --processes is the number to add on this node, not "
     "the size of the whole job. It exits with 0 for yes, 1 for no, and 3 if it cannot tell."},
    {Command::Check, "check", "", "Print one line and an exit code, for NHC, Nagios or a prolog",
     "check --pass-fail",
     "Only limits that all users of a device share count, so one user's own limit never drains a node. "
     "With --leftovers, neither does a running job. It "
     "exits with 0 if all is well, 1 if a limit is near, 2 if one is all but reached, and 3 if it cannot "
     "tell."},
    {Command::Calibrate, "calibrate", " DEVICE", "Measure the real limits of a device that nobody uses",
     "calibrate mlx5_0",
     "It fills the device until that refuses, and then releases everything. Drain the node first."},
    {Command::Snapshot, "snapshot", " FILE", "Save this moment to a file, for fit, --replay or a bug report",
     "snapshot 128-ranks.json", "The file holds no command line, environment or memory key."},
    {Command::Metrics, "metrics", "", "Print the Prometheus metrics once", "metrics > verbscope.prom",
     "This suits node_exporter's textfile folder. It cannot see calls fail; a running agent can."},
    {Command::Serve, "serve", "", "Run the agent: serve metrics and record failures (the default)",
     "serve --web.listen-address :14791",
     "It serves /metrics and a status page. `verbscope help settings` lists what can be set."},
});

// A flag or an operand, and what it means.
using HelpRows = std::vector<std::pair<std::string, std::string>>;

// `common` are the flags that every command takes.
std::string program_help(const HelpRows& common);
std::string command_help(const CommandHelp& command, const HelpRows& own, const HelpRows& common);
std::string settings_help();

}  // namespace verbscope
