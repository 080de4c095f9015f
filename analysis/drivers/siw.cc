// Soft-iWARP.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Siw final : public Driver {
 public:
  Siw() : Driver({.name = "siw", .queues = QueueMemory::Mapped, .mappings_per_qp = 2}) {}

  // Entries of struct siw_cqe, and then struct siw_cq_ctrl.
  Count cq_bytes(const Identity& /*identity*/, uint64_t depth) const override { return depth * 32 + 8; }
};

}  // namespace

const Driver& siw_driver() {
  static const Siw kDriver;
  return kDriver;
}

}  // namespace verbscope
