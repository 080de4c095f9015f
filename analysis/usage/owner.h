// Whom a process belongs to and what started it, by its cgroup.
#pragma once

#include <span>

#include "model/snapshot.h"

namespace verbscope {

// What it takes besides the cgroup's path.
struct OwnerNames {
  std::span<const Pod> pods;
  std::span<const std::string> job_patterns;
};

Owner owner_of(const Process& process, const OwnerNames& names);

// Where several are nested, the one whose settings give the process its limits.
Launcher launcher_of(const std::vector<std::string>& cgroups);

// Whether what a user typed names the owner's job or pod. It may be a list with commas. A Slurm step stands
// for its job.
bool is_of_job(const Owner& owner, std::string_view jobs);
bool is_of_pod(const Owner& owner, std::string_view pods);

}  // namespace verbscope
