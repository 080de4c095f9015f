#include "analysis/attribution/holders.h"

#include <unordered_map>

#include "analysis/drivers/mlx5_devx.h"

namespace verbscope {
namespace {

uint64_t sum_of(const std::vector<Holding>& holdings, Resource resource) {
  uint64_t sum = 0;
  for (const Holding& holding : holdings) sum += holding.held[resource];
  return sum;
}

bool is_busy(const Holding& holding) {
  const auto& held = holding.held;
  return held[Resource::Qp] + held[Resource::Cq] + held[Resource::Srq] + held[Resource::Mr] > 0;
}

struct Holder {
  ProcessReport* process;
  const UverbsUse* node;  // Null if only netlink knows of it.
  Share* share;
  uint64_t contexts = 0;
};

class DeviceAttribution {
 public:
  DeviceAttribution(const Device& device, uint64_t page_bytes,
                    const std::unordered_map<Pid, ProcessReport*>& by_pid,
                    const std::vector<ProcessReport*>& openers)
      : device_(device), page_(page_bytes), driver_(driver_for(device.identity.driver)), by_pid_(by_pid) {
    for (ProcessReport* process : openers) holder_for(*process);
    unattributed_.kernel = device.inventory.kernel;
  }

  Unattributed share_out() && {
    for (const Holding& holding : device_.inventory.holdings) give(holding);
    if (!unattributed_.kernel[Resource::Qp]) give_firmware_queues();
    count_contexts();
    for (auto& [pid, holder] : holders_) count_objects(holder);
    share_out_devx_qps();
    count_unnamed();
    return std::move(unattributed_);
  }

 private:
  Holder& holder_for(ProcessReport& process) {
    const Holder holder{&process, find_by(process.facts.uverbs, &UverbsUse::device, device_.name),
                        &process.shares[device_.name]};
    return holders_.try_emplace(process.facts.pid, holder).first->second;
  }

  void give(const Holding& holding) {
    const auto process = holding.pid ? by_pid_.find(*holding.pid) : by_pid_.end();
    (process == by_pid_.end() ? unattributed_.unnamed : *holder_for(*process->second).share)
        .holdings.push_back(holding);
  }

  // Without netlink, mlx5's debugfs still names each queue's creator.
  void give_firmware_queues() {
    if (!device_.firmware || !device_.firmware->queues_complete || !device_.now.descriptors) return;
    uint64_t qps = 0;
    uint64_t cqs = 0;
    for (const QueueGroup& group : device_.firmware->queues) {
      // The kernel's queues carry the id of whatever loaded the driver, which is older than any user.
      const bool is_users = group.pid ? holders_.contains(*group.pid)
                                      : !holders_.empty() && group.thread > holders_.begin()->first;
      if (!is_users) continue;
      Holding holding{.pid = group.pid, .cq_depths = group.cq_depths};
      qps += holding.held[Resource::Qp] = group.qps;
      cqs += holding.held[Resource::Cq] = occurrences(group.cq_depths);
      give(holding);
    }
    unattributed_.kernel[Resource::Qp] = minus(device_.firmware->listed[Resource::Qp].value_or(0), qps);
    unattributed_.kernel[Resource::Cq] = minus(device_.firmware->listed[Resource::Cq].value_or(0), cqs);
  }

  // When a creating thread exits, netlink forgets its process. One with more descriptors than contexts is it.
  void count_contexts() {
    const bool listed = device_.inventory.kernel[Resource::Context].has_value();
    std::vector<Holder*> claimants;
    uint64_t claimed = 0;
    for (auto& [pid, holder] : holders_) {
      const uint64_t descriptors = holder.node == nullptr ? 0 : holder.node->descriptors.value_or(0);
      const uint64_t named =
          listed ? sum_of(holder.share->holdings, Resource::Context) : holder.share->holdings.size();
      holder.contexts = listed ? named : descriptors;
      if (descriptors > named) claimants.push_back(&holder);
      claimed += minus(descriptors, named);
    }
    auto& orphans = unattributed_.unnamed.holdings;
    unnamed_contexts_ = sum_of(orphans, Resource::Context);
    if (orphans.empty() || claimants.empty() || (listed && unnamed_contexts_ == 0)) return;

    const bool all_claimed = claimed >= unnamed_contexts_;
    if (claimants.size() == 1 && all_claimed) {
      Holder& heir = *claimants.front();
      heir.share->holdings.insert(heir.share->holdings.end(), orphans.begin(), orphans.end());
      heir.contexts += std::exchange(unnamed_contexts_, 0);
      orphans.clear();
      return;
    }
    const bool any_busy = std::ranges::any_of(orphans, is_busy);
    const bool claims_hold = listed && claimed <= unnamed_contexts_;
    for (Holder* claimant : claimants) {
      claimant->share->is_partial = any_busy;
      if (claims_hold) claimant->contexts = claimant->node->descriptors.value_or(0);
    }
    if (claims_hold) unnamed_contexts_ -= claimed;
    const Owner& first = claimants.front()->process->owner;
    if (all_claimed && std::ranges::all_of(claimants, [&](const Holder* holder) {
          return holder->process->owner == first;
        })) {
      unattributed_.unnamed_owner = first;
    }
  }

  void count_listed(Share& share, uint64_t contexts) const {
    std::ranges::stable_sort(share.holdings, {}, &Holding::context);
    for (const Resource resource : kResources) {
      if (unattributed_.kernel[resource]) share.usage.used[resource] = sum_of(share.holdings, resource);
    }
    share.usage.used[Resource::Context] = contexts;
    if (driver_.uar_bar && !driver_.uars_grow_with_qps) share.usage.used[Resource::Uar] = contexts;
  }

