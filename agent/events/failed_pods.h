// Chooses the failures that become Kubernetes Events: one for each pod, and few for pods that fail in a loop.
#pragma once

#include <string>
#include <vector>

#include "model/history.h"

namespace verbscope {

class FailedPods {
 public:
  // The most that `take_new` gives within twenty minutes.
  static constexpr size_t kMostOfNode = 200;

  // Each has its pod's name.
  std::vector<Event> take_new(const NodeState& state);

 private:
  struct Told {
    double time = 0;
    std::string pod_uid;
    std::string name_space;
    std::string family;
  };

  bool has_room_for(const Told& next) const;

  std::vector<Told> told_;
};

}  // namespace verbscope
