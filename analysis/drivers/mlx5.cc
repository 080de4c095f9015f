// Connect-IB, ConnectX-4 and later. The firmware hands out the UARs, so the BAR only bounds their number.
//
// DEVX lets a library such as UCX send firmware commands of its own (drivers/infiniband/hw/mlx5/devx.c).
// Netlink has none of the queues that it makes that way, and the driver's lists in debugfs have only the CQs.
#include <bit>

#include "analysis/drivers/driver.h"
#include "analysis/drivers/mlxconfig.h"

namespace verbscope {
namespace {

constexpr uint64_t kMostKernelUars = 256;  // More than the kernel is known to hold.

// The QPs or CQs that the command statistics count and the driver does not list.
struct UnlistedQueues {
  uint64_t kernel = 0;    // IPoIB makes a QP for each interface behind the driver's back.
  uint64_t doubtful = 0;  // They may be creations that were refused, on a kernel that does not count those.
  Count devx;             // Empty without debugfs, or if some are doubtful.
};

// Every command passes through the driver's statistics, whoever sent it, so CREATE_QP less DESTROY_QP is all
// that the firmware holds. Debugfs lists only the QPs that the driver made itself (mlx5_debug_qp_add, called
// in drivers/infiniband/hw/mlx5/qpc.c). The difference is DEVX's, except for what was there already while
// the device had no context, and at least one QP for each IPoIB interface. So of 40 live QPs with 8 listed,
// and 2 unlisted when idle, 30 are DEVX's.
UnlistedQueues unlisted_queues(const Device& device, Resource resource) {
  const Count live = device.now.firmware[resource];
  if (!live || !device.firmware || !device.firmware->listed[resource]) return {};
  const Mlx5Firmware& firmware = *device.firmware;
  const uint64_t all = minus(*live, *firmware.listed[resource]);
  const uint64_t ipoib = resource == Resource::Qp ? std::min(all, firmware.ipoib_interfaces) : 0;
  const uint64_t not_devx = std::clamp(firmware.unlisted_when_idle[resource].value_or(0), ipoib, all);
  if (firmware.refusals[resource]) return {.kernel = not_devx, .devx = all - not_devx};
  // What outlasts an idle spell is then taken to be refusals, and what came since may be either.
  return {.kernel = ipoib, .doubtful = all - ipoib, .devx = all == not_devx ? Count(0) : std::nullopt};
}

// Before Linux 5.18, a creation that the firmware refused looks like a live queue in the statistics.
bool counts_refusals(const Device& device) {
  return device.firmware && device.firmware->refusals[Resource::Qp].has_value();
}

// Empty if either count is missing.
Count listed_but_untracked(const Device& device, Resource resource) {
  const Count tracked = device.now.tracked[resource];
  const Count listed = device.firmware ? device.firmware->listed[resource] : std::nullopt;
  return tracked && listed ? Count(minus(*listed, *tracked)) : std::nullopt;
}

// How many queues of that kind DEVX may have made. Empty if debugfs cannot tell. Without netlink the holders'
// CQs come from the driver's list, and nobody's SRQs are counted.
Count devx_queues(const Device& device, Resource queue) {
  if (!device.firmware) return std::nullopt;
  const auto unless_doubtful = [&](uint64_t live) {
    return live == 0 || counts_refusals(device) ? Count(live) : std::nullopt;
  };
  if (queue == Resource::Qp)
    return plus(unlisted_queues(device, queue).devx, unless_doubtful(device.firmware->dcts));
  const Count tracked = device.now.tracked[queue];
  if (!tracked) return 0;
  if (queue == Resource::Cq) return listed_but_untracked(device, queue);
  return unless_doubtful(minus(device.now.firmware[queue].value_or(0), *tracked));
}

class Mlx5 final : public Driver {
 public:
  Mlx5() : Driver(profile_of("mlx5")) {}

