#include "agent/calibration/witness.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collectors/verbs/trial_load.h"

namespace verbscope {
namespace {

int errno_of_taking(Resource resource, const std::string& device) {
  const bool is_uar = resource == Resource::Uar;
  const auto load = is_uar ? TrialLoad::find(device) : TrialLoad::open(device);
  if (!load) return 0;
  return (is_uar ? (*load)->add_context() : (*load)->add_qp()).value_or(RefusedCall()).error;
}

[[noreturn]] void answer_until_closed(int socket, const std::string& device) {
  for (Resource resource{}; TEMP_FAILURE_RETRY(recv(socket, &resource, sizeof resource, 0)) > 0;) {
    const int error = errno_of_taking(resource, device);
    send(socket, &error, sizeof error, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

Witness::Witness(const std::string& device) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = Descriptor(ends[0]);
  const Descriptor other_end(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  socket_ = Descriptor(-1);
  answer_until_closed(other_end.get(), device);
}

Witness::~Witness() {
  socket_ = Descriptor(-1);
  if (pid_ > 0) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

int Witness::ask_for(Resource resource) const {
  int error = 0;
  if (send(socket_.get(), &resource, sizeof resource, MSG_NOSIGNAL) > 0)
    TEMP_FAILURE_RETRY(recv(socket_.get(), &error, sizeof error, 0));
  return error;
}

}  // namespace verbscope
