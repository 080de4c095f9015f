// The thread that attaches the hooks and takes their events, and the count of repeats.
#pragma once

#include <future>
#include <map>
#include <thread>

#include "collectors/failures/calls.h"
#include "collectors/sampling/platform.h"

namespace verbscope {

class CallWatcher {
 public:
  // Between two samples, one cgroup's processes can fill no more than a part of the queue.
  static constexpr size_t kMostWaiting = 2048;
  static constexpr size_t kMostWaitingOfOneCgroup = 512;

  CallWatcher(const HookAttacher& attach, const SamplerOptions& options, Wakeup& wakeup);

  // Whether the hooks are attached. It waits that long for them, and then fails as Deferred.
  Result<bool> is_attached(Duration patience);

  // These need the hooks to be attached.
  std::vector<SeenCall> take_new_calls();

  // What the process of a recent failure has done since.
  struct Sequel {
    SeenCall failure;
    bool goes_on = false;
    bool is_retry = false;
    std::optional<ProcessEnd> end;
  };
  std::vector<Sequel> take_sequels();

  bool has_new_calls() const { return !queue_.empty(); }
  uint64_t dropped() const { return hooks_->dropped() + dropped_; }
  FailureHooks& hooks() const { return *hooks_; }

 private:
  struct Repeating {
    SeenCall first;
    uint64_t reported = 0;
  };

  struct Setback {
    SeenCall call;         // Its `time_ns` is that of the last repeat, and its count has them all.
    bool went_on = false;  // And that has been reported.
  };

  void follow(const SeenCall& call, uint64_t count, uint64_t last_ns);
  void admit(std::span<const std::byte> event);
  void drop_repeats_of(const failure_key& key);
  void add_repeats(std::vector<SeenCall>& calls);

  Wakeup& wakeup_;
  EventQueue<SeenCall> queue_;
  std::mutex mutex_;
  std::map<std::pair<uint32_t, std::vector<std::string>>, size_t> waiting_;  // By user and cgroup.
  std::vector<failure_key> turned_away_;
  std::atomic<uint64_t> dropped_ = 0;
  std::vector<Repeating> repeating_;
  std::map<std::string, Setback> setbacks_;  // By the bytes of the key.
  std::unique_ptr<FailureHooks> hooks_;
  std::promise<Result<bool>> attaching_;
  std::shared_future<Result<bool>> attached_ = attaching_.get_future();
  std::atomic<bool> was_given_up_on_ = false;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace verbscope
