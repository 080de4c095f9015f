#include "analysis/limits/node_health.h"

#include "analysis/advice/fixes.h"
#include "analysis/limits/fullness.h"

namespace verbscope {
namespace {

Health health_of(const SharedLimit& limit, double near) {
  const LimitUse& use = *limit.use;
  if (is_all_but_full(use, *limit.device)) return Health::Critical;
  // A refusal that no limit explains may have been of one absurd request, so it is no reason to drain.
  if (use.ratio() >= near || is_being_refused(limit)) return Health::Warning;
  return use.quota ? Health::Ok : Health::Unknown;
}

int rank_of(Health health) {
  constexpr std::array kBestFirst{Health::Ok, Health::Unknown, Health::Warning, Health::Critical};
  return static_cast<int>(std::ranges::find(kBestFirst, health) - kBestFirst.begin());
}

// The collectors of the devices and their figures come before procfs, which only stands in for them.
const Problem* fault_behind(const DeviceReport* device, const Report& report) {
  for (const Collector collector :
       {Collector::Sysfs, Collector::Netlink, Collector::Verbs, Collector::Debugfs, Collector::Procfs}) {
    for (const Problem& problem : report.problems) {
      const bool concerns_it = device == nullptr ? collector == Collector::Sysfs
                                                 : problem.device.empty() || problem.device == device->name;
      if (problem.collector == collector && concerns_it && is_fault(problem.cause)) return &problem;
    }
  }
  return nullptr;
}

}  // namespace

bool is_being_refused(const SharedLimit& limit) {
  return limit.use->resource && limit.device->resources[*limit.use->resource].is_refusing;
}

NodeHealth health_of(const Report& report) {
  NodeHealth node;
  for (const DeviceReport& device : report.devices) {
    for (const LimitUse& use : device.limits) {
      if (is_by_design(use, device)) continue;
      SharedLimit& limit = node.limits.emplace_back(SharedLimit{&device, &use});
      limit.health = health_of(limit, report.near);
    }
  }
  std::ranges::stable_sort(node.limits, std::greater(), [](const SharedLimit& limit) {
    return std::pair(rank_of(limit.health), limit.use->ratio());
  });
  if (node.limits.empty()) {
    node.cause = fault_behind(nullptr, report);
    node.health = node.cause != nullptr ? Health::Unknown : Health::Ok;
    return node;
  }
  node.health = node.limits.front().health;
  if (node.health != Health::Unknown) return node;

  // A device that has no way to tell a limit, as for want of a provider, would leave the node unknown for
  // good.
  for (const SharedLimit& limit : node.limits) {
    if (limit.health == Health::Unknown && node.cause == nullptr)
      node.cause = fault_behind(limit.device, report);
  }
  if (node.cause == nullptr && node.limits.back().health == Health::Ok) node.health = Health::Ok;
  return node;
}

}  // namespace verbscope
