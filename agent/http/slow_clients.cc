#include "agent/http/slow_clients.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "agent/http/sockets.h"

namespace verbscope {
namespace {

constexpr Duration kTimeForFirstMessage = std::chrono::milliseconds(10);
constexpr Duration kTimeForRoundTrip = std::chrono::milliseconds(200);

void hang_up(const BusyThread& thread) {
  const bool is_writing = thread.awaited == Awaited::Reading;
  // If the socket is ready, the client has done its part, and the thread has only been waiting for a CPU.
  pollfd state{.fd = thread.socket, .events = static_cast<short>(is_writing ? POLLOUT : POLLIN)};
  // With only the reading side shut, a request that has come in whole is still answered.
  if (poll(&state, 1, 0) == 0) shutdown(thread.socket, is_writing ? SHUT_RDWR : SHUT_RD);
}

}  // namespace

std::vector<size_t> overdue(const std::vector<BusyThread>& threads, TimePoint now) {
  std::map<std::string_view, int> held;
  for (const BusyThread& thread : threads) ++held[thread.client];
  const auto rank = [&](size_t index) {
    return std::pair(-held[threads[index].client], threads[index].since);
  };
  std::vector<size_t> indexes(threads.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  std::erase_if(indexes, [&](size_t index) { return threads[index].awaited == Awaited::Nothing; });
  std::sort(indexes.begin(), indexes.end(),
            [&](size_t left, size_t right) { return rank(left) < rank(right); });
  indexes.resize(indexes.size() - std::min(indexes.size(), threads.size() / 4));
  std::erase_if(indexes, [&](size_t index) {
    const BusyThread& thread = threads[index];
    return now - thread.since <
           (thread.awaited == Awaited::FirstMessage ? kTimeForFirstMessage : kTimeForRoundTrip);
  });
  return indexes;
}

SlowClients::SlowClients(size_t server_threads)
    : server_threads_(server_threads), watcher_([this](const std::stop_token& stop) { watch(stop); }) {}

void SlowClients::await(int socket, Awaited awaited) {
  const std::lock_guard lock(mutex_);
  auto thread = std::ranges::find(busy_, socket, &BusyThread::socket);
  if (thread == busy_.end()) {
    thread = busy_.insert(thread, {socket, peer_of(socket)});
    if (busy_.size() == server_threads_) became_full_.notify_one();
  }
  thread->awaited = awaited;
  thread->since = SteadyClock::now();
}

void SlowClients::release(int socket) {
  const std::lock_guard lock(mutex_);
  std::erase_if(busy_, [&](const BusyThread& thread) { return thread.socket == socket; });
}

void SlowClients::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (became_full_.wait(lock, stop, [&] { return busy_.size() == server_threads_; }) &&
         !stop.stop_requested()) {
    // The lock is held, so no thread can close its socket, and the number be used again.
    for (const size_t index : overdue(busy_, SteadyClock::now())) hang_up(busy_[index]);
    became_full_.wait_for(lock, stop, kTimeForFirstMessage, [] { return false; });
  }
}

}  // namespace verbscope
