#include "agent/events/event_sender.h"

#include <fmt/core.h>

#include "agent/daemon/signals.h"

namespace verbscope {
namespace {

// As long as the API server would have kept it.
constexpr Duration kEventLife = std::chrono::hours(1);
// All the nodes of a job fail at once.
constexpr Duration kPauseAfterEvent = std::chrono::milliseconds(100);
constexpr Duration kPauseAfterFirstFault = std::chrono::milliseconds(500);
constexpr Duration kLongestPauseAfterFault = std::chrono::minutes(1);

}  // namespace

Result<std::unique_ptr<EventSender>> EventSender::start(const Settings& settings) {
  if (!settings.events_enabled) return nullptr;
  auto server = ApiServer::find(settings.events_account_dir);
  if (!server) return fail(server.error());
  try {
    return std::make_unique<EventSender>(std::move(*server));
  } catch (const std::system_error& error) {
    return cannot_start_thread(error);
  }
}

void EventSender::consider(const NodeState& state) {
  for (Event& failure : pods_.take_new(state))
    enqueue({pod_event_for(std::move(failure)), SteadyClock::now() + kEventLife});
}

void EventSender::enqueue(Waiting waiting) {
  const std::lock_guard lock(mutex_);
  if (queue_.size() == FailedPods::kMostOfNode)
    queue_.erase(std::ranges::min_element(queue_, {}, &Waiting::expires));
  queue_.push_back(std::move(waiting));
  has_work_.notify_one();
}

// Whether it is done with, well or badly.
bool EventSender::deliver(const PodEvent& event, const std::stop_token& stop) {
  const auto created = server_.create(event, stop);
  if (stop.stop_requested()) return true;
  const bool is_done = created || created.error().kind == ErrorKind::Denied;
  faults_.update("sending Events", LogLevel::Warn,
                 is_done ? ""
                         : fmt::format("Cannot send Events: {}. They are tried again for an hour. Check that "
                                       "this pod may reach the API server.",
                                       created.error().message));
  if (created) {
    log(LogLevel::Debug, fmt::format("Pod {} has its Event.", event.pod));
  } else if (is_done) {
    log(LogLevel::Warn,
        fmt::format("The Event for pod {} was refused by {}. Its namespace must exist, and the agent's "
                    "account must be allowed to create events.",
                    event.pod, created.error().message));
  }
  return is_done;
}

void EventSender::work(const std::stop_token& stop) {
  Duration pause = kPauseAfterEvent;
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
    Waiting next = std::move(queue_.front());
    queue_.pop_front();
    if (SteadyClock::now() >= next.expires) continue;
    lock.unlock();
    const bool is_done = deliver(next.event, stop);
    // Behind the others, since the fault may be that of its namespace alone.
    if (!is_done) enqueue(std::move(next));
    pause =
        is_done ? kPauseAfterEvent : std::clamp(2 * pause, kPauseAfterFirstFault, kLongestPauseAfterFault);
    lock.lock();
    has_work_.wait_for(lock, stop, pause, [] { return false; });
  }
}

}  // namespace verbscope
