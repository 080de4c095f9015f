// Finds the devices, where each can be read, and what each is.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "collectors/sampling/device.h"
#include "collectors/sampling/options.h"
#include "collectors/sampling/platform.h"
#include "collectors/sampling/schedule.h"

namespace verbscope {

// The names and inodes in sysfs. They change whenever a device is added, removed, renamed or moved.
struct DeviceListing {
  std::vector<FolderEntry> devices;
  std::vector<FolderEntry> uverbs;

  bool has(uint64_t inode) const {
    return find_by(devices, &FolderEntry::inode, inode) != nullptr ||
           find_by(uverbs, &FolderEntry::inode, inode) != nullptr;
  }
  bool operator==(const DeviceListing&) const = default;
};

// No RDMA in the kernel is an empty listing, not an error. A listing with an error lacks its `uverbs`.
Reading<DeviceListing> list_devices(const std::string& sysfs);

Result<Uverbs> read_uverbs(const std::string& sysfs, const FolderEntry& entry);

// The errors are those that another try may mend. Excluded devices are left out before anything else of
// theirs is read.
Partial<std::vector<DeviceAddress>> locate_devices(const DeviceListing& listing,
                                                   const std::vector<Uverbs>& all_uverbs,
                                                   const SamplerOptions& options, const NetlinkOpener& open);

// --- What sysfs says a device is. None of these reads reaches the firmware.

Partial<Identity> read_identity(const DeviceAddress& device);

// A reading that knows less does not replace one that knew more, or labels would flip with each glitch. But
// one that names another driver does, as the first name may have been a wrong guess.
bool is_to_replace(const Identity& known, const Identity& fresh);

// The size of each BAR in a PCI function's `resource` file, whose lines are "start end flags".
Result<std::vector<uint64_t>> parse_bar_sizes(std::string_view text);

}  // namespace verbscope
