#include "collectors/discovery/missing_devices.h"

#include "collectors/procfs/process.h"

namespace verbscope {
namespace {

struct Traces {
  bool has_left_bus = false;
  bool has_survivors = false;
};

Result<Traces> read_traces(const Paths& paths, const std::string& parent, const std::vector<Pid>& users) {
  if (!exists(paths.sysfs + "/devices")) return fail(ErrorKind::Absent, "sysfs is not mounted");
  // A process that has exited keeps its folder until it is reaped, but no open file.
  const auto is_running = [&](Pid pid) {
    return !entries_or_none(process_folder(paths.procfs, pid) + "/fd").empty();
  };
  return Traces{!parent.empty() && !exists(parent), std::ranges::any_of(users, is_running)};
}

}  // namespace

void MissingDevices::note_departure(const TrackedDevice& device, const Identity& identity,
                                    const DeviceListing& listing, double last_seen) {
  const DeviceAddress& address = device.address;
  if (listing.has(address.sysfs_inode()) || (address.uverbs && listing.has(address.uverbs->inode))) return;
  entries_.push_back({{address.name, identity, last_seen, device.was_in_use},
                      address.parent_folder,
                      device.was_in_use ? device.users : std::vector<Pid>()});
}

// The kernel removes a function's device first, and the function itself some seconds later
// (pci_stop_and_remove_bus_device in drivers/pci/remove.c). So each sample looks again.
void MissingDevices::report(Sample& sample) {
  Snapshot& snapshot = sample.snapshot;
  for (Entry& entry : entries_) {
    sample.attempt(
        {.what = "missing device", .instance = std::hash<std::string>()(entry.device.name)},
        [paths = sample.options.paths, parent = entry.parent_folder, users = std::exchange(entry.users, {})] {
          return read_traces(paths, parent, users);
        },
        [&snapshot, &entry](const Reading<Traces>& traces) {
          entry.is_doubtful = !traces.value;
          if (entry.is_doubtful) return;
          entry.device.has_left_bus = traces.value->has_left_bus;
          entry.device.has_survivors |= traces.value->has_survivors;
          snapshot.missing_devices.push_back(entry.device);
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
