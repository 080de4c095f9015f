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

struct User {
  ProcessReport* process;
  const UverbsUse* node;  // Null if only netlink knows of it.
  Share* share;
  uint64_t contexts = 0;
};

class DeviceHolders {
 public:
  DeviceHolders(const Device& device, uint64_t page_bytes,
                const std::unordered_map<Pid, ProcessReport*>& by_pid,
                const std::vector<ProcessReport*>& node_users)
      : device_(device), page_(page_bytes), driver_(driver_for(device.identity.driver)), by_pid_(by_pid) {
    for (ProcessReport* process : node_users) user_for(*process);
    leftover_.kernel = device.inventory.kernel;
  }

  Leftover share_out() && {
    for (const Holding& holding : device_.inventory.holdings) give(holding);
    if (!leftover_.kernel[Resource::Qp]) give_firmware_queues();
    count_contexts();
    for (auto& [pid, user] : users_) count_objects(user);
    share_out_devx_qps();
    count_unnamed();
    return std::move(leftover_);
  }

 private:
  User& user_for(ProcessReport& process) {
    const User user{&process, find_by(process.facts.uverbs, &UverbsUse::device, device_.name),
                    &process.shares[device_.name]};
    return users_.try_emplace(process.facts.pid, user).first->second;
  }

  void give(const Holding& holding) {
    const auto process = holding.pid ? by_pid_.find(*holding.pid) : by_pid_.end();
    (process == by_pid_.end() ? leftover_.unnamed : *user_for(*process->second).share)
        .holdings.push_back(holding);
  }

  // Without netlink, mlx5's debugfs still names each queue's creator.
  void give_firmware_queues() {
    if (!device_.firmware || !device_.firmware->queues_complete || !device_.now.descriptors) return;
    uint64_t qps = 0;
    uint64_t cqs = 0;
    for (const QueueGroup& group : device_.firmware->queues) {
      // The kernel's queues carry the id of whatever loaded the driver, which is older than any user.
      const bool is_users =
          group.pid ? users_.contains(*group.pid) : !users_.empty() && group.thread > users_.begin()->first;
      if (!is_users) continue;
      Holding holding{.pid = group.pid, .cq_depths = group.cq_depths};
      qps += holding.held[Resource::Qp] = group.qps;
      cqs += holding.held[Resource::Cq] = occurrences(group.cq_depths);
      give(holding);
    }
    leftover_.kernel[Resource::Qp] = minus(device_.firmware->listed[Resource::Qp].value_or(0), qps);
    leftover_.kernel[Resource::Cq] = minus(device_.firmware->listed[Resource::Cq].value_or(0), cqs);
  }

  // When a creating thread exits, netlink forgets its process. One with more descriptors than contexts is it.
  void count_contexts() {
    const bool listed = device_.inventory.kernel[Resource::Context].has_value();
    std::vector<User*> claimants;
    uint64_t claimed = 0;
    for (auto& [pid, user] : users_) {
      const uint64_t descriptors = user.node == nullptr ? 0 : user.node->descriptors.value_or(0);
      const uint64_t named =
          listed ? sum_of(user.share->holdings, Resource::Context) : user.share->holdings.size();
      user.contexts = listed ? named : descriptors;
      if (descriptors > named) claimants.push_back(&user);
      claimed += minus(descriptors, named);
    }
    auto& orphans = leftover_.unnamed.holdings;
    unnamed_contexts_ = sum_of(orphans, Resource::Context);
    if (orphans.empty() || claimants.empty() || (listed && unnamed_contexts_ == 0)) return;

    const bool all_claimed = claimed >= unnamed_contexts_;
    if (claimants.size() == 1 && all_claimed) {
      User& heir = *claimants.front();
      heir.share->holdings.insert(heir.share->holdings.end(), orphans.begin(), orphans.end());
      heir.contexts += std::exchange(unnamed_contexts_, 0);
      orphans.clear();
      return;
    }
    const bool any_busy = std::ranges::any_of(orphans, is_busy);
    const bool claims_hold = listed && claimed <= unnamed_contexts_;
    for (User* claimant : claimants) {
      claimant->share->is_partial = any_busy;
      if (claims_hold) claimant->contexts = claimant->node->descriptors.value_or(0);
    }
    if (claims_hold) unnamed_contexts_ -= claimed;
    const Owner& first = claimants.front()->process->owner;
    if (all_claimed &&
        std::ranges::all_of(claimants, [&](const User* user) { return user->process->owner == first; })) {
      leftover_.unnamed_owner = first;
    }
  }

  void count_listed(Share& share, uint64_t contexts) const {
    std::ranges::stable_sort(share.holdings, {}, &Holding::context);
    for (const Resource resource : kResources) {
      if (leftover_.kernel[resource]) share.usage.used[resource] = sum_of(share.holdings, resource);
    }
    share.usage.used[Resource::Context] = contexts;
    if (driver_.uar_bar && !driver_.uars_grow_with_qps) share.usage.used[Resource::Uar] = contexts;
  }

