// AMD's Pensando adapters. All of this follows from the driver's source alone.
//
// Its queues are pinned. But a CQ is one ring or two, which netlink does not show, and a QP's rings may be in
// the adapter's own memory. So neither has a size. Each context takes a doorbell page from a pool that only
// the firmware knows.
#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

class Ionic final : public Driver {
 public:
  Ionic() : Driver({.name = "ionic", .queues = QueueMemory::Pinned}) {}
};

}  // namespace

const Driver& ionic_driver() {
  static const Ionic kDriver;
  return kDriver;
}

}  // namespace verbscope
