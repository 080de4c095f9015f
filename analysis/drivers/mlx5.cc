// Connect-IB, ConnectX-4 and later. The firmware hands out the UARs, so the BAR only bounds their number.
#include <bit>
#include "analysis/drivers/driver.h"
#include "analysis/drivers/mlx5_devx.h"
#include "analysis/drivers/mlxconfig.h"

namespace verbscope {
namespace {

constexpr uint64_t kUsualKernelUars = 2;
constexpr uint64_t kMostKernelUars = 256;  // More than the kernel is known to hold.

class Mlx5 final : public Driver {
 public:
  Mlx5()
      : Driver({.name = "mlx5", .queues = QueueMemory::Pinned, .uar_bar = 0, .may_double_cq_entries = true}) {
  }

  Counts device_use(const Device& device, const Totals& totals, const Host& host) const override {
    Counts used = Driver::device_use(device, totals, host);
    used[Resource::Uar] =
        trusts_firmware_uars(device, host) ? totals.firmware[Resource::Uar] : totals.doorbell_pages;
    if (!device.firmware) return used;
    // Each count misses some queues, or was read a moment before the others, so the highest is taken.
    for (const Resource queue : {Resource::Qp, Resource::Cq}) {
      Count in_firmware;
      if (device.now.firmware[queue] && totals.firmware[queue])
        in_firmware = minus(*totals.firmware[queue], unlisted_queues(device, queue).phantom);
      used[queue] = std::max({used[queue], in_firmware, device.firmware->listed[queue]});
    }
    if (used[Resource::Srq])
      used[Resource::Srq] = std::max(used[Resource::Srq], totals.firmware[Resource::Srq]);
    // A DC target takes a QP number, but has commands of its own and is not tracked by netlink.
    used[Resource::Qp] = plus(used[Resource::Qp], device.firmware->dcts);
    return used;
  }

  Method method_of_use(const Device& device, Resource resource, const Host& host) const override {
    if (resource == Resource::Uar)
      return trusts_firmware_uars(device, host) ? Method::FirmwareCounts : Method::Mappings;
    if (device.now.firmware[resource]) return Method::FirmwareCounts;
    const bool is_listed = device.firmware && device.firmware->listed[resource];
    return is_listed ? Method::Debugfs : Driver::method_of_use(device, resource, host);
  }

  uint64_t unlisted_kernel_use(const Device& device, Resource resource, uint64_t rest,
                               const Host& /*host*/) const override {
    // A process maps each UAR that it holds. So if all mappings were read, the others are the kernel's.
    if (resource == Resource::Uar) return device.now.doorbell_pages ? rest : 0;
    // The driver lists QPs of its own in debugfs that netlink does not track.
    const uint64_t listed = resource == Resource::Qp ? listed_but_untracked(device, resource).value_or(0) : 0;
    return listed + unlisted_queues(device, resource).kernel;
  }

  uint64_t uncounted_uars(const Device& device, const Host& host) const override {
    return trusts_firmware_uars(device, host) ? 0 : kUsualKernelUars;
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

  bool uar_room_is_upper_bound(const Device& /*device*/) const override { return true; }

  // Old stacks take their UARs with the open, and those are no objects of the census.
  std::pair<Count, Method> uars_held(const Holder& holder) const override {
    const auto has_uars = [](const Holding* holding) {
      return !holding->context || holding->held[Resource::Uar] > 0;
    };
    if (holder.is_in_census() && std::ranges::all_of(holder.holdings, has_uars))
      return {holder.sum_of(Resource::Uar), Method::Census};
    const UverbsMappings* mappings = holder.mappings();
    return {mappings == nullptr ? std::nullopt : Count(occurrences(mappings->doorbells)), Method::Mappings};
  }

  // Old stacks take theirs with the open, and so never ask for one by itself.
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

  uint64_t cgroup_objects_per_uar() const override { return 1; }

  Count cq_bytes(const Identity& /*identity*/, uint64_t depth) const override { return (depth + 1) * 64; }

  // The size of either of its queues is a power of two.
  bool is_possible_qp_size(uint64_t pages) const override { return std::popcount(pages) <= 2; }

  uint64_t record_pages(uint64_t cqs, uint64_t qps_and_srqs, uint64_t page_bytes) const override {
    return divide_up((cqs + qps_and_srqs) * 64, page_bytes);
  }

  bool shows_untracked_queues(const Holder& holder, uint64_t page_bytes) const override {
    return shows_devx(holder, page_bytes);
  }

  std::optional<Fix> uar_limit_fix(const Identity& identity, uint64_t factor) const override {
    constexpr BarSetting kOfPf{"PF_LOG_BAR_SIZE", 5, 8};
    constexpr BarSetting kOfVf{"VF_LOG_BAR_SIZE", 3, 5};
    return larger_bar_fix(identity, uar_bar_bytes(identity), identity.is_virtual_function() ? kOfVf : kOfPf,
                          factor);
  }

  std::string_view what_fails_without_uars() const override {
    return "With none left, the device still opens, but creating CQs or QPs fails.";
  }

 private:
  // Whether to take the UARs in use from debugfs, rather than from the pages that processes have mapped.
  //
  // The driver counts the firmware commands that it sends (mlx5_cmd_invoke in
  // drivers/net/ethernet/mellanox/mlx5/core/cmd.c), and ALLOC_UAR less DEALLOC_UAR is the only figure that
  // includes the kernel's UARs. It goes wrong in two ways. Writing to the counters resets them. And before
  // Linux 5.18 refusals are not counted, so each stays in the difference for good. So it must be possible
  // for the BAR, and exceed the mapped pages by no more than the kernel could hold: beside 18 mapped pages a
  // count of 20 is believed, and 3 or 900 is not.
  bool trusts_firmware_uars(const Device& device, const Host& host) const {
    const Count counted = device.now.firmware[Resource::Uar];
    if (!counted) return false;
    const Count bar_bytes = uar_bar_bytes(device.identity);
    if (bar_bytes && *counted > *bar_bytes / host.page_bytes) return false;
    const Count mapped = device.now.doorbell_pages;
    if (!mapped) return true;  // There is no other figure.
    const bool counts_refusals = refusals(device, Resource::Uar).has_value();
    return counts_refusals && *counted >= *mapped && *counted - *mapped <= kMostKernelUars;
  }
};

}  // namespace

const Driver& mlx5_driver() {
  static const Mlx5 kDriver;
  return kDriver;
}

}  // namespace verbscope
