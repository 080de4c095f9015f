// What the sampler takes from the system other than files. Tests put their own in its place.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "collectors/sampling/device.h"
#include "collectors/sampling/events.h"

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

struct Platform {
  std::shared_ptr<Clock> clock;
  NetlinkOpener open_netlink;
  std::function<Prober()> make_prober;  // Once for each sample that opens a device.
};

}  // namespace verbscope
