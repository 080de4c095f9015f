// A pod's failure as an Event of Kubernetes's API events.k8s.io/v1.
#pragma once

#include <string>

#include "model/event.h"

namespace verbscope {

struct PodEvent {
  std::string pod;   // NAMESPACE/NAME, for messages.
  std::string path;  // Where it is posted.
  std::string json;
};

// It names no other tenant and no process. Its name depends only on the pod, so the API server refuses a
// second one, also from an agent that has started anew.
PodEvent pod_event_for(Event failure);

}  // namespace verbscope
