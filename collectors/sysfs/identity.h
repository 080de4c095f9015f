// What sysfs says a device is. None of these reads reaches the firmware.
#pragma once

#include "collectors/discovery/discovery.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

Partial<Identity> read_identity(const DeviceAddress& device);

// Such a device has no firmware, and no PCI function of its own.
inline bool is_software(const Identity& identity) {
  return identity.driver == "rxe" || identity.driver == "siw";
}

// In use now, for the drivers that publish a limit (hfi1, qib).
Result<uint64_t> read_hardware_contexts(const DeviceAddress& device, uint64_t limit);

uint64_t count_ipoib_interfaces(const std::string& parent);

// The size of each BAR in a PCI function's `resource` file, whose lines are "start end flags".
Result<std::vector<uint64_t>> parse_bar_sizes(std::string_view text);

}  // namespace verbscope
