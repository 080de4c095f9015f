// The small files of /proc/PID, none of which waits for the process.
#pragma once

#include <string>
#include <vector>

#include "model/snapshot.h"

namespace verbscope {

struct ProcessReading {
  Process process;
  Pid live_thread = 0;  // The leader, unless it has exited before the others.
  Pid parent = 0;
  uint64_t virtual_bytes = 0;
  std::vector<Error> errors;
  std::optional<Error> open_files_error;  // Apart, as it has the same cause as that of reading `fd` itself.
};

inline std::string process_folder(const std::string& procfs, Pid pid) {
  return procfs + "/" + std::to_string(pid);
}

// In rising order.
Result<std::vector<Pid>> list_pids(const std::string& procfs);

Result<Pid> read_thread_group(const std::string& procfs, Pid thread);

// Fails as Absent when the process is gone. Cgroup paths are as the kernel shows them to the agent.
Result<ProcessReading> read_process(const std::string& procfs, Pid pid);

// Hundreds of processes fail alike, and a status page may not show pids.
Error without_pid(Error error, Pid pid);

Result<void> parse_stat(std::string_view text, ProcessReading& reading);
Result<ProcessLimits> parse_limits(std::string_view text);
void parse_cgroups(std::string_view text, Process& process);

// `folder` is a process's, in /proc.
Result<uint64_t> count_open_files(const std::string& folder);

}  // namespace verbscope