  void count_objects(User& user) const {
    Share& share = *user.share;
    count_listed(share, user.contexts);
    const bool has_descriptors = user.node != nullptr && user.node->descriptors;
    if (!device_.inventory.kernel[Resource::Context] && !has_descriptors)
      share.usage.used[Resource::Context].reset();
    if (user.node != nullptr) share.mappings = user.node->mappings;
    if (driver_.uars_grow_with_qps && share.mappings)
      share.usage.used[Resource::Uar] = occurrences(share.mappings->doorbells);
    share.uses_devx = shows_devx(user);
    share.usage.contexts_per_process = user.contexts;
    share.usage.idle_contexts = share.is_partial || share.uses_devx ? 0 : count_idle(user);
    disown_hardware_contexts(share.usage);
  }

  void share_out_devx_qps() {
    const auto sharers =
        std::ranges::count_if(users_, [](const auto& user) { return user.second.share->uses_devx; });
    const auto qps = static_cast<double>(devx_qps(device_).value_or(0));
    for (auto& [pid, user] : users_) {
      if (user.share->uses_devx) user.share->devx_qps = qps / static_cast<double>(sharers);
    }
  }

  void count_unnamed() {
    count_listed(leftover_.unnamed, unnamed_contexts_);
    const auto& holdings = leftover_.unnamed.holdings;
    if (knows_objects() && unnamed_contexts_ == sum_of(holdings, Resource::Context) &&
        devx_qps(device_).value_or(0) == 0) {
      leftover_.unnamed.usage.idle_contexts =
          minus(unnamed_contexts_, static_cast<uint64_t>(std::ranges::count_if(holdings, is_busy)));
    }
    disown_hardware_contexts(leftover_.unnamed.usage);
  }

  // Where the driver counts contexts of its own, they are PSM's, and a verbs context takes none.
  void disown_hardware_contexts(Usage& usage) const {
    if (!device_.identity.hardware_context_limit) return;
    usage.used[Resource::Context] = 0;
    usage.idle_contexts = 0;
  }

  bool knows_objects() const { return leftover_.kernel[Resource::Cq] && leftover_.kernel[Resource::Mr]; }

  // More UARs than its verbs QPs explain, or pinned memory with nothing listed that would pin any.
  bool shows_devx(const User& user) const {
    const Share& share = *user.share;
    if (!driver_.has_untracked_queues || share.is_partial || !leftover_.kernel[Resource::Qp]) return false;
    if (share.mappings &&
        std::ranges::all_of(share.holdings, [](const Holding& h) { return h.context || !is_busy(h); })) {
      const Doorbells& doorbells = share.mappings->doorbells;
      const uint64_t at_open = driver_.context_uars(0, doorbells, page_);
      uint64_t explained = user.contexts * at_open;
      for (const Holding& holding : share.holdings)
        explained += driver_.context_uars(holding.held[Resource::Qp], doorbells, page_) - at_open;
      if (occurrences(doorbells) > explained) return true;
    }
    const Process& facts = user.process->facts;
    return facts.uverbs.size() == 1 && facts.pinned_bytes > 0U && !facts.has_foreign_memory &&
           knows_objects() && std::ranges::none_of(share.holdings, is_busy);
  }

  uint64_t count_idle(const User& user) const {
    const Share& share = *user.share;
    if (!knows_objects()) {
      const bool no_queues =
          driver_.queues == QueueMemory::Pinned ||
          (driver_.queues == QueueMemory::Mapped && share.mappings && share.mappings->count == 0);
      return no_queues && user.process->facts.pinned_bytes == 0U ? user.contexts : 0;
    }
    uint64_t busy = 0;
    for (const Holding& holding : share.holdings) {
      if (is_busy(holding) && !holding.context) return 0;  // It may be spread over any number of them.
      busy += is_busy(holding) ? 1U : 0U;
    }
    return minus(user.contexts, busy);
  }

  const Device& device_;
  uint64_t page_;
  const Driver& driver_;
  const std::unordered_map<Pid, ProcessReport*>& by_pid_;
  std::map<Pid, User> users_;
  Leftover leftover_;
  uint64_t unnamed_contexts_ = 0;
};

}  // namespace

Holders find_holders(const Snapshot& snapshot) {
  Holders holders;
  holders.processes.reserve(snapshot.processes.size());
  std::unordered_map<Pid, ProcessReport*> by_pid;
  std::map<std::string_view, std::vector<ProcessReport*>> node_users;
  for (const Process& process : snapshot.processes) {
    holders.processes.push_back({.facts = process, .owner = owner_of(process, snapshot.pods)});
    by_pid[process.pid] = &holders.processes.back();
    for (const UverbsUse& node : process.uverbs) node_users[node.device].push_back(&holders.processes.back());
  }
  for (const Device& device : snapshot.devices) {
    holders.leftovers.push_back(
        DeviceHolders(device, snapshot.host.page_bytes, by_pid, node_users[device.name]).share_out());
  }
  std::erase_if(holders.processes, [](const ProcessReport& process) { return process.shares.empty(); });
  return holders;
}

}  // namespace verbscope
