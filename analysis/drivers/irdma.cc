// Intel's E810 and X722. All of this follows from the driver's source alone.
//
// Its library registers each queue as an MR. So their bytes are among the registered ones, and have no figure
// of their own. All contexts share one doorbell page.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Irdma final : public Driver {
 public:
  Irdma() : Driver({.name = "irdma", .mrs_per_qp = 1}) {}

  std::optional<Fix> maximum_fix(const Identity& /*identity*/, Resource resource) const override {
    if (resource != Resource::Qp) return std::nullopt;
    return Fix{
        "With Intel's own irdma module, raise its parameter `limits_sel` (on X722, `gen1_limits_sel`) and "
        "reload it. The kernel's module has no such setting, so there use fewer QPs."};
  }
};

}  // namespace

const Driver& irdma_driver() {
  static const Irdma kDriver;
  return kDriver;
}

}  // namespace verbscope
