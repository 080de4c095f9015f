// What a sample saw happen to the ports and the adapters. device_event.h has it as it is remembered.
#pragma once

#include <string>
#include <vector>

#include "base/count.h"
#include "model/identity.h"

namespace verbscope {

enum class DeviceChange { LinkDown, AddressChange, Removed, FirmwareFault, TransportErrors };
inline constexpr std::array kDeviceChangeNames{"link_down", "address_change", "device_removed",
                                               "firmware_fault", "transport_errors"};
constexpr std::string_view name_of(DeviceChange change) {
  return kDeviceChangeNames.at(static_cast<size_t>(change));
}

// A difference between two readings of a port.
struct PortChange {
  DeviceChange change = DeviceChange::LinkDown;
  std::string device;
  std::string port;    // Empty for error counters that are the whole device's.
  double since = 0;    // When it was last seen as it had been.
  uint64_t count = 1;  // Of the losses, or the counters' rise.
  bool was_in_use = false;
  bool was_switched_off = false;  // Its interface was set down.
  std::vector<std::string> added_addresses;
  std::vector<std::string> removed_addresses;
  std::vector<std::string> counters;  // The names of those that rose.
};

// A device that an earlier sample had, and that the kernel no longer has under any name or in any namespace.
struct MissingDevice {
  std::string name;
  Identity identity;
  double last_seen = 0;
  bool was_in_use = false;
  bool has_survivors = false;  // One of those programs was still running when it was missed.
  bool has_left_bus = false;   // Its PCI function has gone too, which unloading a driver does not do.
};

enum class FirmwareState {
  Late,     // One command got no answer in time.
  Silent,   // Its heartbeat stands still. The driver logs nothing if that starts again.
  Failed,   // The driver has given it up.
  Started,  // By a recovery, or by loading the driver.
};
inline constexpr std::array kFirmwareStateNames{"late", "silent", "failed", "started"};
constexpr std::string_view name_of(FirmwareState state) {
  return kFirmwareStateNames.at(static_cast<size_t>(state));
}

// A line of the kernel's log on an adapter's firmware.
struct FirmwareNotice {
  FirmwareState state = FirmwareState::Failed;
  std::string function;  // A PCI address, or a subfunction's name.
  std::string device;    // Empty if that function has none.
  double time = 0;
  double log_seconds = 0;  // The log's own stamp, which is the same for every reader.
  std::string log_line;
};

}  // namespace verbscope
