// What sysfs says a device is. None of these reads reaches the firmware.
#pragma once

#include "collectors/sampling/device.h"

namespace verbscope {

Partial<Identity> read_identity(const DeviceAddress& device);

// To tell which of two readings missed less.
size_t count_known_fields(const Identity& identity);

// The size of each BAR in a PCI function's `resource` file, whose lines are "start end flags".
Result<std::vector<uint64_t>> parse_bar_sizes(std::string_view text);

}  // namespace verbscope
