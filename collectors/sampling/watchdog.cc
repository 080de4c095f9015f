#include "collectors/sampling/watchdog.h"

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

namespace verbscope {
namespace {

// A dead adapter can block every one of its users. These bound the wait and the threads lost to that.
constexpr int kMaxNewlyStuck = 3;
constexpr ptrdiff_t kMaxStuckOfAKind = 16;

constexpr const char* kPassedOver = "not read, because other reads do not return";

using Key = std::pair<Collector, std::string>;

// "maps 4242" and "maps 4243" are of a kind.
std::pair<Collector, std::string_view> kind_of(const Key& key) {
  return {key.first, std::string_view(key.second).substr(0, key.second.find(' '))};
}

}  // namespace

struct Jobs::Shared {
  std::mutex mutex;
  std::condition_variable_any batch_done;
  std::set<Key> stuck;

  bool bars(const Key& key) const {
    return stuck.contains(key) || std::ranges::count(stuck, kind_of(key), kind_of) >= kMaxStuckOfAKind;
  }
};

// Guarded by the shared mutex. A worker whose job is given up on ends when that job returns.
struct Jobs::Batch {
  struct Task {
    Key key;
    std::function<void()> read;
    std::optional<Error> error = Error{Cause::Stuck, kPassedOver};
    Duration took{};
  };

  std::vector<Task> tasks;
  size_t next = 0;
  int worker = 0;
  bool reading = false;
  TimePoint started = SteadyClock::now();

  static Error stuck_error() { return {Cause::Stuck, "a read does not return"}; }

  static std::optional<Error> attempt(const std::function<void()>& read) {
    try {
      read();
      return std::nullopt;
    } catch (const std::exception& exception) {
      return Error{Cause::Io, exception.what()};
    }
  }

  void work(Shared& shared, int me) {
    std::unique_lock lock(shared.mutex);
    for (; worker == me && next < tasks.size(); ++next) {
      Task& task = tasks[next];
      if (shared.bars(task.key)) {
        task.error = stuck_error();
        continue;
      }
      reading = true;
      started = SteadyClock::now();
      lock.unlock();
      auto error = attempt(std::exchange(task.read, {}));
      lock.lock();
      if (worker != me) {
        shared.stuck.erase(task.key);
        return;
      }
      reading = false;
      task.error = std::move(error);
      task.took = SteadyClock::now() - started;
    }
    lock.unlock();
    shared.batch_done.notify_all();
  }

  void dismiss_worker(Shared& shared) {
    ++worker;
    if (std::exchange(reading, false)) {
      Task& task = tasks[next++];
      task.error = stuck_error();
      task.took = SteadyClock::now() - started;
      shared.stuck.insert(task.key);
    }
    started = SteadyClock::now();
  }
};

Jobs::Jobs(Duration patience, std::stop_token stop)
    : patience_(patience), stop_(std::move(stop)), shared_(std::make_shared<Shared>()) {}

void Jobs::run() {
  auto jobs = std::exchange(queue_, {});
  const auto batch = std::make_shared<Batch>();
  for (Job& job : jobs) batch->tasks.push_back({{job.collector, job.subject}, std::move(job.read)});

  std::unique_lock lock(shared_->mutex);
  const auto done = [&] { return batch->next == jobs.size(); };
  while (!done() && !stop_.stop_requested() && batch->worker < kMaxNewlyStuck) {
    std::thread([batch, shared = shared_, me = batch->worker] { batch->work(*shared, me); }).detach();
    while (!done() && !stop_.stop_requested() && SteadyClock::now() < batch->started + patience_) {
      shared_->batch_done.wait_until(lock, stop_, batch->started + patience_, done);
    }
    if (!done()) batch->dismiss_worker(*shared_);
  }
  lock.unlock();

  // No worker writes a task's error or time after it was dismissed.
  for (size_t index = 0; index < jobs.size(); ++index) {
    seconds_[jobs[index].collector] += Seconds(batch->tasks[index].took).count();
    jobs[index].then(batch->tasks[index].error);
  }
}

bool Jobs::was_passed_over(const Error& error) { return error.message == kPassedOver; }

void Jobs::note(Collector collector, const std::string& subject, const Error& error) {
  const bool known = std::ranges::any_of(problems_, [&](const Problem& problem) {
    return problem.collector == collector && problem.cause == error.cause && problem.subject == subject;
  });
  if (!known) problems_.push_back({collector, subject, error.cause, error.message});
}

}  // namespace verbscope
