// Soft-RoCE.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Rxe final : public Driver {
 public:
  Rxe() : Driver({.name = "rxe", .queues = QueueMemory::Mapped, .mappings_per_qp = 2}) {}

  // The header is struct rxe_queue_buf.
  Count cq_bytes(const Identity& /*identity*/, uint64_t depth) const override {
    return (depth + 1) * 128 + 384;
  }
};

}  // namespace

const Driver& rxe_driver() {
  static const Rxe kDriver;
  return kDriver;
}

}  // namespace verbscope
