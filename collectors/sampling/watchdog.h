// Runs reads that can hang, each with a deadline, and keeps the record of a sample.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "collectors/base/clock.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

class Jobs {
 public:
  Jobs(Duration patience, std::stop_token stop);

  // Queues `read`, which returns a Result. It runs on another thread and may outlive its caller, so it
  // must own all that it touches. `then` gets the result, or a Stuck error, on the thread that calls run().
  // While a read of a subject is stuck, no other of that collector and subject is started.
  template <class Read, class Then>
  void add(Collector collector, std::string subject, Read read, Then then) {
    using Outcome = std::invoke_result_t<Read&>;
    auto slot = std::make_shared<std::optional<Outcome>>();
    queue_.push_back({collector, std::move(subject),
                      [slot, read = std::move(read)]() mutable { slot->emplace(read()); },
                      [slot, then = std::move(then)](const std::optional<Error>& error) mutable {
                        then(error ? Outcome(fail(*error)) : std::move(**slot));
                      }});
  }

  // As add(), for the usual case: a value is passed to `then`, and an error is noted.
  template <class Read, class Then>
  void add_noting(Collector collector, const std::string& subject, Read read, Then then) {
    add(collector, subject, std::move(read), [this, collector, subject, then = std::move(then)](auto result) {
      if (result) {
        then(std::move(*result));
      } else {
        note(collector, subject, result.error());
      }
    });
  }

  // Runs what is queued, one read at a time.
  void run();

  // Whether a read was never begun, as too many before it were stuck.
  static bool was_passed_over(const Error& error);

  // Keeps the first problem for each collector, subject and cause.
  void note(Collector collector, const std::string& subject, const Error& error);

  // Both start the record anew.
  std::vector<Problem> take_problems() { return std::exchange(problems_, {}); }
  double take_seconds(Collector collector) { return std::exchange(seconds_[collector], 0); }

 private:
  struct Job {
    Collector collector;
    std::string subject;
    std::function<void()> read;
    std::function<void(const std::optional<Error>&)> then;
  };
  struct Shared;
  struct Batch;

  Duration patience_;
  std::stop_token stop_;
  std::shared_ptr<Shared> shared_;
  std::vector<Job> queue_;
  std::vector<Problem> problems_;
  std::map<Collector, double> seconds_;
};

}  // namespace verbscope
