// The first step: who holds what.
#include "analysis/analyze.h"
#include "analysis/usage/owner.h"

#include "analysis/usage/devices.h"
#include "analysis/usage/owner_table.h"
#include "analysis/usage/pinned_memory.h"
#include "analysis/usage/process_limits.h"
#include "analysis/usage/shares.h"

namespace verbscope {
namespace {

// A problem with one cgroup marks that cgroup as unread, and costs only its own limits. One that marks none
// is of the whole tree.
bool were_cgroups_read(const Snapshot& snapshot) {
  return find_by(snapshot.collectors, &CollectorRun::collector, Collector::Cgroup) != nullptr &&
         (find_by(snapshot.problems, &Problem::collector, Collector::Cgroup) == nullptr ||
          std::ranges::any_of(snapshot.cgroups, &Cgroup::is_unread));
}

// With all that needs no analysis.
Measurement measurement_for(const Snapshot& snapshot, const Policy& policy) {
  Measurement now{.taken_at = snapshot.taken_at,
                  .holders_read_at = snapshot.holders_read_at,
                  .near = policy.near,
                  .max_owners = policy.max_owners,
                  .job_patterns = policy.job_patterns,
                  .host = snapshot.host,
                  .all_devices_excluded = snapshot.all_devices_excluded,
                  .cgroups = snapshot.cgroups,
                  .cgroups_known = were_cgroups_read(snapshot),
                  .debug_switches = snapshot.debug_switches,
                  .log_rates = snapshot.log_rates,
                  .collectors = snapshot.collectors,
                  .problems = snapshot.problems};
  std::ranges::sort(now.cgroups, {}, &Cgroup::path);
  return now;
}

std::string user_of(const Process& process, const Snapshot& snapshot) {
  if (!process.uid) return {};
  const User* user = find_by(snapshot.users, &User::uid, *process.uid);
  return user != nullptr ? user->name : std::to_string(*process.uid);
}

ProcessReport analyze_process(const ProcessHolders& holders, const QueueSizes& sizes,
                              const Snapshot& snapshot, const OwnerNames& names) {
  const Process& process = *holders.front()->process;
  ProcessReport report{
      .facts = process, .owner = owner_of(process, names), .user = user_of(process, snapshot)};
  report.facts.uverbs = std::vector<UverbsUse>();
  for (const Holder* holder : holders)
    report.shares.emplace(holder->device->name, share_of(*holder, snapshot.host.page_bytes));
  settle_pinned_memory(holders, sizes, snapshot.host.page_bytes, report);
  return report;
}

// Objects of no known process still have an owner if all processes that may have made them have the same.
Owner common_owner(const std::vector<const Process*>& processes, const OwnerNames& names) {
  if (processes.empty()) return {.scope = Scope::Unknown};
  Owner first = owner_of(*processes.front(), names);
  const auto has_same_owner = [&](const Process* process) { return owner_of(*process, names) == first; };
  if (!std::ranges::all_of(processes, has_same_owner)) return {.scope = Scope::Unknown};
  return first;
}

// The page and the findings need two processes of an owner: its first, and the one nearest to a limit.
class TellingProcesses {
 public:
  void consider(ProcessReport process, double ratio) {
    const auto [known, is_first] = by_owner_.try_emplace(process.owner, Tightest{ratio});
    if (!is_first && ratio <= known->second.ratio) return;
    if (known->second.place) kept_.erase(*known->second.place);
    if (!is_first) known->second = {ratio, count_};
    kept_.emplace(count_++, std::move(process));
  }

  // In the order in which they came.
  void move_to(std::vector<ProcessReport>& processes) && {
    for (auto& [place, process] : kept_) processes.push_back(std::move(process));
  }

 private:
  struct Tightest {
    double ratio = 0;
    std::optional<size_t> place;  // Empty if it is the first.
  };

  std::map<Owner, Tightest> by_owner_;
  std::map<size_t, ProcessReport> kept_;
  size_t count_ = 0;
};

struct DeviceShares {
  Claims claims;
  ProcessSums sums;
};

}  // namespace

Measurement measure(const Snapshot& snapshot, const Policy& policy, KeptProcesses kept) {
  Measurement now = measurement_for(snapshot, policy);
  const std::vector<DeviceHolders> devices = find_holders(snapshot);
  const QueueSizes sizes(snapshot);
  const OwnerNames names{snapshot.pods, policy.job_patterns};
  std::map<const Device*, DeviceShares> shares;
  for (const DeviceHolders& holders : devices)
    shares.emplace(holders.unnamed.device, DeviceShares{Claims(holders, names)});

  OwnerTable owners;
  TellingProcesses telling;
  if (kept == KeptProcesses::All) now.processes.reserve(snapshot.processes.size());
  for (const ProcessHolders& holders : group_by_process(devices)) {
    ProcessReport process = analyze_process(holders, sizes, snapshot, names);
    for (const Holder* holder : holders) {
      auto& [claims, sums] = shares.at(holder->device);
      ProcessUse& share = process.shares.at(holder->device->name);
      claims.settle(*holder, process.owner, share);
      sums.add(share);
    }
    const std::vector<LimitUse> limits = own_limits_of(process, now);
    owners.add(process, limits);
    if (kept == KeptProcesses::All) {
      now.processes.push_back(std::move(process));
    } else {
      telling.consider(std::move(process), highest_ratio(limits));
    }
  }
  std::move(telling).move_to(now.processes);

  for (const DeviceHolders& holders : devices) {
    const Device& device = *holders.unnamed.device;
    const auto& [claims, sums] = shares.at(&device);
    Usage unnamed = share_of(holders.unnamed, snapshot.host.page_bytes).usage;
    drop_doubtful_bytes(holders.unnamed, snapshot.host.page_bytes, unnamed);
    DeviceAnalysis analysis =
        analyze_device(snapshot, device, {sums, claims, unnamed, holders.kernel}, policy);
    for (const auto& [owner, usage] : claims.joint) owners.add(owner, device.name, usage);
    owners.add(common_owner(holders.makers_of_unnamed, names), device.name, unnamed);
    owners.add({.scope = Scope::Kernel}, device.name, analysis.kernel);
    for (const auto& [module, usage] : analysis.modules)
      owners.add({.scope = Scope::Kernel, .comm = module}, device.name, usage);
    owners.add({.scope = Scope::Unknown}, device.name, analysis.unknown);
    now.devices.push_back(std::move(analysis.report));
  }
  now.owners = std::move(owners).finish();
  return now;
}

}  // namespace verbscope
