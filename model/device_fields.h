// The part of fields.h that lists the fields of what happens to ports and adapters.
#pragma once

#include "model/device_event.h"
#include "model/field_list.h"

namespace verbscope {

void for_each_field(Is<PortChange> auto& it, auto&& visit) {
  visit("change", it.change);
  visit("device", it.device);
  visit("port", it.port, Written::UnlessBlank);
  visit("since", it.since);
  visit("count", it.count);
  visit("was_in_use", it.was_in_use, Written::UnlessBlank);
  visit("was_switched_off", it.was_switched_off, Written::UnlessBlank);
  visit("added_addresses", it.added_addresses);
  visit("removed_addresses", it.removed_addresses);
  visit("counters", it.counters);
}

void for_each_field(Is<MissingDevice> auto& it, auto&& visit) {
  visit("name", it.name);
  visit("identity", it.identity);
  visit("last_seen", it.last_seen);
  visit("was_in_use", it.was_in_use, Written::UnlessBlank);
  visit("has_survivors", it.has_survivors, Written::UnlessBlank);
  visit("has_left_bus", it.has_left_bus, Written::UnlessBlank);
}

void for_each_field(Is<FirmwareNotice> auto& it, auto&& visit) {
  visit("state", it.state);
  visit("function", it.function);
  visit("device", it.device, Written::UnlessBlank);
  visit("time", it.time);
  visit("log_seconds", it.log_seconds);
  visit("log_line", it.log_line);
}

void for_each_field(Is<DeviceUser> auto& it, auto&& visit) {
  visit("device", it.device, Written::UnlessBlank);
  visit("owner", it.owner);
  visit("uid", it.uid);
  visit("has_unread_rings", it.has_unread_rings, Written::UnlessBlank);
  visit("device_was_sampled", it.device_was_sampled, Written::UnlessBlank);
}

void for_each_field(Is<DeviceEvent> auto& it, auto&& visit) {
  visit("change", it.change);
  visit("device", it.device);
  visit("port", it.port, Written::UnlessBlank);
  visit("since", it.since);
  visit("until", it.until);
  visit("end_is_unknown", it.end_is_unknown, Written::UnlessBlank);
  visit("log_line", it.log_line, Written::UnlessBlank);
  visit("last_time", it.last_time);
  visit("count", it.count);
  visit("is_fault", it.is_fault, Written::UnlessBlank);
  visit("users", it.users);
  visit("has_more_users", it.has_more_users, Written::UnlessBlank);
  visit("was_switched_off", it.was_switched_off, Written::UnlessBlank);
  visit("added_addresses", it.added_addresses);
  visit("removed_addresses", it.removed_addresses);
  visit("counters", it.counters);
  visit("has_left_bus", it.has_left_bus, Written::UnlessBlank);
  visit("boot_id", it.boot_id, Written::UnlessBlank);
  visit("pci_address", it.pci_address, Written::UnlessBlank);
  visit("sysfs_inode", it.sysfs_inode);
  visit("log_seconds", it.log_seconds, Written::UnlessBlank);
  visit("may_pass", it.may_pass, Written::UnlessBlank);
  visit("kept_seconds", it.kept_seconds, Written::UnlessBlank);
}

}  // namespace verbscope
