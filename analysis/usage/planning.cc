#include "analysis/usage/planning.h"

#include "analysis/drivers/driver.h"
#include "analysis/usage/devices.h"
#include "analysis/usage/pinned_memory.h"

namespace verbscope {
namespace {

constexpr double kMostUsed = 0.9;
constexpr double kMostUsedAfterRefusals = 0.5;  // The real limit may be well below the derived one.

// Whether the agent's own brief context could take the last of something that a job needs. Where a figure is
// unknown, this assumes the worst of it.
class OpenCheck {
 public:
  OpenCheck(const Snapshot& snapshot, const Device& device, const Policy& policy)
      : device_(device),
        host_(snapshot.host),
        driver_(driver_for(device.identity)),
        configured_(limit_rule_for(device.name, policy).limits),
        doorbells_(doorbells_on(device, snapshot)),
        used_(driver_.device_use(device, newest_totals(device), host_)) {}

  bool is_safe() const {
    return used_[Resource::Context] == 0U || (has_contexts_to_spare() && has_uars_to_spare());
  }

 private:
  // The dumps come after the summary, and show the contexts that were opened in between.
  static Totals newest_totals(const Device& device) {
    Totals totals = device.now;
    uint64_t dumped = 0;
    for (const Context& context : device.inventory.contexts) dumped += context.held[Resource::Context];
    if (Count& contexts = totals.tracked[Resource::Context]) contexts = std::max(*contexts, dumped);
    return totals;
  }

  bool has_contexts_to_spare() const {
    const Count limit = configured_[Resource::Context];
    const Count cost = driver_.context_cost(1);
    if (!limit || !cost) return true;
    const Count with_own = plus(used_[Resource::Context], cost);
    return with_own && static_cast<double>(*with_own) <= static_cast<double>(*limit) * kMostUsed;
  }

  bool has_uars_to_spare() const {
    const Identity& identity = device_.identity;
    if (identity.driver.empty()) return false;  // Its identity could not be read, so it may have any limit.
    if (!driver_.uar_bar) return true;
    const bool bars_are_unread = !identity.pci_address.empty() && identity.bar_bytes.empty();
    if (bars_are_unread && !configured_[Resource::Uar]) return false;
    const bool has_refused = driver_.refusals(device_, Resource::Uar) > 0U;
    const Count limit = least_uar_limit();
    if (!limit) return !has_refused;
    const Count used = plus(most_uars_in_use(), driver_.uncounted_uars(device_, host_));
    const double most_used = has_refused ? kMostUsedAfterRefusals : kMostUsed;
    return used && static_cast<double>(*used) < static_cast<double>(*limit) * most_used;
  }

  Count least_uar_limit() const {
    if (configured_[Resource::Uar]) return configured_[Resource::Uar];
    const Count bar_bytes = driver_.uar_bar_bytes(device_.identity);
    if (!bar_bytes) return std::nullopt;
    const uint64_t pages = *bar_bytes / host_.page_bytes;
    return driver_.uar_capacity(device_.identity, pages, doorbells_, host_)
        .value_or(driver_.least_uar_capacity(device_.identity, pages, host_));
  }

  // Where they cannot be counted: no context holds more than a full set, and no QP adds more than one.
  Count most_uars_in_use() const {
    const Count contexts = used_[Resource::Context];
    if (used_[Resource::Uar] || !contexts) return used_[Resource::Uar];
    const auto if_each_has = [&](uint64_t qps) {
      return *contexts * driver_.context_uars(qps, first_of(doorbells_), host_.page_bytes);
    };
    const uint64_t full_sets = if_each_has(UINT32_MAX);
    return std::min(full_sets, plus(if_each_has(0), used_[Resource::Qp]).value_or(full_sets));
  }

  const Device& device_;
  const Host& host_;
  const Driver& driver_;
  Counts configured_;
  Doorbells doorbells_;
  Counts used_;
};

bool can_size_queues(const Device& device) {
  return driver_for(device.identity).queue_list(device).has_value();
}

// Each QP's size costs firmware commands, so it is asked only where pinned memory does not settle the sum.
void add_queues_to_size(const Snapshot& snapshot, Plan& plan) {
  const std::vector<DeviceHolders> devices = find_holders(snapshot);
  for (const DeviceHolders& device : devices) {
    const auto may_have_cqs = [](const Holder& holder) {
      return !holder.is_seen() && holder.is_listed[Resource::Cq] && may_have_untracked(holder, Resource::Cq);
    };
    if (can_size_queues(*device.unnamed.device) && std::ranges::any_of(device.processes, may_have_cqs))
      plan.cqs_to_list.insert(device.unnamed.device->name);
  }
  for (const ProcessHolders& holders : group_by_process(devices)) {
    const PinnedMemory pinned(holders, snapshot.host.page_bytes);
    if (pinned.settles_qp_bytes()) continue;
    for (const auto& unsized : pinned.unsized()) {
      const Holder& holder = *unsized.holder;
      if (holder.count(Resource::Qp) > 0 && list_covers_work_queues(holder) &&
          can_size_queues(*holder.device))
        plan.queues_to_size[holder.device->name].insert(holder.process->pid);
    }
  }
}

}  // namespace

Plan plan_follow_up(const Snapshot& snapshot, const Policy& policy) {
  Plan plan;
  for (const Device& device : snapshot.devices) {
    if (!device.probe && OpenCheck(snapshot, device, policy).is_safe()) plan.safe_to_open.insert(device.name);
  }
  if (std::ranges::any_of(snapshot.devices, can_size_queues)) add_queues_to_size(snapshot, plan);
  plan.rereads_ports =
      snapshot.calls && std::ranges::any_of(snapshot.calls->failed, [](const FailedCall& call) {
        return call.connection && !call.is_repeat;
      });
  return plan;
}

}  // namespace verbscope