  void count_objects(Holder& holder) const {
    Share& share = *holder.share;
    count_listed(share, holder.contexts);
    const bool has_descriptors = holder.node != nullptr && holder.node->descriptors;
    if (!device_.inventory.kernel[Resource::Context] && !has_descriptors)
      share.usage.used[Resource::Context].reset();
    if (holder.node != nullptr) share.mappings = holder.node->mappings;
    if (driver_.uars_grow_with_qps && share.mappings)
      share.usage.used[Resource::Uar] = occurrences(share.mappings->doorbells);
    share.uses_devx = shows_devx(holder);
    share.usage.contexts_per_process = holder.contexts;
    share.usage.idle_contexts = share.is_partial || share.uses_devx ? 0 : count_idle(holder);
    disown_hardware_contexts(share.usage);
  }

  void share_out_devx_qps() {
    const auto sharers =
        std::ranges::count_if(holders_, [](const auto& holder) { return holder.second.share->uses_devx; });
    const auto qps = static_cast<double>(devx_qps(device_).value_or(0));
    for (auto& [pid, holder] : holders_) {
      if (holder.share->uses_devx) holder.share->devx_qps = qps / static_cast<double>(sharers);
    }
  }

  void count_unnamed() {
    count_listed(unattributed_.unnamed, unnamed_contexts_);
    const auto& holdings = unattributed_.unnamed.holdings;
    if (knows_objects() && unnamed_contexts_ == sum_of(holdings, Resource::Context) &&
        devx_qps(device_).value_or(0) == 0) {
      unattributed_.unnamed.usage.idle_contexts =
          minus(unnamed_contexts_, static_cast<uint64_t>(std::ranges::count_if(holdings, is_busy)));
    }
    disown_hardware_contexts(unattributed_.unnamed.usage);
  }

  // Where the driver counts contexts of its own, they are PSM's, and a verbs context takes none.
  void disown_hardware_contexts(Usage& usage) const {
    if (!device_.identity.hardware_context_limit) return;
    usage.used[Resource::Context] = 0;
    usage.idle_contexts = 0;
  }

  bool knows_objects() const {
    return unattributed_.kernel[Resource::Cq] && unattributed_.kernel[Resource::Mr];
  }

  // More UARs than its verbs QPs explain, or pinned memory with nothing listed that would pin any.
  bool shows_devx(const Holder& holder) const {
    const Share& share = *holder.share;
    if (!driver_.has_untracked_queues || share.is_partial || !unattributed_.kernel[Resource::Qp])
      return false;
    if (share.mappings &&
        std::ranges::all_of(share.holdings, [](const Holding& h) { return h.context || !is_busy(h); })) {
      const Doorbells& doorbells = share.mappings->doorbells;
      const uint64_t at_open = driver_.context_uars(0, doorbells, page_);
      uint64_t explained = holder.contexts * at_open;
      for (const Holding& holding : share.holdings)
        explained += driver_.context_uars(holding.held[Resource::Qp], doorbells, page_) - at_open;
      if (occurrences(doorbells) > explained) return true;
    }
    const Process& facts = holder.process->facts;
    return facts.uverbs.size() == 1 && facts.pinned_bytes > 0U && !facts.has_foreign_memory &&
           knows_objects() && std::ranges::none_of(share.holdings, is_busy);
  }

  uint64_t count_idle(const Holder& holder) const {
    const Share& share = *holder.share;
    if (!knows_objects()) {
      const bool no_queues =
          driver_.queues == QueueMemory::Pinned ||
          (driver_.queues == QueueMemory::Mapped && share.mappings && share.mappings->count == 0);
      return no_queues && holder.process->facts.pinned_bytes == 0U ? holder.contexts : 0;
    }
    uint64_t busy = 0;
    for (const Holding& holding : share.holdings) {
      if (is_busy(holding) && !holding.context) return 0;  // It may be spread over any number of them.
      busy += is_busy(holding) ? 1U : 0U;
    }
    return minus(holder.contexts, busy);
  }

  const Device& device_;
  uint64_t page_;
  const Driver& driver_;
  const std::unordered_map<Pid, ProcessReport*>& by_pid_;
  std::map<Pid, Holder> holders_;
  Unattributed unattributed_;
  uint64_t unnamed_contexts_ = 0;
};

}  // namespace

Attribution attribute_objects(const Snapshot& snapshot) {
  Attribution attribution;
  attribution.processes.reserve(snapshot.processes.size());
  std::unordered_map<Pid, ProcessReport*> by_pid;
  std::map<std::string_view, std::vector<ProcessReport*>> openers;
  for (const Process& process : snapshot.processes) {
    attribution.processes.push_back({.facts = process, .owner = owner_of(process, snapshot.pods)});
    by_pid[process.pid] = &attribution.processes.back();
    for (const UverbsUse& node : process.uverbs)
      openers[node.device].push_back(&attribution.processes.back());
  }
  for (const Device& device : snapshot.devices) {
    attribution.unattributed.push_back(
        DeviceAttribution(device, snapshot.host.page_bytes, by_pid, openers[device.name]).share_out());
  }
  std::erase_if(attribution.processes, [](const ProcessReport& process) { return process.shares.empty(); });
  return attribution;
}

}  // namespace verbscope
