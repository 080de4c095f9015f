#include "collectors/netlink/session.h"

#include <libmnl/libmnl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace verbscope {
namespace {

// The kernel sizes a dump's pages by the largest read so far, up to this, and walks its whole table for each.
constexpr size_t kPageBytes = 32768;

struct CloseSocket {
  void operator()(mnl_socket* socket) const noexcept { mnl_socket_close(socket); }
};
using Socket = std::unique_ptr<mnl_socket, CloseSocket>;

class KernelChannel final : public NetlinkChannel {
 public:
  explicit KernelChannel(Socket socket) : socket_(std::move(socket)) {}

  Result<void> send(std::span<const char> message) override {
    if (TEMP_FAILURE_RETRY(mnl_socket_sendto(socket_.get(), message.data(), message.size())) >= 0) return {};
    return fail_errno(errno, "send to", "netlink");
  }

  Result<size_t> receive(std::span<char> buffer) override {
    const ssize_t length =
        TEMP_FAILURE_RETRY(mnl_socket_recvfrom(socket_.get(), buffer.data(), buffer.size()));
    if (length < 0) return fail_errno(errno, "receive from", "netlink");
    return static_cast<size_t>(length);
  }

 private:
  Socket socket_;
};

}  // namespace

// NLMSG_DONE carries an error number too: that is how a dump says that a row failed.
Result<void> NetlinkSession::closing_status(const nlmsghdr& message) {
  int status = 0;
  if (mnl_nlmsg_get_payload_len(&message) >= sizeof status) {
    std::memcpy(&status, mnl_nlmsg_get_payload(&message), sizeof status);
  } else if (message.nlmsg_type == NLMSG_ERROR) {
    return cut_reply();
  }
  constexpr int kLargestErrno = 4095;
  if (status >= 0) return {};
  last_refusal_ = -std::max(status, -kLargestErrno);
  return fail_errno(last_refusal_, "query", name_);
}

Result<void> NetlinkSession::exchange(nlmsghdr& request,
                                      const std::function<Result<void>(const nlmsghdr&)>& visit) {
  if (unfinished_) return fail(ErrorKind::Io, "not asked, because an earlier dump was given up");
  last_refusal_ = 0;
  request.nlmsg_seq = ++sequence_;
  if (auto sent = channel_->send({reinterpret_cast<const char*>(&request), request.nlmsg_len}); !sent)
    return sent;
  const bool is_dump = (request.nlmsg_flags & NLM_F_DUMP) != 0;

  alignas(nlmsghdr) std::array<char, kPageBytes> page;
  for (unfinished_ = true;;) {
    const auto length = channel_->receive(page);
    if (!length) return fail(length.error());
    int left = static_cast<int>(*length);
    const auto* message = reinterpret_cast<const nlmsghdr*>(page.data());
    do {
      // libmnl compares the length as a signed number.
      if (!mnl_nlmsg_ok(message, left) || message->nlmsg_len > page.size()) {
        return cut_reply();
      }
      if (message->nlmsg_seq == sequence_) {
        if ((message->nlmsg_flags & NLM_F_DUMP_INTR) != 0)
          return fail(ErrorKind::Io, "a dump was interrupted");
        if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR) {
          unfinished_ = false;
          return closing_status(*message);
        }
        if (message->nlmsg_type >= NLMSG_MIN_TYPE) {
          unfinished_ = is_dump;
          if (auto taken = visit(*message); !taken || !is_dump) return taken;
        }
      }
      message = mnl_nlmsg_next(message, &left);
    } while (left > 0);
  }
}

Result<std::unique_ptr<NetlinkChannel>> open_netlink_socket(int protocol) {
  // The kernel has the next page ready before a send or a receive returns, so nothing is worth waiting for.
  Socket socket(mnl_socket_open2(protocol, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) return fail_errno(errno, "open", protocol == NETLINK_RDMA ? "RDMA netlink" : "netlink");
  return std::make_unique<KernelChannel>(std::move(socket));
}

}  // namespace verbscope
