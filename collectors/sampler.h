// Takes samples of the host: gives each source its turn, and holds what they remember between samples.
#pragma once

#include <memory>
#include <stop_token>

#include "collectors/discovery/device_tracker.h"
#include "collectors/peaks.h"
#include "collectors/sources.h"

namespace verbscope {

// The real clock, the kernel's netlink, libibverbs and BPF.
Platform host_platform();

// A sample is read() and then complete(), with a plan made from what read() gave.
class Sampler {
 public:
  // Once `stop` is requested, a sample returns quickly and is not to be used.
  Sampler(SamplerOptions options, Platform platform, const std::vector<SourceType>& sources = all_sources(),
          std::stop_token stop = {});

  // Reads all that leaves the adapters alone. `other_cgroups` are read besides those of the processes.
  // Given the `last` snapshot, it takes who holds what from that if nothing has changed.
  Snapshot read(const std::set<std::string>& other_cgroups = {},
                std::shared_ptr<const Snapshot> last = nullptr);

  // Adds what takes an open or firmware commands. `snapshot` is the last that read() gave.
  void complete(Snapshot& snapshot, const Plan& plan);

  // Reads the cheap totals, for the peaks, and tells how they differ from the last sample's.
  Change poll();

  // Whether the last poll found that no other is needed until wakeup() is stirred or a sample is full.
  bool may_rest() const { return may_rest_; }

  bool was_brief() const { return brief_samples_ > 0; }

  Clock& clock() const { return *platform_.clock; }

  // Long-lived sources ask for a sample through this.
  Wakeup& wakeup() { return wakeup_; }

 private:
  template <class Step>
  void take_turns(Sample& sample, Step step);
  void decide_if_brief(Sample& sample, const Snapshot* last);
  void recount(Sample& sample);

  SamplerOptions options_;
  Platform platform_;
  Wakeup wakeup_;
  Watchdog watchdog_;
  DeviceTracker tracker_;
  std::vector<std::pair<Collector, std::unique_ptr<Source>>> sources_;
  int brief_samples_ = 0;  // In a row, the latest included.
  TimePoint last_sample_;
  TimePoint last_full_sample_;
  bool may_rest_ = false;
};

}  // namespace verbscope
