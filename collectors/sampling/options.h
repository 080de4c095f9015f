// What the sampler reads, where, and at what cost.
#pragma once

#include <fnmatch.h>

#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/count.h"
#include "model/collector.h"

namespace verbscope {

struct Paths {
  std::string sysfs = "/sys";
  std::string procfs = "/proc";
  std::string pod_logs = "/var/log/pods";
  std::string container_logs = "/var/log/containers";
  std::string kernel_log = "/dev/kmsg";
};

inline std::set<Collector> default_collectors() {
  std::set<Collector> enabled;
  for (const auto& collector : kCollectors) {
    if (collector.presence != Presence::OptIn) enabled.insert(collector.id);
  }
  return enabled;
}

struct SamplerOptions {
  Paths paths;
  std::set<Collector> collectors = default_collectors();
  std::vector<std::string> include;  // Shell patterns for device names. None means all.
  std::vector<std::string> exclude;
  Duration budget = std::chrono::seconds(4);
  Duration timeout = std::chrono::seconds(3);
  uint64_t firmware_commands = 2000;
  // Their totals are read, but the objects are never listed one by one. Who holds them is then known only as
  // far as it follows from the contexts, PDs and CQs.
  std::set<Resource> never_listed;
  Duration peak_window = std::chrono::minutes(5);
  std::string node_name;  // Empty for the host name.
  bool hooks_writes = false;
  bool keeps_running = false;  // Only then is it worth while to watch for what happens between samples.

  bool on(Collector collector) const { return collectors.contains(collector); }

  bool leaves_devices_out() const { return !include.empty() || !exclude.empty(); }
  bool wants_device(const std::string& name) const {
    const auto matches = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    };
    return (include.empty() || std::ranges::any_of(include, matches)) &&
           std::ranges::none_of(exclude, matches);
  }
};

}  // namespace verbscope
