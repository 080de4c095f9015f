#include "analysis/findings/node_health.h"

#include "analysis/findings/findings.h"
#include "analysis/findings/fullness.h"
#include "analysis/selection.h"

namespace verbscope {
namespace {

// The largest of the leftovers, if the device would be all but full with only them and the kernel on it.
//
// What no process can be named for is left out, since it may be that of a job which is just ending. The
// kernel's part is only what remains when the processes are subtracted, and so can be such a job's too. It
// therefore counts only beside a larger part of the leftovers.
std::optional<OwnerUse> leftover_that_fills(const SharedLimit& limit, const Report& report,
                                            const std::set<Pid>& leftovers) {
  LimitUse lasting = *limit.use;
  if (!lasting.quota) return std::nullopt;
  uint64_t of_leftovers = 0;
  OwnerUse largest;
  const auto is_leftover = [&](const ProcessReport& process) {
    return leftovers.contains(process.facts.pid);
  };
  for (const OwnerReport& owner : owners_of(report, is_leftover)) {
    const uint64_t held = held_by(owner, lasting);
    of_leftovers += held;
    if (held > largest.used) largest = {owner.owner, held};
  }
  uint64_t of_kernel = lasting.kind == LimitKind::Uar ? limit.device->uncounted_uars : 0;
  for (const OwnerReport& owner : report.owners) {
    if (owner.owner.scope == Scope::Kernel) of_kernel += held_by(owner, lasting);
  }
  lasting.quota->used = of_leftovers + of_kernel;
  if (of_leftovers <= of_kernel || !is_all_but_full(lasting, *limit.device)) return std::nullopt;
  return largest;
}

// For a limit that is all but reached.
void judge_full_limit(SharedLimit& limit, const Report& report, const CriticalOnlyIf& conditions) {
  limit.health = Health::Warning;
  limit.may_be_outdated = !conditions.is_of_now;
  if (limit.may_be_outdated) return;
  if (conditions.leftovers)
    limit.largest_leftover = leftover_that_fills(limit, report, *conditions.leftovers);
  if (!conditions.leftovers || limit.largest_leftover) limit.health = Health::Critical;
}

Health health_with_room(const SharedLimit& limit, double near) {
  // A refusal that no limit explains may have been of one absurd request, so it is no reason to drain.
  if (limit.use->ratio() >= near || is_being_refused(limit)) return Health::Warning;
  return limit.use->quota ? Health::Ok : Health::Unknown;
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
      if (problem.collector == collector && concerns_it && is_fault(problem.kind)) return &problem;
    }
  }
  return nullptr;
}

NodeHealth health_by_limits(const Report& report, const CriticalOnlyIf& conditions) {
  NodeHealth node;
  for (const DeviceReport& device : report.devices) {
    for (const LimitUse& use : device.limits) {
      if (is_full_by_design(use, device)) continue;
      SharedLimit& limit = node.limits.emplace_back(SharedLimit{&device, &use});
      if (is_all_but_full(use, device)) {
        judge_full_limit(limit, report, conditions);
      } else {
        limit.health = health_with_room(limit, report.near);
      }
    }
  }
  std::ranges::stable_sort(node.limits, std::greater(), [](const SharedLimit& limit) {
    return std::pair(rank_of(limit.health), limit.use->ratio());
  });
  if (node.limits.empty()) {
    node.problem = fault_behind(nullptr, report);
    node.health = node.problem != nullptr ? Health::Unknown : Health::Ok;
    return node;
  }
  node.health = node.limits.front().health;
  if (node.health != Health::Unknown) return node;

  // A device that has no way to tell a limit, as for want of a provider, would leave the node unknown for
  // good.
  for (const SharedLimit& limit : node.limits) {
    if (limit.health == Health::Unknown && node.problem == nullptr)
      node.problem = fault_behind(limit.device, report);
  }
  if (node.problem == nullptr && node.limits.back().health == Health::Ok) node.health = Health::Ok;
  return node;
}

}  // namespace

bool is_being_refused(const SharedLimit& limit) {
  if (!limit.use->resource) return false;
  const Figure& figure = limit.device->resources[*limit.use->resource];
  return limit.device->is_idle() ? figure.is_refusing_kernel : figure.is_refusing;
}

NodeHealth health_of(const Report& report, const CriticalOnlyIf& conditions) {
  NodeHealth node = health_by_limits(report, conditions);
  for (const DeviceEvent& event : report.recent.device_events) {
    if (event.is_lasting_fault()) node.faults.push_back(&event);
  }
  if (!node.faults.empty()) node.health = conditions.is_of_now ? Health::Critical : Health::Warning;
  return node;
}

}  // namespace verbscope
