// Requests and replies on one netlink socket, of any protocol.
#pragma once

#include <functional>

#include "collectors/sampling/platform.h"

struct nlmsghdr;

namespace verbscope {

class NetlinkSession {
 public:
  // `name` is a literal for the errors, such as "RDMA netlink".
  NetlinkSession(std::unique_ptr<NetlinkChannel> channel, std::string_view name)
      : channel_(std::move(channel)), name_(name) {}

  // `visit` returns an error to give the exchange up.
  Result<void> exchange(nlmsghdr& request, const std::function<Result<void>(const nlmsghdr&)>& visit);

  // The errno with which the kernel answered the last request, or 0.
  int last_refusal() const { return last_refusal_; }

 private:
  Result<void> closing_status(const nlmsghdr& message);
  Unexpected cut_reply() const {
    return fail(ErrorKind::Malformed, std::string(name_) + " sent a cut reply");
  }

  std::unique_ptr<NetlinkChannel> channel_;
  std::string_view name_;
  uint32_t sequence_ = 0;
  int last_refusal_ = 0;
  bool unfinished_ = false;  // The kernel allows no second dump on a socket until the first is read out.
};

// In the calling thread's network namespace.
Result<std::unique_ptr<NetlinkChannel>> open_netlink_socket(int protocol);

}  // namespace verbscope