  Counts device_use(const Device& device, const Totals& totals, const Host& host) const override {
    Counts used = Driver::device_use(device, totals, host);
    used[Resource::Uar] =
        trusts_firmware_uars(device, host) ? totals.firmware[Resource::Uar] : totals.doorbell_pages;
    if (!device.firmware) return used;
    // Each count misses some queues, or was read a moment before the others, so the highest is taken.
    for (const Resource queue : {Resource::Qp, Resource::Cq}) {
      Count in_firmware;
      if (device.now.firmware[queue] && totals.firmware[queue])
        in_firmware = minus(*totals.firmware[queue], unlisted_queues(device, queue).doubtful);
      used[queue] = std::max({used[queue], in_firmware, device.firmware->listed[queue]});
    }
    if (!counts_refusals(device)) return used;
    if (used[Resource::Srq])
      used[Resource::Srq] = std::max(used[Resource::Srq], totals.firmware[Resource::Srq]);
    // A DC target takes a QP number, but has commands of its own and is not tracked by netlink.
    used[Resource::Qp] = plus(used[Resource::Qp], device.firmware->dcts);
    return used;
  }

  Method method_of_use(const Device& device, Resource resource, const Host& host) const override {
    if (resource == Resource::Uar)
      return trusts_firmware_uars(device, host) ? Method::FirmwareCounts : Method::Mappings;
    if (device.now.firmware[resource] && counts_refusals(device)) return Method::FirmwareCounts;
    const bool is_listed = device.firmware && device.firmware->listed[resource];
    return is_listed ? Method::Debugfs : Driver::method_of_use(device, resource, host);
  }

  uint64_t unlisted_kernel_use(const Device& device, Resource resource, uint64_t rest,
                               const Host& /*host*/) const override {
    // If the mappings of all processes were read, the other UARs are the kernel's.
    if (resource == Resource::Uar) return device.now.doorbell_pages ? rest : 0;
    // The driver lists QPs of its own in debugfs that netlink does not track.
    const uint64_t listed = resource == Resource::Qp ? listed_but_untracked(device, resource).value_or(0) : 0;
    return listed + unlisted_queues(device, resource).kernel;
  }

  uint64_t uncounted_uars(const Device& device, const Host& host) const override {
    return trusts_firmware_uars(device, host) ? 0 : least_kernel_uars;
  }

  Count untracked_queues(const Device& device, Resource queue) const override {
    return devx_queues(device, queue);
  }

  Count firmware_memory_bytes(const Device& device) const override {
    return device.firmware ? device.firmware->memory_bytes : std::nullopt;
  }

  Count refusals(const Device& device, Resource resource) const override {
    return device.firmware ? device.firmware->refusals[resource] : std::nullopt;
  }

  std::optional<QueueList> queue_list(const Device& device) const override {
    if (!device.firmware) return std::nullopt;
    return QueueList{device.firmware->queues, device.firmware->queues_complete,
                     device.firmware->queues_have_cqs, device.firmware->listed};
  }

  // One for its XRC resources, and one for the QP through which it maps MRs (UMR).
  std::vector<uint64_t> own_cq_depths() const override { return {1, 255}; }

  // The first pages hold the command interface.
  Count uar_capacity(const Identity& identity, uint64_t bar_pages, const Doorbells& /*seen*/,
                     const Host& /*host*/) const override {
    return identity.is_subfunction() ? std::nullopt : Count(minus(bar_pages, 4));
  }

  Count most_uars(const Device& device, const Host& host) const override {
    return device.firmware && trusts_firmware_uars(device, host) ? device.firmware->most_uars : std::nullopt;
  }

  std::pair<Count, Method> uars_held(const Device& device, const UarEvidence& process) const override {
    if (process.in_census) return {process.in_census, Method::Census};
    if (process.mappings == nullptr) return {std::nullopt, Method::Mappings};
    // Each open gets a UAR, unless the firmware refuses it. So a process that has contexts but no doorbell
    // page has lost its mappings, as in an exec, and still holds the UARs.
    const uint64_t mapped = occurrences(process.mappings->doorbells);
    const bool has_lost_mappings =
        mapped == 0 && process.contexts > 0 && refusals(device, Resource::Uar) == 0U;
    return {has_lost_mappings ? std::nullopt : Count(mapped), Method::Mappings};
  }

