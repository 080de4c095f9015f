// The rdma and memory limits of cgroups, v1 and v2.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "collectors/sampling/options.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

// The true path of the agent's cgroup namespace root.
// It searches the host's tree for the agent, so it is worth calling only for a path that starts with "/..".
Result<std::string> find_cgroup_namespace_root(const Paths& paths);

// Turns "/../../podU/C", as the kernel shows it inside a cgroup namespace, into the true path.
std::string resolve_cgroup(std::string_view root, std::string_view path);

// Reads the given cgroups and all their ancestors, and returns those that exist.
Partial<std::vector<Cgroup>> read_cgroups(const std::string& sysfs, const std::set<std::string>& paths);

// From rdma.max and rdma.current, whose lines are "mlx5_0 hca_handle=2 hca_object=max".
std::vector<RdmaQuota> parse_rdma_quotas(std::string_view limits, std::string_view current);

}  // namespace verbscope
