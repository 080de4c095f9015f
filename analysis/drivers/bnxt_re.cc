// Broadcom's NetXtreme-E and Thor. All of this follows from the driver's source alone.
//
// A context takes one or two doorbell pages with its first PD. The firmware caps their number and does not
// publish the cap, so they are not counted as UARs.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class BnxtRe final : public Driver {
 public:
  BnxtRe() : Driver({.name = "bnxt_re", .queues = QueueMemory::Pinned}) {}

  Count cq_bytes(const Identity& /*identity*/, uint64_t depth) const override { return depth * 32; }
};

}  // namespace

const Driver& bnxt_re_driver() {
  static const BnxtRe kDriver;
  return kDriver;
}

}  // namespace verbscope
