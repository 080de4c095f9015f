#include "analysis/limits/planning.h"

#include "analysis/analyze.h"

namespace verbscope {
namespace {

constexpr double kMostUsed = 0.9;
constexpr double kMostUsedAfterRefusals = 0.5;  // The real limit may be well below the derived one.

// Where a figure is unknown, this assumes the worst of it.
bool has_uars_to_spare(const DeviceReport& device, const Host& host) {
  const Driver& driver = *device.driver;
  const Figure& uars = device.resources[Resource::Uar];
  const Count contexts = device.resources[Resource::Context].used;
  if (!driver.uar_bar || contexts == 0U) return true;

  Count limit = uars.limit;
  if (!limit && device.bar_bytes) {
    const uint64_t pages = *device.bar_bytes / host.page_bytes;
    const Doorbells with_blueflame{{0, 1}, {1, 1}};
    limit = driver.uar_capacity(device.identity, pages, with_blueflame, host).value_or(pages / 2);
  }
  const bool refused = uars.refusals > 0U;
  if (!limit) return !refused;

  Count used = uars.used;
  if (!used && contexts) {
    const uint64_t most = *contexts * driver.context_uars(UINT32_MAX, device.doorbells, host.page_bytes);
    const Count qps = device.resources[Resource::Qp].used;
    used = qps ? std::min(most, *contexts * driver.context_uars(0, device.doorbells, host.page_bytes) + *qps)
               : most;
  }
  return used && static_cast<double>(*used + device.unseen_uars) <
                     static_cast<double>(*limit) * (refused ? kMostUsedAfterRefusals : kMostUsed);
}

}  // namespace

Plan plan_follow_up(const Snapshot& snapshot, const Policy& policy) {
  const Report report = analyze(snapshot, policy);
  Plan plan;
  for (const DeviceReport& device : report.devices) {
    if (has_uars_to_spare(device, report.host)) plan.safe_to_open.insert(device.name);
  }
  for (const ProcessReport& process : report.processes) {
    for (const auto& [device, share] : process.shares) {
      if (share.wants_qp_sizes) plan.queues_to_size[device].insert(process.facts.pid);
    }
  }
  return plan;
}

}  // namespace verbscope
