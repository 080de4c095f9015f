// InfiniHost. Its queues are registered as MRs, so they have no figure of their own.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Mthca final : public Driver {
 public:
  Mthca() : Driver({.name = "mthca", .uar_bar = 2}) {}

  // The firmware keeps up to 16 of these, and does not say how many.
  Count uar_capacity(const Identity& /*identity*/, uint64_t bar_pages, const Doorbells& /*seen*/,
                     const Host& /*host*/) const override {
    return bar_pages;
  }

  bool uar_room_is_upper_bound(const Device& /*device*/) const override { return true; }

 private:
  uint64_t kernel_uars(const Host& /*host*/) const override { return 1; }
};

}  // namespace

const Driver& mthca_driver() {
  static const Mthca kDriver;
  return kDriver;
}

}  // namespace verbscope
