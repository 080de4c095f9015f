// Stands in for the BPF program: events are sent by the test, and repeats are counted as in the kernel.
#pragma once

#include <condition_variable>

#include "collectors/failures/bpf/event.h"
#include "collectors/sampling/platform.h"
#include "tests/unit/support/fake_host.h"

namespace verbscope {

// On the first device of a FakeHost. `cgroups` has a path for each hierarchy, from the first.
failure_event event_of(Pid pid, verbs_call call, int error, const std::vector<std::string>& cgroups = {});

class FakeKernelHooks {
 public:
  HookAttacher attacher();

  // Returns once the agent's thread has taken the event.
  void send(const failure_event& event);
  void ring_alarm(TimePoint time);

  std::atomic<int> attachments = 0;
  std::optional<Error> refusal;
  std::atomic<uint64_t> changes = 0;
  uint64_t releases = 0;
  std::optional<failure_event> in_a_running_ring;  // The next look finds it.
  bool has_alarm = false;
  std::atomic<uint64_t> alarm_rang_ns = 0;
  SkippedHooks skipped;
  FailureHooks::Progress progress;                         // Of every process.
  std::map<std::pair<Pid, int>, WatchedContext> contexts;  // By process and descriptor.

 private:
  class Attached;

  void hand_over(std::string bytes, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<std::string> in_flight_;
  std::map<std::string, uint64_t> repeats_;
};

}  // namespace verbscope
