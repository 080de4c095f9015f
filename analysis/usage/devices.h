// A device's use, limits and headroom.
#pragma once

#include "analysis/drivers/driver.h"
#include "analysis/usage/shares.h"
#include "model/policy.h"
#include "model/report.h"

namespace verbscope {

// What the processes on a device hold between them.
struct ProcessSums {
  void add(const ProcessUse& share);

  ByResource<uint64_t> held;  // Of those that have a figure.
  Usage bytes = kNoBytes;
  bool lacks_uars = false;  // One has no figure for them.
  bool has_qps = false;
  bool qps_took_uars = false;  // One with QPs has not just a UAR for each context.
};

// What is known to be whose.
struct DeviceParts {
  const ProcessSums& processes;
  const Claims& claims;
  const Usage& unnamed;
  const Counts& kernel;
};

// With these, the parts of the processes, the claims and the unnamed add up to the device's figures.
struct DeviceAnalysis {
  DeviceReport report;
  Usage kernel;  // Less `modules`.
  std::map<std::string, Usage> modules;
  Usage unknown;
};

DeviceAnalysis analyze_device(const Snapshot& snapshot, const Device& device, const DeviceParts& parts,
                              const Policy& policy);

// What the contexts on a device, the agent's brief one included, have mapped.
Doorbells doorbells_on(const Device& device, const Snapshot& snapshot);

}  // namespace verbscope
