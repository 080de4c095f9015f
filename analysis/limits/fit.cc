#include "analysis/limits/fit.h"

#include <cmath>

#include "analysis/limits/process_limits.h"

namespace verbscope {
namespace {

// A job's own cgroup ends with it. The next job is taken to get one with the same limits.
std::vector<Cgroup> cgroups_for(const Report& then, const Report& now) {
  std::vector<Cgroup> cgroups = now.cgroups;
  for (Cgroup cgroup : then.cgroups) {
    if (find_cgroup(now.cgroups, cgroup.path) != nullptr) continue;
    for (RdmaQuota& quota : cgroup.rdma) {
      if (quota.handles) quota.handles->used = 0;
      if (quota.objects) quota.objects->used = 0;
    }
    if (cgroup.memory) cgroup.memory->used = 0;
    cgroups.push_back(std::move(cgroup));
  }
  std::ranges::sort(cgroups, {}, &Cgroup::path);
  return cgroups;
}

// The limits of a cgroup that has ended are known only if they were read then.
bool knows_cgroups(const Workload& like, const Report& now) {
  const auto lives = [&](const std::string& path) { return find_cgroup(now.cgroups, path) != nullptr; };
  const Process& facts = like.process.facts;
  return now.cgroups_known &&
         (like.report.cgroups_known || (lives(facts.rdma_cgroup) && lives(facts.memory_cgroup)));
}

std::vector<LimitUse> shared_limits(const Workload& like, const Report& now) {
  const auto cgroups = cgroups_for(like.report, now);
  std::vector<LimitUse> limits = cgroup_limits(like.process, cgroups, knows_cgroups(like, now));
  for (const auto& [name, share] : like.process.shares) {
    if (const DeviceReport* device = find_by(now.devices, &DeviceReport::name, name)) {
      limits.insert(limits.end(), device->limits.begin(), device->limits.end());
    } else {
      limits.push_back({.kind = LimitKind::Device, .device = name, .resource = Resource::Context});
    }
  }
  std::ranges::move(memory_limits(like.process.facts, cgroups, now.host), std::back_inserter(limits));
  return limits;
}

}  // namespace

Fit check_fit(const Workload& like, const Report& now, const FitRequest& request) {
  const Demand demand = demand_of_process(like, request.qps_per_process);
  Fit fit{.request = request};
  for (const LimitUse& use : shared_limits(like, now)) {
    const Amount each = need_at(use, demand);
    if (each && *each <= 0) continue;
    FitLimit& limit = fit.limits.emplace_back(FitLimit{.use = use, .room = use.room()});
    if (!each) continue;
    limit.need = round_up(*each * static_cast<double>(request.processes));
    limit.need_is_upper_bound = demand.upper_bounds.contains(use.kind);
    if (limit.room && limit.is_known()) {
      limit.max_processes =
          static_cast<uint64_t>(std::min(std::floor(static_cast<double>(*limit.room) / *each + 1e-9), 1e18));
    }
  }
  for (const LimitUse& use : process_limits(like.process.facts, now.host)) {
    FitLimit& limit = fit.limits.emplace_back(FitLimit{.use = use, .is_per_process = true});
    if (const Amount need = need_at(use, demand)) limit.need = round_up(*need);
    limit.need_is_upper_bound = limit.need && demand.upper_bounds.contains(use.kind);
    if (use.quota) limit.room = use.quota->limit;
    if (limit.is_known() && limit.need > limit.room) limit.max_processes = 0;
  }
  std::ranges::stable_sort(fit.limits, {}, [](const FitLimit& limit) {
    return std::pair(!limit.is_known(), limit.max_processes.value_or(UINT64_MAX));
  });

  if (fit.tightest() != nullptr && fit.tightest()->max_processes < request.processes) {
    fit.fits = false;
  } else if (std::ranges::all_of(fit.limits, &FitLimit::is_known)) {
    fit.fits = true;
  }
  return fit;
}

}  // namespace verbscope
