#include "analysis/usage/process_limits.h"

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

std::vector<LimitUse> cgroup_limits(const ProcessReport& process, const std::vector<Cgroup>& cgroups,
                                    bool cgroups_known) {
  std::vector<LimitUse> limits;
  for (const Cgroup* cgroup : lineage(process.facts.rdma_cgroup, cgroups)) {
    for (const RdmaQuota& quota : cgroup->rdma) {
      if (!process.shares.contains(quota.device)) continue;
      if (quota.handles)
        limits.push_back({LimitKind::CgroupHandles, quota.device, {}, cgroup->path, quota.handles});
      if (quota.objects)
        limits.push_back({LimitKind::CgroupObjects, quota.device, {}, cgroup->path, quota.objects});
    }
  }
  const auto is_read = [&](const std::string& path) {
    return !path.starts_with("/..") && std::ranges::none_of(lineage(path, cgroups), &Cgroup::is_unread);
  };
  if (cgroups_known && is_read(process.facts.rdma_cgroup) && is_read(process.facts.memory_cgroup))
    return limits;
  for (const auto& [device, share] : process.shares) {
    limits.push_back({.kind = LimitKind::CgroupHandles, .device = device});
    limits.push_back({.kind = LimitKind::CgroupObjects, .device = device});
  }
  return limits;
}

std::vector<LimitUse> process_limits(const Process& process, const Host& host) {
  std::vector<LimitUse> limits;
  const ProcessLimits rlimits = process.limits.value_or(ProcessLimits());
  if (!process.has_ipc_lock && (!process.limits || rlimits.memlock_bytes)) {
    limits.push_back(
        {.kind = LimitKind::Memlock, .quota = quota_of(process.pinned_bytes, rlimits.memlock_bytes)});
  }
  if (!process.limits || rlimits.open_files) {
    limits.push_back(
        {.kind = LimitKind::OpenFiles, .quota = quota_of(process.open_files, rlimits.open_files)});
  }
  limits.push_back({.kind = LimitKind::MapCount, .quota = quota_of(process.mappings, host.max_map_count)});
  return limits;
}

std::vector<LimitUse> own_limits_of(const ProcessReport& process, const Measurement& report) {
  std::vector<LimitUse> limits = cgroup_limits(process, report.cgroups, report.cgroups_known);
  std::ranges::move(process_limits(process.facts, report.host), std::back_inserter(limits));
  return limits;
}

double highest_ratio(const std::vector<LimitUse>& limits) {
  double ratio = 0;
  for (const LimitUse& limit : limits) ratio = std::max(ratio, limit.ratio());
  return ratio;
}

std::vector<LimitUse> memory_limits(const Process& process, const std::vector<Cgroup>& cgroups,
                                    const Host& host) {
  Count available = host.available_memory_bytes;
  if (available) available = minus(*available, host.free_gpu_memory_bytes.value_or(0));
  std::vector<LimitUse> limits{{.kind = LimitKind::Memory, .quota = quota_of(0, available)}};
  for (const Cgroup* cgroup : lineage(process.memory_cgroup, cgroups)) {
    if (cgroup->memory)
      limits.push_back({.kind = LimitKind::Memory, .cgroup = cgroup->path, .quota = cgroup->memory});
  }
  return limits;
}

}  // namespace verbscope
