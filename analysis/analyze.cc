#include "analysis/analyze.h"

#include "analysis/attribution/owner_table.h"
#include "analysis/limits/process_limits.h"
#include "analysis/usage/buffers.h"
#include "analysis/usage/devices.h"

namespace verbscope {

Report analyze(const Snapshot& snapshot, const Policy& policy) {
  Report report{
      .taken_at = snapshot.taken_at,
      .next_in_seconds = snapshot.next_in_seconds,
      .near = policy.near,
      .host = snapshot.host,
      .all_devices_excluded = snapshot.all_devices_excluded,
      .cgroups = snapshot.cgroups,
      .cgroups_known = find_by(snapshot.collectors, &CollectorRun::collector, Collector::Cgroup) != nullptr &&
                       find_by(snapshot.problems, &Problem::collector, Collector::Cgroup) == nullptr,
      .debug_switches = snapshot.debug_switches,
      .log_rates = snapshot.log_rates,
      .collectors = snapshot.collectors,
      .problems = snapshot.problems};
  std::ranges::sort(report.cgroups, {}, &Cgroup::path);

  Attribution attribution = attribute_objects(snapshot);
  add_buffer_bytes(snapshot, attribution);

  OwnerTable owners;
  std::map<std::string_view, std::vector<const Share*>> shares;
  for (ProcessReport& process : attribution.processes) {
    process.limits = cgroup_limits(process, report.cgroups, report.cgroups_known);
    std::ranges::move(process_limits(process.facts, snapshot.host), std::back_inserter(process.limits));
    owners.add(process);
    for (const auto& [device, share] : process.shares) shares[device].push_back(&share);
  }
  for (size_t index = 0; index < snapshot.devices.size(); ++index) {
    const Device& device = snapshot.devices[index];
    const Unattributed& unattributed = attribution.unattributed[index];
    auto [figures, remainders] =
        analyze_device(device, snapshot.host, shares[device.name], unattributed, policy);
    owners.add(unattributed.unnamed_owner, device.name, unattributed.unnamed.usage);
    owners.add({.scope = Scope::Kernel}, device.name, remainders.kernel);
    owners.add({.scope = Scope::Unknown}, device.name, remainders.unknown);
    report.devices.push_back(std::move(figures));
  }
  report.owners = std::move(owners).finish(policy);
  report.processes = std::move(attribution.processes);
  return report;
}

}  // namespace verbscope
