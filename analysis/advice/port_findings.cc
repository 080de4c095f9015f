#include "analysis/advice/port_findings.h"

#include <fmt/core.h>

namespace verbscope {

std::vector<Finding> port_findings(const DeviceReport& device) {
  std::vector<Finding> findings;
  for (const Port& port : device.ports) {
    if (!port.state || port.state == kPortActive || port.physical_state == kPortDisabled) continue;
    findings.push_back(
        {.id = FindingId::PortDown,
         .device = device.name,
         .text = fmt::format("Port {} of {} is not active.", port.number, device.name),
         .fix = {"Check the cable, the switch port and, on InfiniBand, the subnet manager (`ibstat`)."}});
  }
  return findings;
}

}  // namespace verbscope
