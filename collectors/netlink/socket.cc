#include "collectors/netlink/socket.h"

#include <libmnl/libmnl.h>
#include <unistd.h>

#include <cerrno>

namespace verbscope {
namespace {

struct CloseSocket {
  void operator()(mnl_socket* socket) const noexcept { mnl_socket_close(socket); }
};
using Socket = std::unique_ptr<mnl_socket, CloseSocket>;

class KernelChannel final : public NetlinkChannel {
 public:
  explicit KernelChannel(Socket socket) : socket_(std::move(socket)) {}

  Result<void> send(std::span<const char> message) override {
    if (TEMP_FAILURE_RETRY(mnl_socket_sendto(socket_.get(), message.data(), message.size())) >= 0) return {};
    return fail_errno(errno, "send to", "RDMA netlink");
  }

  Result<size_t> receive(std::span<char> buffer) override {
    const ssize_t length =
        TEMP_FAILURE_RETRY(mnl_socket_recvfrom(socket_.get(), buffer.data(), buffer.size()));
    if (length < 0) return fail_errno(errno, "receive from", "RDMA netlink");
    return static_cast<size_t>(length);
  }

 private:
  Socket socket_;
};

}  // namespace

Result<std::unique_ptr<NetlinkChannel>> open_netlink_socket() {
  // The kernel has the next page ready before a send or a receive returns, so nothing is worth waiting for.
  Socket socket(mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) return fail_errno(errno, "open", "RDMA netlink");
  return std::make_unique<KernelChannel>(std::move(socket));
}

}  // namespace verbscope
