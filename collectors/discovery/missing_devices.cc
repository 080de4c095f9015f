#include "collectors/discovery/missing_devices.h"

namespace verbscope {

void MissingDevices::note_departure(const TrackedDevice& device, const Identity& identity,
                                    const DeviceListing& listing, double last_seen) {
  const DeviceAddress& address = device.address;
  if (listing.has(address.sysfs_inode()) || (address.uverbs && listing.has(address.uverbs->inode))) return;
  entries_.push_back({{address.name, identity, last_seen, device.was_in_use}, address.parent_folder});
}

// The kernel removes a function's device first, and the function itself some seconds later
// (pci_stop_and_remove_bus_device in drivers/pci/remove.c). So each sample looks again.
void MissingDevices::report(Sample& sample) {
  Snapshot& snapshot = sample.snapshot;
  for (Entry& entry : entries_) {
    sample.attempt(
        {.what = "missing device", .instance = std::hash<std::string>()(entry.device.name)},
        [sysfs = sample.options.paths.sysfs, parent = entry.parent_folder]() -> Result<bool> {
          if (!exists(sysfs + "/devices")) return fail(ErrorKind::Absent, "sysfs is not mounted");
          return !parent.empty() && !exists(parent);
        },
        [&snapshot, &entry](const Reading<bool>& has_left_bus) {
          entry.is_doubtful = !has_left_bus.value;
          if (has_left_bus.value)
            snapshot.missing_devices.emplace_back(entry.device).has_left_bus = *has_left_bus.value;
        });
  }
  sample.run();
  std::erase_if(entries_, [&](const Entry& entry) {
    const Identity& identity = entry.device.identity;
    const auto is_back = [&](const Device& device) {
      return device.identity.pci_address == identity.pci_address;
    };
    return entry.is_doubtful || !identity.is_physical_function() ||
           std::ranges::any_of(snapshot.devices, is_back);
  });
}

}  // namespace verbscope
