// The socket over which RDMA netlink is spoken.
#pragma once

#include <memory>
#include <span>

#include "collectors/base/result.h"

namespace verbscope {

class NetlinkChannel {
 public:
  virtual ~NetlinkChannel() = default;
  virtual Result<void> send(std::span<const char> message) = 0;
  virtual Result<size_t> receive(std::span<char> buffer) = 0;
};

// In the calling thread's network namespace.
Result<std::unique_ptr<NetlinkChannel>> open_netlink_channel();

}  // namespace verbscope
