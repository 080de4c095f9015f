// Alibaba's Elastic RDMA. All of this follows from the driver's source alone. The device does not publish how
// many doorbell pages it has.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Erdma final : public Driver {
 public:
  Erdma() : Driver({.name = "erdma", .queues = QueueMemory::Pinned}) {}

  Count cq_bytes(const Identity& /*identity*/, uint64_t depth) const override { return depth * 32; }

  uint64_t record_pages(uint64_t cqs, uint64_t qps_and_srqs, uint64_t page_bytes) const override {
    return divide_up((cqs + qps_and_srqs) * 16, page_bytes);
  }
};

}  // namespace

const Driver& erdma_driver() {
  static const Erdma kDriver;
  return kDriver;
}

}  // namespace verbscope
