#include "collectors/discovery/locate.h"

#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "collectors/netlink/network_namespace.h"
#include "model/drivers.h"

namespace verbscope {
namespace {

constexpr const char* kDevices = "/class/infiniband/";
constexpr const char* kUverbs = "/class/infiniband_verbs/";

using Located = Partial<std::vector<DeviceAddress>>;

// A multi-plane ConnectX-8 can have a second device for subnet management (SMI). It is on its parent's PCI
// function, and so would repeat all of that one's figures. In sysfs the only sign of a sub-device
// is that it has no verbs node.
bool is_sub_device(const DeviceAddress& device, const std::vector<Uverbs>& all_uverbs) {
  const auto has_same_parent = [&](const Uverbs& other) {
    return link_name(other.folder + "/device") == device.parent_name;
  };
  return !device.uverbs && !device.parent_name.empty() &&
         link_name(device.parent + "/driver") == "mlx5_core" &&
         std::ranges::any_of(all_uverbs, has_same_parent);
}

// A device in another network namespace is missing from class/infiniband, but keeps its uverbs folder.
std::vector<DeviceAddress> from_sysfs(const DeviceListing& listing, const std::vector<Uverbs>& all_uverbs,
                                      const SamplerOptions& options) {
  std::vector<DeviceAddress> devices;
  for (const auto& entry : listing.devices) {
    if (!options.wants_device(entry.name)) continue;
    const std::string folder = options.paths.sysfs + kDevices + entry.name;
    devices.push_back(
        {.name = entry.name, .inode = entry.inode, .folder = folder, .parent = folder + "/device"});
  }
  for (const Uverbs& uverbs : all_uverbs) {
    if (!options.wants_device(uverbs.device)) continue;
    if (DeviceAddress* device = find_by(devices, &DeviceAddress::name, uverbs.device)) {
      device->uverbs = uverbs;
    } else {
      devices.push_back({.name = uverbs.device, .parent = uverbs.folder + "/device", .uverbs = uverbs});
    }
  }
  for (DeviceAddress& device : devices) {
    device.parent_name = link_name(device.parent);
    std::error_code has_no_parent;
    device.parent_folder = std::filesystem::canonical(device.parent, has_no_parent);
  }
  std::erase_if(devices, [&](const DeviceAddress& device) { return is_sub_device(device, all_uverbs); });
  std::ranges::sort(devices, {}, &DeviceAddress::name);
  return devices;
}

// Netlink tells the driver only as part of a question about the uverbs device. If there is none, that
// question makes the kernel load ib_uverbs (ib_get_client_nl_info in drivers/infiniband/core/device.c).
void ask_for_driver(Netlink& netlink, DeviceAddress& device, std::vector<Error>& errors) {
  if (!device.uverbs || !exists(device.uverbs->folder)) return;
  const auto driver = netlink.driver(device.netlink->index);
  device.netlink_driver = driver.value_or("");
  if (!driver && driver.error().kind != ErrorKind::Absent) errors.push_back(driver.error());
}

// Claims the devices that the namespace shows and no other has shown.
Result<void> match_in(const NetworkNamespace& network_namespace, const NetlinkOpener& open,
                      Located& located) {
  auto& devices = located.value;
  const auto alive = std::ranges::find_if(
      devices, [](const DeviceAddress& device) { return exists(device.proof_of_life()); });
  auto netlink = open_netlink(open, network_namespace, alive == devices.end() ? "" : alive->proof_of_life());
  if (!netlink) return fail(netlink.error());
  const auto listed = netlink->devices();
  if (!listed) return fail(listed.error());
  for (const NetlinkDevice& found : *listed) {
    DeviceAddress* device = find_by(devices, &DeviceAddress::name, found.name);
    if (device == nullptr || device->netlink) continue;
    device->netlink = found;
    device->network_namespace = network_namespace;
    ask_for_driver(*netlink, *device, located.errors);
    const std::string inside = network_namespace.sysfs + kDevices + found.name;
    if (device->folder.empty() && !network_namespace.sysfs.empty() && exists(inside)) device->folder = inside;
  }
  return {};
}

void match_with_netlink(const std::string& procfs, const NetlinkOpener& open, Located& located) {
  const auto unmatched = [](const DeviceAddress& device) { return !device.netlink; };
  const auto blame = [&](const Error& error) {
    for (DeviceAddress& device : located.value) {
      if (unmatched(device)) device.netlink = fail(error);
    }
  };
  if (const auto own = match_in({}, open, located); !own) return blame(own.error());
  if (std::ranges::none_of(located.value, unmatched)) return;

  blame({ErrorKind::Denied, "the device is in a network namespace that cannot be found or entered"});
  for (const auto& other : list_network_namespaces(procfs).value_or(std::vector<NetworkNamespace>())) {
    const auto matched = match_in(other, open, located);
    if (!matched && matched.error().kind == ErrorKind::Denied) return blame(matched.error());
    if (std::ranges::none_of(located.value, unmatched)) return;
  }
}

constexpr size_t kBars = 6;
constexpr const char* kUnknownDriver = "unknown";

bool is_pci_address(std::string_view name) {
  return name.size() >= 12 && std::ranges::count(name, ':') == 2 && name[name.size() - 2] == '.';
}

// For kernels whose netlink does not say. Software devices come first: their parent is another driver's.
std::string guess_driver(const DeviceAddress& device) {
  const std::string description =
      device.folder.empty() ? "" : read_attribute(device.folder + "/node_desc").value_or("");
  for (const DriverProfile& driver : driver_profiles()) {
    if (driver.is_software() &&
        (description + " ").starts_with(std::string(driver.software_description) + " ")) {
      return std::string(driver.name);
    }
  }
  std::string module = link_name(device.parent + "/driver");  // Such as "mlx5_core" or "ib_qib".
  for (const DriverProfile& driver : driver_profiles()) {
    if (module.starts_with(std::string(driver.name) + "_")) return std::string(driver.name);
  }
  if (module.starts_with("ib_")) return module.substr(3);
  return module.empty() ? kUnknownDriver : module;
}

// A virtual machine sees no `physfn` link, so there only the part number tells that a function is a VF.
void identify_mellanox_function(Identity& identity) {
  constexpr uint64_t kMellanox = 0x15b3;
  if (identity.pci_vendor_id != kMellanox || !identity.pci_device_id) return;
  const uint64_t part = *identity.pci_device_id;
  const bool is_mlx4_vf = part == 0x1002 || (part >= 0x1004 && part <= 0x1010 && part != 0x1007);
  const bool is_mlx5_vf = part >= 0x1012 && part <= 0x101e && part % 2 == 0;
  if (is_mlx4_vf || is_mlx5_vf) identity.function = "vf";
  // As hca_type spells it, so that the label stays when the device leaves this network namespace.
  if (identity.model.empty()) identity.model = "MT" + std::to_string(part);
}

// Only hfi1 and qib have the file. Every device is asked, because its driver's name may be a guess.
void read_psm_context_limit(const std::string& folder, Partial<Identity>& reading) {
  const auto limit = read_number(folder + "/nctxts");
  reading.value.hardware_context_limit = if_known(limit);
  if (!limit && limit.error().kind != ErrorKind::Absent) reading.errors.push_back(limit.error());
}

void read_parent(const DeviceAddress& device, Partial<Identity>& reading) {
  Identity& identity = reading.value;
  const std::string& parent = device.parent_name;
  if (contains(parent, ".sf.")) identity.function = "sf";
  if (!is_pci_address(parent)) return;

  identity.pci_address = parent;
  identity.pci_vendor_id = if_known(read_number(device.parent + "/vendor", 16));
  identity.pci_device_id = if_known(read_number(device.parent + "/device", 16));
  identity.physical_function = link_name(device.parent + "/physfn");
  identity.function = identity.physical_function.empty() ? "pf" : "vf";
  identity.virtual_functions = if_known(read_number(device.parent + "/sriov_numvfs"));
  identify_mellanox_function(identity);
  if (identity.model.empty() && identity.pci_vendor_id && identity.pci_device_id)
    identity.model = fmt::format("{:04x}:{:04x}", *identity.pci_vendor_id, *identity.pci_device_id);

  const std::string path = device.parent + "/resource";
  const auto text = read_file(path);
  const auto bars = text ? parse_bar_sizes(*text) : fail(text.error());
  if (bars) {
    identity.bar_bytes = *bars;
  } else {
    reading.errors.push_back(text ? Error{ErrorKind::Malformed, path + ": " + bars.error().message}
                                  : text.error());
  }
}

bool knows_driver(const Identity& identity) {
  return !identity.driver.empty() && identity.driver != kUnknownDriver;
}

size_t count_known_fields(const Identity& identity) {
  const std::array known{knows_driver(identity),
                         !identity.model.empty(),
                         !identity.firmware.empty(),
                         !identity.function.empty(),
                         !identity.bar_bytes.empty(),
                         identity.verbs_abi.has_value(),
                         identity.virtual_functions.has_value(),
                         identity.hardware_context_limit.has_value(),
                         identity.pci_vendor_id.has_value(),
                         identity.pci_device_id.has_value()};
  return static_cast<size_t>(std::ranges::count(known, true));
}

}  // namespace

Reading<DeviceListing> list_devices(const std::string& sysfs) {
  Reading<DeviceListing> reading;
  DeviceListing listing{.devices = list_optional_folder(sysfs + kDevices, reading.errors)};
  if (listing.devices.empty() && reading.errors.empty()) {
    if (const auto root = list_folder(sysfs); !root) reading.errors.push_back(root.error());
  }
  if (!reading.errors.empty()) return reading;
  listing.uverbs = list_optional_folder(sysfs + kUverbs, reading.errors);
  std::erase_if(listing.uverbs, [](const FolderEntry& entry) { return !entry.name.starts_with("uverbs"); });
  reading.value = std::move(listing);
  return reading;
}

Result<Uverbs> read_uverbs(const std::string& sysfs, const FolderEntry& entry) {
  const std::string folder = sysfs + kUverbs + entry.name;
  const auto device = read_attribute(folder + "/ibdev");
  if (!device) return fail(device.error());
  const auto number = read_attribute(folder + "/dev");  // Such as "231:192".
  if (!number) return fail(number.error());
  std::string_view rest = *number;
  const Count major_part = parse_number(take_until(rest, ':'));
  const Count minor_part = parse_number(rest);
  if (device->empty() || !major_part || !minor_part)
    return fail(ErrorKind::Malformed, folder + " gives no device name and number");
  return Uverbs{entry.name, folder, entry.inode, *device,
                makedev(static_cast<unsigned>(*major_part), static_cast<unsigned>(*minor_part))};
}

Located locate_devices(const DeviceListing& listing, const std::vector<Uverbs>& all_uverbs,
                       const SamplerOptions& options, const NetlinkOpener& open) {
  Located located{.value = from_sysfs(listing, all_uverbs, options)};
  if (located.value.empty() || !options.on(Collector::Netlink)) return located;
  match_with_netlink(options.paths.procfs, open, located);
  std::erase_if(located.value,
                [](const DeviceAddress& device) { return device.netlink && device.netlink->is_sub_device; });
  for (const DeviceAddress& device : located.value) {
    if (!device.netlink) located.errors.push_back(device.netlink.error());
  }
  return located;
}

Result<std::vector<uint64_t>> parse_bar_sizes(std::string_view text) {
  std::vector<uint64_t> sizes;
  while (!text.empty() && sizes.size() < kBars) {
    auto line = take_until(text, '\n');
    const Count start = parse_number(take_word(line), 16);
    const Count end = parse_number(take_word(line), 16);
    if (!start || !end || *end < *start)
      return fail(ErrorKind::Malformed, "expected lines of \"start end flags\"");
    sizes.push_back(*end == 0 ? 0 : *end - *start + 1);
  }
  return sizes;
}

Partial<Identity> read_identity(const DeviceAddress& device) {
  Partial<Identity> reading;
  const auto optional_attribute = [&](const char* name) {
    if (device.folder.empty()) return std::string();
    const auto text = read_attribute(device.folder + name);
    if (!text && text.error().kind != ErrorKind::Absent) reading.errors.push_back(text.error());
    return text.value_or("");
  };
  Identity& identity = reading.value;
  identity.driver = device.netlink_driver.empty() ? guess_driver(device) : device.netlink_driver;
  identity.model = optional_attribute("/hca_type");
  identity.firmware = device.netlink ? device.netlink->firmware : optional_attribute("/fw_ver");
  if (device.uverbs) identity.verbs_abi = if_known(read_number(device.uverbs->folder + "/abi_version"));
  if (!device.folder.empty()) read_psm_context_limit(device.folder, reading);
  if (!profile_of(identity.driver).is_software()) read_parent(device, reading);
  return reading;
}

bool is_to_replace(const Identity& known, const Identity& fresh) {
  return (knows_driver(fresh) && fresh.driver != known.driver) ||
         count_known_fields(fresh) >= count_known_fields(known);
}

}  // namespace verbscope
