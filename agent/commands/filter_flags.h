// The arguments that name jobs, pods, users, processes and devices, as the users of sacct, journalctl and
// kubectl type them.
#pragma once

#include "agent/commands/command.h"
#include "analysis/selection.h"

namespace verbscope {

// A command that shows only what its filter picks.
class FilteredCommand : public Command {
 public:
  static constexpr std::string_view kOperands = "[JOB | pod/NAME]...";

  void add_flags(CLI::App& app) override;
  Result<void> validate(const Invocation& invocation) const override;
  const Filter& filter() const { return filter_; }

 private:
  Filter filter_;
};

// Declares the operands "4200", "job 4200", "pod/NAME", "pod NAME" and "NAMESPACE/NAME", which add to
// `filter`.
void add_workload_operands(CLI::App& app, Filter& filter, const char* help);

// As parse_pods(), but with or without the "pod/" that `kubectl get -o name` prints.
Result<std::string> parse_typed_pods(std::string_view text);

// Adds a list of jobs as people type it.
Result<void> add_jobs(Filter& filter, std::string_view text);

// Adds to a list with commas.
void add_names(std::string& list, std::string_view names);

bool is_array_task(std::string_view job);

// No cgroup has the name of a Slurm array's task, such as 42_7, unless the site has job patterns of its own.
Result<void> refuse_array_task(std::string_view job, const Settings& settings);

// A mistyped name must not pass for a device that had no trouble. A device that has gone is still known to
// `history`.
Result<void> refuse_unknown_devices(const Filter& filter, const std::vector<DeviceReport>& devices,
                                    const History& history);

}  // namespace verbscope
