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

std::vector<Gauge> shared_walls(const Workload& like, const Report& now) {
  const auto cgroups = cgroups_for(like.report, now);
  std::vector<Gauge> walls = cgroup_walls(like.process, cgroups, knows_cgroups(like, now));
  for (const auto& [name, share] : like.process.shares) {
    if (const DeviceReport* device = find_by(now.devices, &DeviceReport::name, name)) {
      walls.insert(walls.end(), device->walls.begin(), device->walls.end());
    } else {
      walls.push_back({.wall = Wall::Device, .device = name, .resource = Resource::Context});
    }
  }
  std::ranges::move(memory_walls(like.process.facts, cgroups, now.host), std::back_inserter(walls));
  return walls;
}

}  // namespace

Fit check_fit(const Workload& like, const Report& now, const FitRequest& request) {
  const Demand demand = demand_of_process(like, request.qps_per_process);
  Fit fit{.request = request};
  for (const Gauge& gauge : shared_walls(like, now)) {
    const Amount each = need_at(gauge, demand);
    if (each && *each <= 0) continue;
    FitWall& wall = fit.walls.emplace_back(FitWall{.gauge = gauge, .room = gauge.room()});
    if (!each) continue;
    wall.need = round_up(*each * static_cast<double>(request.processes));
    wall.need_is_upper_bound = demand.upper_bounds.contains(gauge.wall);
    if (wall.room && wall.is_known()) {
      wall.max_processes =
          static_cast<uint64_t>(std::min(std::floor(static_cast<double>(*wall.room) / *each + 1e-9), 1e18));
    }
  }
  for (const Gauge& gauge : resource_limit_walls(like.process.facts, now.host)) {
    FitWall& wall = fit.walls.emplace_back(FitWall{.gauge = gauge, .is_per_process = true});
    if (const Amount need = need_at(gauge, demand)) wall.need = round_up(*need);
    wall.need_is_upper_bound = wall.need && demand.upper_bounds.contains(gauge.wall);
    if (gauge.quota) wall.room = gauge.quota->limit;
    if (wall.is_known() && wall.need > wall.room) wall.max_processes = 0;
  }
  std::ranges::stable_sort(fit.walls, {}, [](const FitWall& wall) {
    return std::pair(!wall.is_known(), wall.max_processes.value_or(UINT64_MAX));
  });

  if (fit.tightest() != nullptr && fit.tightest()->max_processes < request.processes) {
    fit.fits = false;
  } else if (std::ranges::all_of(fit.walls, &FitWall::is_known)) {
    fit.fits = true;
  }
  return fit;
}

}  // namespace verbscope
