// What has happened to a port or an adapter, in words.
#pragma once

#include "model/report.h"

namespace verbscope {

Severity severity_of(const DeviceEvent& event);

// "Port 1 of mlx5_0 lost its link 3 minutes ago, for at most 12 seconds." `when` may be empty.
std::string what_happened(const DeviceEvent& event, std::string_view when = {});

// " Slurm job 7 was using the device at about that time." Empty if nobody was.
std::string users_text(const DeviceEvent& event);

Fix device_event_fix(const DeviceEvent& event);

}  // namespace verbscope
