// What has happened to a port or an adapter. It is the node's matter, and is set beside the jobs of that
// time. A new field also goes into device_fields.h.
#pragma once

#include "model/device_signs.h"
#include "model/event.h"

namespace verbscope {

// An owner that has queues or MRs on a device.
struct DeviceUser {
  std::string device;
  Owner owner;
  std::optional<uint32_t> uid;
  bool has_unread_rings = false;    // As in a Process.
  bool device_was_sampled = false;  // Else this is from the sample before.
};

struct DeviceEvent {
  DeviceChange change = DeviceChange::LinkDown;
  std::string device;           // Its PCI address, if it had gone before a sample saw it.
  std::string port;             // Empty for the whole device.
  double since = 0;             // The earliest that it may have begun.
  std::optional<double> until;  // The latest that it may have ended. Empty while it lasts.
  bool end_is_unknown = false;  // Then `until` is when the agent lost sight of it, as by a reboot.
  std::string log_line;

  double last_time = 0;  // Of the last news of it.
  uint64_t count = 1;
  bool is_fault = false;  // For as long as it lasts, the node is unfit for jobs.
  std::vector<DeviceUser> users;
  bool has_more_users = false;

  bool was_switched_off = false;  // These five are as in the signs.
  std::vector<std::string> added_addresses;
  std::vector<std::string> removed_addresses;
  std::vector<std::string> counters;
  bool has_left_bus = false;

  // What tells whether it still lasts.
  std::string boot_id;
  std::string pci_address;
  Count sysfs_inode;
  double log_seconds = 0;  // Of the last notice that it has taken in.
  bool may_pass = false;   // The firmware may take up its work again without a line in the log.

  double kept_seconds = 0;

  bool overlaps(double from, double to) const { return since <= to && until.value_or(from) >= from; }
  bool is_lasting_fault() const { return is_fault && !until; }
  bool is_recent(double now) const {
    return is_lasting_fault() || std::abs(now - last_time) < kRecentSeconds;
  }

  // A port's addresses also change whenever a pod with an interface on it starts or ends.
  bool may_have_harmed_jobs() const {
    return change != DeviceChange::AddressChange && (!users.empty() || has_more_users);
  }
};

}  // namespace verbscope
