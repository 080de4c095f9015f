// Microsoft's Azure Network Adapter. All of this follows from the driver's source alone.
//
// Its queues are pinned, but netlink gives every CQ the depth 0. So without the census nothing tells a CQ's
// bytes from a QP's. Each context takes a doorbell page, of which the device does not publish the number.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Mana final : public Driver {
 public:
  Mana() : Driver({.name = "mana", .queues = QueueMemory::Pinned}) {}
};

}  // namespace

const Driver& mana_driver() {
  static const Mana kDriver;
  return kDriver;
}

}  // namespace verbscope
