// Which of a device's ports are worth a finding.
#pragma once

#include "analysis/advice/findings.h"

namespace verbscope {

std::vector<Finding> port_findings(const DeviceReport& device);

}  // namespace verbscope
