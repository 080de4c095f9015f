// The one pipeline: a sample is read, measured, added to the history and judged. Every command that reads the
// host does so through a Node.
#pragma once

#include "analysis/history/history.h"
#include "collectors/sampler.h"
#include "config/settings.h"

namespace verbscope {

struct Sampled {
  NodeState state;
  Report report;
  std::vector<Event> new_failures;
  std::vector<DeviceEvent> new_device_events;
  Urgency urgency = Urgency::None;  // Of saving the history.
};

class Node {
 public:
  // It records failures only if `settings.sampler.keeps_running`. Once `stop` is requested, a sample returns
  // quickly, changes no history, and is not to be used.
  explicit Node(Settings settings, std::stop_token stop = {}, Platform platform = host_platform(),
                const std::vector<SourceType>& sources = all_sources());

  struct Extras {
    std::set<std::string> cgroups;         // To be read besides those of the processes.
    bool ports = false;                    // To be read although they are not due.
    bool workloads = false;                // Likewise the list of the jobs and pods that exist.
    std::shared_ptr<const Snapshot> last;  // With it, the sample is brief if nothing has changed.
  };
  Sampled sample(Extras extras);

  Sampler& sampler() { return sampler_; }

  History history;
  std::vector<Device> known_devices;  // A running agent's. Their maxima save opening them.
  std::string why_unsaved;            // For the history's readers.

 private:
  Step step_for(const Snapshot& snapshot);

  Settings settings_;
  std::stop_token stop_;
  Sampler sampler_;
  EarlierSample earlier_;
  std::optional<TimePoint> last_step_;
};

}  // namespace verbscope
