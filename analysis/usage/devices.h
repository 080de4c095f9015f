// A device's use, limits and headroom.
#pragma once

#include "analysis/attribution/holders.h"
#include "analysis/policy.h"

namespace verbscope {

struct Remainders {
  Usage kernel;
  Usage unknown;
};

struct DeviceAnalysis {
  DeviceReport report;
  Remainders remainders;  // With these, the holders' parts add up to the device's figures.
};

DeviceAnalysis analyze_device(const Device& device, const Host& host, const std::vector<const Share*>& shares,
                              const Unattributed& unattributed, const Policy& policy);

}  // namespace verbscope
