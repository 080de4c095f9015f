// The requests of RDMA netlink (drivers/infiniband/core/nldev.c), and their replies as plain rows.
#pragma once

#include <netinet/in.h>

#include <functional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "collectors/netlink/session.h"
#include "model/snapshot.h"

namespace verbscope {

// One object of a dump. Memory keys are never taken from a reply.
struct ObjectRow {
  std::optional<uint32_t> id;
  std::optional<uint32_t> context;
  std::optional<uint32_t> pd;
  std::optional<Pid> thread;
  bool kernel = false;
  std::string_view module;  // Of the kernel's. It lasts only as long as the visit.
  uint64_t users = 0;
  uint64_t size = 0;  // A CQ's depth or an MR's length.
  bool on_demand = false;
  uint8_t type = 0;
  uint8_t state = 0;
  uint16_t service_port = 0;            // These two are of an id of rdma_cm.
  std::optional<in6_addr> own_address;  // Empty if it is bound to all.
};

class Netlink {
 public:
  explicit Netlink(std::unique_ptr<NetlinkChannel> channel) : session_(std::move(channel), "RDMA netlink") {}

  Result<std::vector<NetlinkDevice>> devices();
  Result<std::string> driver(uint32_t device);
  Result<Counts> summary(uint32_t device);

  // Visits each object once. After an error, the rows seen so far are not the whole.
  Result<void> dump(uint32_t device, Resource resource, const Budget& budget,
                    const std::function<void(const ObjectRow&)>& visit);

 private:
  NetlinkSession session_;
};

// Opens RDMA netlink in the calling thread's network namespace. Go through open_netlink(), which makes sure
// that this is safe.
Result<std::unique_ptr<NetlinkChannel>> open_rdma_netlink();

// A device's QPs by type and state. Costs a firmware command for each QP.
Result<std::vector<QpState>> count_qp_states(Netlink& netlink, uint32_t device, const Budget& budget);

}  // namespace verbscope
