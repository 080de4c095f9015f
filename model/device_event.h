// What has happened to a port or an adapter. It is the node's matter, and is set beside the jobs of that
// time.
#pragma once

#include <array>
#include <optional>
#include <string>

namespace verbscope {

enum class DeviceChange { LinkDown, AddressChange, Removed, FirmwareFault, TransportErrors };
inline constexpr std::array kDeviceChangeNames{"link_down", "address_change", "device_removed",
                                               "firmware_fault", "transport_errors"};
constexpr std::string_view name_of(DeviceChange change) {
  return kDeviceChangeNames.at(static_cast<size_t>(change));
}

struct DeviceEvent {
  DeviceChange change = DeviceChange::LinkDown;
  std::string device;
  std::string port;             // Empty for the whole device.
  double since = 0;             // The earliest that it may have begun.
  std::optional<double> until;  // The latest that it may have ended. Empty while it lasts.
  std::string log_line;

  bool overlaps(double from, double to) const { return since <= to && until.value_or(from) >= from; }
};

}  // namespace verbscope
