#include "analysis/limits/process_limits.h"

namespace verbscope {
namespace {

// The cgroup at `path` and those above it. `cgroups` is sorted by path.
std::vector<const Cgroup*> lineage(std::string_view path, const std::vector<Cgroup>& cgroups) {
  std::vector<const Cgroup*> found;
  const auto take = [&](std::string_view wanted) {
    if (const Cgroup* cgroup = find_cgroup(cgroups, wanted)) found.push_back(cgroup);
  };
  const bool is_root = path == "/";
  for (; path.size() > 1 && path.front() == '/'; path = path.substr(0, path.rfind('/'))) take(path);
  // The root may be a container's, whose limits do not bind what lies outside its tree.
  if (is_root || !found.empty()) take("/");
  return found;
}

}  // namespace

const Cgroup* find_cgroup(const std::vector<Cgroup>& cgroups, std::string_view path) {
  const auto cgroup = std::ranges::lower_bound(cgroups, path, {}, &Cgroup::path);
  return cgroup != cgroups.end() && cgroup->path == path ? &*cgroup : nullptr;
}

std::vector<Gauge> cgroup_walls(const ProcessReport& process, const std::vector<Cgroup>& cgroups,
                                bool cgroups_known) {
  std::vector<Gauge> walls;
  for (const Cgroup* cgroup : lineage(process.facts.rdma_cgroup, cgroups)) {
    for (const RdmaQuota& quota : cgroup->rdma) {
      if (!process.shares.contains(quota.device)) continue;
      if (quota.handles)
        walls.push_back({Wall::CgroupHandles, quota.device, {}, cgroup->path, quota.handles});
      if (quota.objects)
        walls.push_back({Wall::CgroupObjects, quota.device, {}, cgroup->path, quota.objects});
    }
  }
  if (cgroups_known) return walls;
  for (const auto& [device, share] : process.shares) {
    walls.push_back({.wall = Wall::CgroupHandles, .device = device});
    walls.push_back({.wall = Wall::CgroupObjects, .device = device});
  }
  return walls;
}

std::vector<Gauge> resource_limit_walls(const Process& process, const Host& host) {
  std::vector<Gauge> walls;
  const ProcessLimits limits = process.limits.value_or(ProcessLimits());
  if (!process.has_ipc_lock && (!process.limits || limits.memlock_bytes)) {
    walls.push_back({.wall = Wall::Memlock, .quota = quota_of(process.pinned_bytes, limits.memlock_bytes)});
  }
  if (!process.limits || limits.open_files) {
    walls.push_back({.wall = Wall::OpenFiles, .quota = quota_of(process.open_files, limits.open_files)});
  }
  walls.push_back({.wall = Wall::MapCount, .quota = quota_of(process.mappings, host.max_map_count)});
  return walls;
}

std::vector<Gauge> memory_walls(const Process& process, const std::vector<Cgroup>& cgroups,
                                const Host& host) {
  std::vector<Gauge> walls{{.wall = Wall::Memory, .quota = quota_of(0, host.available_memory_bytes)}};
  for (const Cgroup* cgroup : lineage(process.memory_cgroup, cgroups)) {
    if (cgroup->memory)
      walls.push_back({.wall = Wall::Memory, .cgroup = cgroup->path, .quota = cgroup->memory});
  }
  return walls;
}

}  // namespace verbscope
