// How much a port has sent and received. On most adapters each read is a firmware command, so only `top`
// reads these, and only while it runs.
#pragma once

#include <optional>
#include <string>

namespace verbscope {

enum class TrafficUnit { Bytes, Packets };

// Totals, or their rise in a second.
struct Traffic {
  TrafficUnit unit = TrafficUnit::Bytes;
  double received = 0;
  double sent = 0;
};

// `folder` is the port's, in sysfs. Empty if its driver has no known counters, or refuses them.
std::optional<Traffic> read_port_traffic(const std::string& folder);

}  // namespace verbscope
