// Connect-IB, ConnectX-4 and later. The firmware hands out the UARs, so the BAR only bounds their number.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Mlx5 final : public Driver {
 public:
  Mlx5()
      : Driver({.name = "mlx5",
                .queues = QueueMemory::Pinned,
                .uar_bar = 0,
                .uars_grow_with_qps = true,
                .uar_limit_is_upper_bound = true,
                .has_untracked_queues = true,
                .pf_bar_setting = "PF_LOG_BAR_SIZE",
                .vf_bar_setting = "VF_LOG_BAR_SIZE"}) {}

  Count cq_bytes(const Identity& /*identity*/, uint64_t depth) const override { return (depth + 1) * 64; }

  uint64_t record_pages(uint64_t cqs, uint64_t qps_and_srqs, uint64_t page_bytes) const override {
    return divide_up((cqs + qps_and_srqs) * 64, page_bytes);
  }

  // The first pages hold the command interface.
  Count uar_capacity(const Identity& identity, uint64_t bar_pages, const Doorbells& /*seen*/,
                     const Host& /*host*/) const override {
    return identity.function == "sf" ? std::nullopt : Count(minus(bar_pages, 4));
  }

  uint64_t kernel_uars(const Host& /*host*/) const override { return 2; }

  // One page comes with the open. The first four QPs each get a register of their own, and each further QP
  // brings a page of shared ones until there are twelve.
  uint64_t context_uars(uint64_t qps, const Doorbells& seen, uint64_t page_bytes) const override {
    constexpr uint64_t kOwn = 4;
    constexpr uint64_t kShared = 12;
    const uint64_t registers = page_bytes / 2048;
    // Old stacks take all their UARs at the open, and map them by the commands 0 to 3 of mlx5-abi.h.
    constexpr uint64_t kFirstDynamicPage = 4 << 8;
    if (!seen.empty() && seen.begin()->first < kFirstDynamicPage) return divide_up(kOwn + kShared, registers);
    return 1 + divide_up(std::min(qps, kOwn), registers) +
           std::min(minus(qps, kOwn), divide_up(kShared, registers));
  }
};

}  // namespace

const Driver& mlx5_driver() {
  static const Mlx5 kDriver;
  return kDriver;
}

}  // namespace verbscope
