// A device's use, limits and headroom.
#pragma once

#include "analysis/policy.h"
#include "analysis/report.h"

namespace verbscope {

// What is known to be whose.
struct DeviceParts {
  const std::vector<Share*>& processes;
  const Usage& unnamed;
  const Counts& kernel;
};

// With `kernel` and `unknown`, the parts of the processes and the unnamed add up to the device's figures.
struct DeviceAnalysis {
  DeviceReport report;
  Usage kernel;
  Usage unknown;
};

DeviceAnalysis analyze_device(const Snapshot& snapshot, const Device& device, const DeviceParts& parts,
                              const Policy& policy);

// What the contexts on a device, the agent's brief one included, have mapped.
Doorbells doorbells_on(const Device& device, const Snapshot& snapshot);

}  // namespace verbscope
