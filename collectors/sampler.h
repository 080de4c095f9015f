// Calls the readers in a fixed order, and holds all the state that the agent has.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "collectors/device_reader.h"
#include "collectors/procfs/process_source.h"
#include "collectors/snapshot/plan.h"
#include "collectors/surroundings_reader.h"

namespace verbscope {

class Sampler {
 public:
  using Planner = std::function<Plan(const Snapshot&)>;

  // Once `stop` is requested, a sample returns quickly and is not to be used.
  Sampler(SamplerOptions options, Planner planner, std::stop_token stop = {});

  Snapshot sample(const std::set<std::string>& other_cgroups = {});

  // Looks at the cheap totals, for the peaks, and tells how they differ from the last sample's.
  Change look();

 private:
  Result<DeviceListing> list();
  void discover();
  void read_objects(Snapshot& snapshot);
  void follow_up(Snapshot& snapshot);
  void drop_vanished(Snapshot& snapshot);

  SamplerOptions options_;
  Planner planner_;
  Jobs jobs_;
  ProcessReader processes_{options_, jobs_};
  SurroundingsReader surroundings_{options_, jobs_};
  std::optional<DeviceListing> listing_;
  std::vector<std::unique_ptr<DeviceReader>> devices_;  // In the order of a snapshot's.
  Pace relocation_;
  Count verbs_references_;
};

}  // namespace verbscope
