// Asks Slurm's commands which jobs a user means, and where those ran.
#pragma once

#include "agent/fleet/targets.h"
#include "base/clock.h"

namespace verbscope {

// One task of an array, or one part of a heterogeneous job, is a job of its own.
struct SlurmJob {
  std::vector<std::string> ids;    // By which its cgroup may be named: the raw id, and any SLUID.
  std::vector<std::string> nodes;  // Of all its runs, if it was requeued.
  double start = 0;                // Of its first run, or 0 if Slurm does not say.
  double last_start = 0;
  std::vector<double> cancellations;  // When Slurm ended a run, for any reason but a failure.
  bool has_state = false;             // The environment of an epilog has none, and so no cancellations.
  bool lacks_earlier_runs = false;    // The controller knows only the last.
};

struct SlurmQuestion {
  std::string text;     // "4200", "4200.0", "101_1", "101_[1-3]", an array's id, "42+1", a name, or a list.
  bool is_raw = false;  // Then an array's id means only the task that has it as its own.
  Duration patience;    // For all the commands together.
};

// The jobs that have started, and at least one. An error is Unavailable if this machine has no Slurm that
// answers, Absent if Slurm knows no such job, it has not started or its nodes cannot be told, and Malformed
// if the text is no job.
Result<std::vector<SlurmJob>> find_slurm_jobs(const SlurmQuestion& question);

// One for each node, with the ids of the jobs that ran there, and with the address that Slurm has for it.
std::vector<Target> targets_of(const std::vector<SlurmJob>& jobs, Duration patience);

}  // namespace verbscope
