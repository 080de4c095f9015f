#include "collectors/discovery/discovery.h"

#include <fnmatch.h>
#include <sys/sysmacros.h>

#include "collectors/base/text.h"

namespace verbscope {
namespace {

constexpr const char* kDevices = "/class/infiniband/";
constexpr const char* kVerbsNodes = "/class/infiniband_verbs/";

bool is_wanted(const std::string& name, const SamplerOptions& options) {
  const auto matches = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  };
  return (options.include.empty() || std::ranges::any_of(options.include, matches)) &&
         std::ranges::none_of(options.exclude, matches);
}

dev_t read_device_number(const std::string& path) {
  const std::string text = read_attribute(path).value_or("");
  std::string_view minor_part = text;
  const Count major_number = parse_number(take_until(minor_part, ':'));
  return makedev(static_cast<unsigned>(major_number.value_or(0)),
                 static_cast<unsigned>(parse_number(minor_part).value_or(0)));
}

// A device in another network namespace is missing from class/infiniband, but keeps its verbs node.
std::vector<DeviceAddress> from_sysfs(const DeviceListing& listing, const SamplerOptions& options) {
  std::vector<DeviceAddress> devices;
  for (const auto& entry : listing.devices) {
    if (!is_wanted(entry.name, options)) continue;
    DeviceAddress& device = devices.emplace_back();
    device.name = entry.name;
    device.incarnation = entry.inode;
    device.folder = options.paths.sysfs + kDevices + entry.name;
    device.parent = device.folder + "/device";
  }
  for (const auto& entry : listing.verbs_nodes) {
    const std::string folder = options.paths.sysfs + kVerbsNodes + entry.name;
    const std::string name = read_attribute(folder + "/ibdev").value_or("");
    if (name.empty() || !is_wanted(name, options)) continue;
    DeviceAddress* device = find_by(devices, &DeviceAddress::name, name);
    if (device == nullptr) {
      device = &devices.emplace_back();
      device->name = name;
      device->incarnation = entry.inode;
      device->parent = folder + "/device";
    }
    device->node = VerbsNode{entry.name, folder, read_device_number(folder + "/dev")};
  }
  for (DeviceAddress& device : devices) device.parent_name = link_name(device.parent);
  std::ranges::sort(devices, {}, &DeviceAddress::name);
  return devices;
}

// Claims the devices that `space` shows and no other has shown.
Result<void> match_in(const NetworkNamespace& space, std::vector<DeviceAddress>& devices) {
  auto netlink = open_netlink(space);
  if (!netlink) return fail(netlink.error());
  const auto listed = netlink->devices();
  if (!listed) return fail(listed.error());
  for (const NetlinkDevice& found : *listed) {
    DeviceAddress* device = find_by(devices, &DeviceAddress::name, found.name);
    if (device == nullptr || device->netlink) continue;
    device->netlink = found;
    device->netlink_driver = netlink->driver(found.index).value_or("");
    device->space = space;
    const std::string inside = space.sysfs + kDevices + found.name;
    if (device->folder.empty() && !space.sysfs.empty() && exists(inside)) device->folder = inside;
  }
  return {};
}

void match_with_netlink(std::vector<DeviceAddress>& devices, const std::string& procfs) {
  const auto unmatched = [](const DeviceAddress& device) { return !device.netlink; };
  const auto blame = [&](const Error& error) {
    for (DeviceAddress& device : devices) {
      if (unmatched(device)) device.netlink = fail(error);
    }
  };
  if (const auto own = match_in({}, devices); !own) return blame(own.error());
  if (std::ranges::none_of(devices, unmatched)) return;

  blame({Cause::Denied, "the device is in a network namespace that cannot be found or entered"});
  for (const auto& space : list_network_namespaces(procfs).value_or(std::vector<NetworkNamespace>())) {
    const auto matched = match_in(space, devices);
    if (!matched && matched.error().cause == Cause::Denied) return blame(matched.error());
    if (std::ranges::none_of(devices, unmatched)) return;
  }
}

}  // namespace

Result<DeviceListing> list_devices(const std::string& sysfs) {
  auto devices = list_folder(sysfs + kDevices);
  if (!devices && devices.error().cause != Cause::Absent) return fail(devices.error());
  if (!devices) {
    if (const auto root = list_folder(sysfs); !root) return fail(root.error());
  }
  DeviceListing listing{devices.value_or(std::vector<FolderEntry>()), entries_or_none(sysfs + kVerbsNodes)};
  std::erase_if(listing.verbs_nodes,
                [](const FolderEntry& entry) { return !entry.name.starts_with("uverbs"); });
  return listing;
}

std::vector<DeviceAddress> locate_devices(const DeviceListing& listing, const SamplerOptions& options) {
  auto devices = from_sysfs(listing, options);
  // Opening the socket would load the RDMA core on a host that has no use for it.
  if (!devices.empty() && options.on(Collector::Netlink)) match_with_netlink(devices, options.paths.procfs);
  return devices;
}

}  // namespace verbscope
