// Finds the devices, and where each can be read.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "collectors/base/files.h"
#include "collectors/netlink/network_namespace.h"
#include "collectors/sampling/options.h"

namespace verbscope {

// The names and inodes in sysfs. They change whenever a device is added, removed, renamed or moved.
struct DeviceListing {
  std::vector<FolderEntry> devices;
  std::vector<FolderEntry> verbs_nodes;

  bool operator==(const DeviceListing&) const = default;
};

struct VerbsNode {
  std::string name;
  std::string folder;
  dev_t number = 0;
};

struct DeviceAddress {
  std::string name;
  uint64_t incarnation = 0;  // Survives a rename, but not a reload of the driver.
  std::string folder;        // In class/infiniband. Empty if no sysfs shows it.
  std::string parent;        // The folder of its PCI function or other parent.
  std::string parent_name;   // Such as "0000:3b:00.0".
  std::optional<VerbsNode> node;
  NetworkNamespace space;
  Result<NetlinkDevice> netlink = fail(Cause::Absent, "RDMA netlink does not list the device");
  std::string netlink_driver;
};

// No RDMA in the kernel is an empty listing, not an error.
Result<DeviceListing> list_devices(const std::string& sysfs);

// Leaves out excluded devices before it reads anything of theirs.
std::vector<DeviceAddress> locate_devices(const DeviceListing& listing, const SamplerOptions& options);

}  // namespace verbscope
