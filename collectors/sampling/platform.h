// What the sampler takes from the system other than files. Tests put their own in its place.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "collectors/sampling/device.h"
#include "collectors/sampling/events.h"
#include "collectors/sampling/options.h"

namespace verbscope {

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

// The BPF program that sees calls fail. It is attached for as long as this lives.
class FailureHooks {
 public:
  // The first of its kind in a process, as collectors/failures/bpf/event.h lays it out.
  using Take = std::function<void(std::span<const std::byte> event)>;

  virtual ~FailureHooks() = default;

  // Hands over each event as it comes, until the stop. The others may be called meanwhile.
  virtual void run(const Take& take, const std::stop_token& stop) = 0;

  // How often the failure with that key has been repeated. Once it is forgotten, the next is an event again.
  virtual uint64_t repeats(std::span<const std::byte> key) = 0;
  virtual void forget(std::span<const std::byte> key) = 0;

  virtual uint64_t dropped() = 0;
};

// Gives null, and no error, where the devices are not this kernel's.
using HookAttacher = std::function<Result<std::unique_ptr<FailureHooks>>(const SamplerOptions&)>;

struct Platform {
  std::shared_ptr<Clock> clock;
  NetlinkOpener open_netlink;
  std::function<Prober()> make_prober;  // Once for each sample that opens a device.
  HookAttacher attach_hooks;
};

}  // namespace verbscope