  // Old stacks take their UARs with the open, and so never ask for one by itself.
  Count uars_held_at(const FailedCall& call) const override {
    const bool is_counted =
        call.call == kAllocUarCall || call.held[Resource::Uar] > 0U || call.held[Resource::Context] == 0U;
    return is_counted ? call.held[Resource::Uar] : std::nullopt;
  }

  // One page comes with the open. The first four QPs each get a register of their own, and each further QP
  // brings a page of shared ones until there are twelve. A page of 4 KiB has two registers, so a context with
  // five QPs holds 1 + 2 + 1 = 4 UARs. All registers of the pages for those first QPs are given out singly,
  // so with 64 KiB pages the first 32 QPs have their own (mlx5_get_qp_uar in rdma-core's
  // providers/mlx5/verbs.c).
  uint64_t context_uars(uint64_t qps, Count first_doorbell, uint64_t page_bytes) const override {
    constexpr uint64_t kOwn = 4;
    constexpr uint64_t kShared = 12;
    const uint64_t registers = page_bytes / 2048;
    // Old stacks take all their UARs at the open, and map them by the commands 0 to 3 of mlx5-abi.h.
    constexpr uint64_t kFirstDynamicPage = 4 << 8;
    if (first_doorbell && *first_doorbell < kFirstDynamicPage) return divide_up(kOwn + kShared, registers);
    const uint64_t own = divide_up(kOwn, registers) * registers;
    const uint64_t own_pages = divide_up(std::min(qps, own), registers);
    const uint64_t shared_pages = std::min(minus(qps, own), divide_up(kShared, registers));
    return 1 + own_pages + shared_pages;
  }

  // The size of either of its queues is a power of two.
  bool is_possible_qp_size(uint64_t pages) const override { return std::popcount(pages) <= 2; }

  std::optional<Fix> uar_limit_fix(const Identity& identity, uint64_t factor) const override {
    constexpr BarSetting kOfPf{"PF_LOG_BAR_SIZE", 5, 8};
    constexpr BarSetting kOfVf{"VF_LOG_BAR_SIZE", 3, 5};
    return larger_bar_fix(identity, uar_bar_bytes(identity), identity.is_virtual_function() ? kOfVf : kOfPf,
                          factor);
  }

 private:
  // Whether to take the UARs in use from debugfs, rather than from the pages that processes have mapped.
  //
  // The driver counts the firmware commands that it sends (mlx5_cmd_invoke in
  // drivers/net/ethernet/mellanox/mlx5/core/cmd.c), and ALLOC_UAR less DEALLOC_UAR is the only figure that
  // includes the kernel's UARs. It goes wrong in two ways. Writing to the counters resets them. And before
  // Linux 5.18 refusals are not counted, so each stays in the difference for good. So the count must be
  // possible for the BAR, cover the mapped pages, and exceed the processes' UARs by no more than the kernel
  // could hold: beside 18 mapped pages a count of 20 is believed, and 3 or 900 is not.
  bool trusts_firmware_uars(const Device& device, const Host& host) const {
    const Count counted = device.now.firmware[Resource::Uar];
    if (!counted) return false;
    const Count bar_bytes = uar_bar_bytes(device.identity);
    if (bar_bytes && *counted > *bar_bytes / host.page_bytes) return false;
    const Count mapped = device.now.doorbell_pages;
    if (!mapped) return true;  // There is no other figure.
    const bool counts_refusals = refusals(device, Resource::Uar).has_value();
    return counts_refusals && *counted >= *mapped &&
           *counted <= std::max(*mapped, uars_of_contexts(device, host)) + kMostKernelUars;
  }

  // The UARs that the open contexts account for. Unlike the mappings, this holds after an exec too.
  uint64_t uars_of_contexts(const Device& device, const Host& host) const {
    uint64_t uars = 0;
    for (const Context& context : device.inventory.contexts) {
      const uint64_t by_rule = context_uars(context.held[Resource::Qp], {}, host.page_bytes);
      uars += std::max(context.held[Resource::Uar], context.held[Resource::Context] * by_rule);
    }
    return std::max(uars, device.now.descriptors.value_or(0));
  }
};

}  // namespace

const Driver& mlx5_driver() {
  static const Mlx5 kDriver;
  return kDriver;
}

}  // namespace verbscope
