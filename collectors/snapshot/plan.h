// The reads that touch an adapter. Which are safe and needed is a matter for the analysis.
#pragma once

#include <map>
#include <set>
#include <string>

#include "collectors/snapshot/snapshot.h"

namespace verbscope {

struct Plan {
  std::set<std::string> safe_to_open;
  std::map<std::string, std::set<Pid>> queues_to_size;  // By device.
};

}  // namespace verbscope
