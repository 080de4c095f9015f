// Which processes use RDMA: those that netlink names, and those that only /proc can show.
#pragma once

#include <map>
#include <set>

#include "collectors/base/fingerprint.h"
#include "collectors/procfs/descriptors.h"
#include "collectors/sampling/options.h"
#include "collectors/sampling/watchdog.h"

namespace verbscope {

class HolderFinder {
 public:
  HolderFinder(const SamplerOptions& options, Jobs& jobs) : options_(options), jobs_(jobs) {}

  // Turns each holding's thread id into its process's, also when the thread has exited since it was seen.
  void name_creators(const std::vector<Device*>& freshly_read);

  // Searches all processes, but only when the contexts that have no known holder have changed.
  // Returns whether it did.
  bool search_if_needed(const std::vector<Device>& devices, const DeviceNames& names);

  const std::set<Pid>& found() const { return found_; }
  bool search_is_complete() const { return search_key_ && !resume_below_ && !blind_; }

  // The process has ended, or its pid is now another's.
  void forget(Pid pid);

  void finish_sample(const std::vector<Device>& devices);

 private:
  struct Creator {
    Pid thread = 0;
    Pid pid = 0;
  };
  using Creators = std::map<std::pair<std::optional<uint32_t>, Pid>, Creator>;  // By context, or by thread.

  std::optional<Fingerprint> reason_to_search(const std::vector<Device>& devices);

  const SamplerOptions& options_;
  Jobs& jobs_;
  std::map<std::string, Creators> creators_;  // By device.
  std::set<Pid> forgotten_;
  std::set<Pid> found_;
  std::optional<Fingerprint> search_key_;
  std::optional<Pid> resume_below_;
  std::optional<Error> blind_;
  Pace fallback_pace_;
  uint64_t fallback_round_ = 0;
};

}  // namespace verbscope
