// What the sampler takes from the system other than files. Tests put their own in its place.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "collectors/sampling/device.h"
#include "collectors/sampling/options.h"

namespace verbscope {

// --- How a long-lived source, on a thread of its own, hands events to the sampling loop and wakes it.

// A request for a sample, which stands until one begins. Safe on any thread.
class Wakeup {
 public:
  void request() { set(true); }
  void clear() { set(false); }

  bool is_requested() const {
    const std::lock_guard lock(mutex_);
    return requested_;
  }

  // Ends the present or the next wait, and asks for no sample.
  void interrupt() {
    const std::lock_guard lock(mutex_);
    is_interrupted_ = true;
    changed_.notify_all();
  }

  // The same, and asks that polls begin again after a rest.
  void stir() {
    is_stirred_ = true;
    interrupt();
  }
  bool take_stir() { return is_stirred_.exchange(false); }

  // Returns early on a request, an interruption or a stop.
  void wait_until(TimePoint time, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, stop, time, [this] { return requested_ || is_interrupted_; });
    is_interrupted_ = false;
  }

 private:
  void set(bool requested) {
    const std::lock_guard lock(mutex_);
    requested_ = requested;
    changed_.notify_all();
  }

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool requested_ = false;
  bool is_interrupted_ = false;
  std::atomic<bool> is_stirred_ = false;
};

// Bounded, so that a flood of events between two samples cannot grow the agent.
template <class Event>
class EventQueue {
 public:
  struct Batch {
    std::vector<Event> events;
    uint64_t dropped = 0;
  };

  EventQueue(Wakeup& wakeup, size_t capacity) : wakeup_(wakeup), capacity_(capacity) {}

  // Returns whether there was room.
  bool push(Event event) {
    const std::lock_guard lock(mutex_);
    const bool has_room = batch_.events.size() < capacity_;
    if (has_room) {
      batch_.events.push_back(std::move(event));
    } else {
      ++batch_.dropped;
    }
    wakeup_.request();
    return has_room;
  }

  bool empty() const {
    const std::lock_guard lock(mutex_);
    return batch_.events.empty();
  }

  // All since the last call.
  Batch drain() {
    const std::lock_guard lock(mutex_);
    return std::exchange(batch_, {});
  }

 private:
  Wakeup& wakeup_;
  size_t capacity_;
  mutable std::mutex mutex_;
  Batch batch_;
};

// --- The system's interfaces.

// The time by which samples, refreshes and retries are scheduled.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual TimePoint now() const { return SteadyClock::now(); }
  virtual double unix_time() const { return verbscope::unix_time(); }
  virtual Seconds cpu_time() const { return verbscope::cpu_time(); }
  virtual void sleep_until(TimePoint time, Wakeup& wakeup, const std::stop_token& stop) {
    wakeup.wait_until(time, stop);
  }
};

class NetlinkChannel {
 public:
  virtual ~NetlinkChannel() = default;
  virtual Result<void> send(std::span<const char> message) = 0;
  virtual Result<size_t> receive(std::span<char> buffer) = 0;
};

// Opens RDMA netlink in the calling thread's network namespace.
using NetlinkOpener = std::function<Result<std::unique_ptr<NetlinkChannel>>()>;

// Opens a device, asks for its maxima and closes it.
using Prober = std::function<Result<Probe>(const DeviceAddress&)>;

// A context as the hooks have followed it, from its open on.
struct WatchedContext {
  dev_t device = 0;
  Seconds opened_since_boot{};
  ByResource<uint64_t> held;  // Without DEVX queues.
  SeenQueues queues;
};

// By the process that opened it, and its descriptor there. The context may since have been closed.
using FindWatchedContext = std::function<std::optional<WatchedContext>(Pid, int descriptor)>;

// How often the kernel has skipped each kind of hook. It skips a program that is running on that CPU already,
// as when a task was preempted inside it (__bpf_prog_enter in kernel/bpf/trampoline.c).
struct SkippedHooks {
  uint64_t system_calls = 0;
  uint64_t memlock_checks = 0;
  uint64_t cgroup_charges = 0;
  uint64_t releases = 0;

  uint64_t total() const { return system_calls + memlock_checks + cgroup_charges + releases; }
};

