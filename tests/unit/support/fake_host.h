// A host for the sampler: sysfs and procfs in a temporary folder, RDMA netlink, libibverbs and a clock.
#pragma once

#include <atomic>

#include "collectors/sampler.h"
#include "tests/unit/support/fake_nldev.h"
#include "tests/unit/support/tree.h"

namespace verbscope {

// Beyond any real pid.
inline constexpr Pid kFakePid = 5'000'000;

// Its time passes only when it is told to, or when the loop sleeps.
struct FakeClock final : Clock {
  Duration elapsed{};
  Seconds cpu{};

  TimePoint now() const override { return TimePoint(std::chrono::hours(1) + elapsed); }
  double unix_time() const override { return 1.7e9 + Seconds(elapsed).count(); }
  Seconds cpu_time() const override { return cpu; }
  void sleep_until(TimePoint time, Wakeup& wakeup, const std::stop_token& /*stop*/) override {
    if (!wakeup.is_requested()) elapsed += time - now();
  }
};

class FakeHost : public Tree {
 public:
  // What the sampler has done to the kernel, and what that holds. Reads that hang may outlive the host.
  struct Kernel {
    std::vector<std::shared_ptr<FakeNldev>> devices;
    std::atomic<int> sockets = 0;
    std::atomic<int> opens = 0;
    std::atomic<bool> refuses_opens = false;
  };

  FakeHost();

  // The default collectors are on. Its devices report a maximum of 1,000 QPs.
  SamplerOptions options() const;
  Platform platform() const;

  // Returns its folder. Its BARs 0 and 2 have 1 MiB and 8 MiB.
  std::string add_device(const std::string& name, const std::string& module);
  void rename_device(size_t index, const std::string& name) const;
  void remove_device(size_t index) const;

  // It has the first device open, as many times as it has contexts. Only /proc shows that.
  void start(Pid pid, const std::string& comm, int contexts, const std::string& cgroup = "/",
             int start_ticks = 100) const;

  // The same with one context, which netlink shows too.
  void start_job(Pid pid, uint32_t qps, uint32_t mrs = 0) const;

  FakeNldev& netlink(size_t index = 0) const { return *kernel->devices.at(index); }

  std::shared_ptr<Kernel> kernel = std::make_shared<Kernel>();
  std::shared_ptr<FakeClock> clock = std::make_shared<FakeClock>();
};

}  // namespace verbscope
