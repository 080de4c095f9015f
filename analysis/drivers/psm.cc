// hfi1 (Omni-Path) and qib (TrueScale). Their scarce contexts are the hardware's, which the PSM libraries
// take through a device file of their own. Sysfs gives the number as `nctxts`, and those that are free as
// `nfreectxts`. A verbs context takes none, and nothing shows which process holds one.
#include <fmt/core.h>

#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Psm final : public Driver {
 public:
  Psm() : Driver({.name = "psm"}) {}

  bool drives(const Identity& identity) const override { return identity.hardware_context_limit.has_value(); }

  Counts device_use(const Device& device, const Totals& totals, const Host& host) const override {
    Counts used = Driver::device_use(device, totals, host);
    used[Resource::Context] = totals.hardware_contexts;
    return used;
  }

  Count context_limit(const Identity& identity) const override { return identity.hardware_context_limit; }

  Count context_cost(uint64_t /*opens*/) const override { return std::nullopt; }

  std::string why_context_cost_is_unknown(std::string_view device) const override {
    return fmt::format("Nothing shows how many of the PSM contexts of {} a process holds.", device);
  }
};

}  // namespace

const Driver& psm_driver() {
  static const Psm kDriver;
  return kDriver;
}

}  // namespace verbscope
