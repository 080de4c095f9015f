// What lies around the devices and their processes: the host, cgroups, pod names and the kernel's log.
#pragma once

#include <memory>

#include "collectors/host/debug_switches.h"
#include "collectors/host/kernel_log.h"
#include "collectors/host/pod_names.h"
#include "collectors/sampling/watchdog.h"

namespace verbscope {

class SurroundingsReader {
 public:
  SurroundingsReader(const SamplerOptions& options, Jobs& jobs) : options_(options), jobs_(jobs) {}

  // `other_cgroups` are read besides those of the snapshot's processes.
  void read(Snapshot& snapshot, const std::set<std::string>& other_cgroups);

 private:
  template <class Read, class T>
  void queue(Collector collector, T& target, Read read);

  void resolve_cgroups(std::vector<Process>& processes);
  void queue_cgroups_and_pods(Snapshot& snapshot, std::set<std::string> limited);
  void queue_log_and_switches(Snapshot& snapshot);

  const SamplerOptions& options_;
  Jobs& jobs_;
  std::shared_ptr<PodNameReader> pods_ = std::make_shared<PodNameReader>();
  std::shared_ptr<KernelLogReader> log_ = std::make_shared<KernelLogReader>();
  std::shared_ptr<DebugSwitchReader> switches_ = std::make_shared<DebugSwitchReader>();
  std::optional<Result<std::string>> cgroup_root_;
  bool modules_are_logging_ = false;
};

}  // namespace verbscope