// The BPF program that sees calls fail. It is attached for as long as this lives.
class FailureHooks {
 public:
  // The first of its kind in a process, as collectors/failures/bpf/event.h lays it out.
  using Take = std::function<void(std::span<const std::byte> event)>;

  virtual ~FailureHooks() = default;

  // Hands over each event as it comes, until the stop. The others may be called meanwhile.
  virtual void run(const Take& take, const std::stop_token& stop) = 0;

  // How often the failure with that key has been repeated. Once it is forgotten, the next is an event again.
  struct Repeats {
    uint64_t count = 0;
    uint64_t last_ns = 0;
  };
  virtual Repeats repeats(std::span<const std::byte> key) = 0;
  virtual void forget(std::span<const std::byte> key) = 0;

  // When the process of that failure last made an object of its kind, and last got all that it had asked for.
  struct Progress {
    uint64_t went_on_ns = 0;
    uint64_t retried_ns = 0;
    std::optional<ProcessEnd> end;
  };
  virtual Progress progress_since(std::span<const std::byte> key) = 0;

  // Returns once each event that has happened has been handed over.
  virtual void flush(const Take& take) = 0;

  // Makes a read that looks for errors in the rings of the running processes. It may wait for a job's memory,
  // and may outlive the hooks. Empty where the kernel cannot do that.
  virtual std::function<Result<bool>()> look_at_running_rings() = 0;
  // Whether the process has had no QP whose errors would be missed.
  virtual bool reads_rings_of(Pid pid) = 0;

  // Hands over some of the peers that QPs have been connected to since the last call, each in the form of an
  // event.
  virtual void take_new_peers(const Take& take) = 0;

  // Likewise the processes that had opened a device and have ended.
  virtual void take_new_ends(const Take& take) = 0;

  // Attaches the probes of rdma_cm if its module is new. Returns whether its requests are seen.
  virtual bool watch_rdma_cm() = 0;

  virtual uint64_t dropped() = 0;
  virtual SkippedHooks skipped() = 0;

  // Rises whenever an object of user space comes or goes, on any device. Empty if that cannot be seen.
  virtual Count changes() = 0;
  // Rises whenever such an object goes, unless the kernel skipped the hook.
  virtual Count releases() = 0;

  // The alarm rings once, at the next of those changes or at the next change of any network interface's link,
  // and hands over an event of kAlarmEventBytes. Setting it fails where the kernel cannot tell of both.
  virtual bool set_alarm() = 0;
  virtual uint64_t alarm_rang_ns() = 0;  // 0 while it is set.

  virtual std::optional<WatchedContext> watched_context(Pid pid, int descriptor) = 0;

  // Makes room in the maps. It costs next to nothing while few objects come or go.
  virtual void forget_ended_processes() = 0;
};

// Gives null, and no error, where the devices are not this kernel's.
using HookAttacher = std::function<Result<std::unique_ptr<FailureHooks>>(const SamplerOptions&)>;

// The BPF program that reads the kernel's own lists of contexts and objects. Safe on any thread.
class Census {
 public:
  struct Opener {
    std::optional<Pid> pid;  // Empty if it has ended, or if the agent has a PID namespace of its own.
    Count mappings;          // All of that process's.
  };

  struct Objects {
    std::map<uint32_t, Context> contexts;  // Each has `held`, `queues` and the figures of its MRs.
    uint64_t xrc_targets = 0;              // These are in no context, as netlink takes them for the kernel's.
  };

  virtual ~Census() = default;

  // Fails as Unavailable unless the kernel describes every structure that the other two read.
  virtual Result<void> check_types(const std::string& driver) = 0;

  // Both results are by the number of the context.
  virtual Result<std::map<uint32_t, Opener>> list_openers(const Uverbs& device,
                                                          const std::string& driver) = 0;
  virtual Result<Objects> count_objects(const Uverbs& device, const std::string& driver, Duration budget) = 0;

  // Frees the kernel's type information, which is large, and needed again only for a new device.
  virtual void release_types() = 0;
};

// Gives null, and no error, where the devices are not this kernel's.
using CensusLoader = std::function<Result<std::shared_ptr<Census>>(const SamplerOptions&)>;

struct Platform {
  std::shared_ptr<Clock> clock;
  NetlinkOpener open_netlink;
  std::function<Prober()> make_prober;  // Once for each sample that opens a device.
  HookAttacher attach_hooks;
  CensusLoader load_census;
};

}  // namespace verbscope
