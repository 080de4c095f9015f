// Amazon's Elastic Fabric Adapter. All of this follows from the driver's source alone.
//
// Its queues are the kernel's pages, and count against no memlock limit. A QP has four mappings: two
// doorbells, the send queue in the adapter's memory, and the receive queue. They look alike, so only the
// census sizes a QP. A CQ's size has a factor that the device does not publish, and neither does it tell how
// many UARs it has.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Efa final : public Driver {
 public:
  Efa() : Driver({.name = "efa", .queues = QueueMemory::Kernel, .mappings_per_qp = 4}) {}

  std::optional<Fix> maximum_fix(const Identity& /*identity*/, Resource resource) const override {
    if (resource != Resource::Qp) return std::nullopt;
    return Fix{
        "No setting raises it. Use fewer ranks or endpoints on each EFA device, or an instance with more of "
        "them."};
  }

  // The device limits the number of registered pages, and not their size.
  std::optional<Fix> registration_table_fix() const override {
    return Fix{
        "Back the registered memory with huge pages, each of which takes one entry, or have the largest "
        "holder "
        "register less. No setting enlarges the table."};
  }
};

}  // namespace

const Driver& efa_driver() {
  static const Efa kDriver;
  return kDriver;
}

}  // namespace verbscope
