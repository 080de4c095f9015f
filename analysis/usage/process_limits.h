// A process's own limits.
#pragma once

#include "model/report.h"

namespace verbscope {

// Null if there is none. `cgroups` is sorted by path.
const Cgroup* find_cgroup(const std::vector<Cgroup>& cgroups, std::string_view path);

// Every limit of the rdma cgroup and of its ancestors, on the devices that the process uses.
std::vector<LimitUse> cgroup_limits(const ProcessReport& process, const std::vector<Cgroup>& cgroups,
                                    bool cgroups_known);

std::vector<LimitUse> process_limits(const Process& process, const Host& host);

// Those two together, where limited or unknown.
std::vector<LimitUse> own_limits_of(const ProcessReport& process, const Measurement& report);

// The ratio of the fullest, or 0.
double highest_ratio(const std::vector<LimitUse>& limits);

// Of the host, and of the memory cgroup and its ancestors. The host's is the memory that is available.
std::vector<LimitUse> memory_limits(const Process& process, const std::vector<Cgroup>& cgroups,
                                    const Host& host);

}  // namespace verbscope
