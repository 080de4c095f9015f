// What sysfs says a device is. None of these reads reaches the firmware.
#pragma once

#include "collectors/sampling/device.h"

namespace verbscope {

Partial<Identity> read_identity(const DeviceAddress& device);

// A reading that knows less does not replace one that knew more, or labels would flip with each glitch. But
// one that names another driver does, as the first name may have been a wrong guess.
bool is_to_replace(const Identity& known, const Identity& fresh);

// The size of each BAR in a PCI function's `resource` file, whose lines are "start end flags".
Result<std::vector<uint64_t>> parse_bar_sizes(std::string_view text);

}  // namespace verbscope
