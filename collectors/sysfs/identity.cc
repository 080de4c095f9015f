#include "collectors/sysfs/identity.h"

#include <fmt/core.h>
#include <net/if_arp.h>

#include "collectors/base/text.h"

namespace verbscope {
namespace {

constexpr size_t kBars = 6;
constexpr uint64_t kMellanox = 0x15b3;

// A guest sees no `physfn` link, so there only the part number tells.
bool is_mellanox_vf(uint64_t part) {
  const bool mlx4 = part == 0x1002 || (part >= 0x1004 && part <= 0x1010 && part != 0x1007);
  const bool mlx5 = part >= 0x1012 && part <= 0x101e && part % 2 == 0;
  return mlx4 || mlx5;
}

bool is_pci_address(std::string_view name) {
  return name.size() >= 12 && std::ranges::count(name, ':') == 2 && name[name.size() - 2] == '.';
}

// For kernels whose netlink does not say. Software devices come first: their parent is another driver's.
std::string guess_driver(const DeviceAddress& device) {
  if (!device.folder.empty()) {
    const std::string description = read_attribute(device.folder + "/node_desc").value_or("");
    if (description == "rxe") return "rxe";
    if (description.starts_with("Software iWARP")) return "siw";
  }
  std::string module = link_name(device.parent + "/driver");
  if (module.starts_with("mlx4_") || module.starts_with("mlx5_")) return module.substr(0, 4);
  if (module.starts_with("ib_")) return module.substr(3);
  return module.empty() ? "unknown" : module;
}

void read_parent(const DeviceAddress& device, Partial<Identity>& reading) {
  Identity& identity = reading.value;
  const std::string& parent = device.parent_name;
  if (contains(parent, ".sf.")) identity.function = "sf";
  if (!is_pci_address(parent)) return;

  identity.pci_address = parent;
  const Count vendor = if_known(read_number(device.parent + "/vendor", 16));
  const Count part = if_known(read_number(device.parent + "/device", 16));
  const bool is_vf = !link_name(device.parent + "/physfn").empty() ||
                     (vendor == kMellanox && is_mellanox_vf(part.value_or(0)));
  identity.function = is_vf ? "vf" : "pf";
  identity.virtual_functions = if_known(read_number(device.parent + "/sriov_numvfs"));
  if (identity.model.empty() && vendor && part) {
    // The first is how hca_type spells it, so the label stays when the device leaves this namespace.
    identity.model =
        vendor == kMellanox ? fmt::format("MT{}", *part) : fmt::format("{:04x}:{:04x}", *vendor, *part);
  }

  const std::string path = device.parent + "/resource";
  const auto text = read_file(path);
  const auto bars = text ? parse_bar_sizes(*text) : fail(text.error());
  if (bars) {
    identity.bar_bytes = *bars;
  } else {
    reading.errors.push_back(text ? Error{Cause::Malformed, path + ": " + bars.error().message}
                                  : text.error());
  }
}

}  // namespace

Result<std::vector<uint64_t>> parse_bar_sizes(std::string_view text) {
  std::vector<uint64_t> sizes;
  while (!text.empty() && sizes.size() < kBars) {
    auto line = take_until(text, '\n');
    const Count start = parse_number(take_word(line), 16);
    const Count end = parse_number(take_word(line), 16);
    if (!start || !end || *end < *start)
      return fail(Cause::Malformed, "expected lines of \"start end flags\"");
    sizes.push_back(*end == 0 ? 0 : *end - *start + 1);
  }
  return sizes;
}

Partial<Identity> read_identity(const DeviceAddress& device) {
  Partial<Identity> reading;
  const auto optional_attribute = [&](const char* name) {
    if (device.folder.empty()) return std::string();
    const auto text = read_attribute(device.folder + name);
    if (!text && text.error().cause != Cause::Absent) reading.errors.push_back(text.error());
    return text.value_or("");
  };
  Identity& identity = reading.value;
  identity.driver = device.netlink_driver.empty() ? guess_driver(device) : device.netlink_driver;
  identity.model = optional_attribute("/hca_type");
  identity.firmware = device.netlink ? device.netlink->firmware : optional_attribute("/fw_ver");
  identity.hardware_context_limit = parse_number(optional_attribute("/nctxts"));
  if (device.node) identity.verbs_abi = if_known(read_number(device.node->folder + "/abi_version"));
  if (!is_software(identity)) read_parent(device, reading);
  return reading;
}

uint64_t count_ipoib_interfaces(const std::string& parent) {
  const auto interfaces = entries_or_none(parent + "/net");
  return static_cast<uint64_t>(std::ranges::count_if(interfaces, [&](const FolderEntry& interface) {
    return read_number(parent + "/net/" + interface.name + "/type").value_or(0) == ARPHRD_INFINIBAND;
  }));
}

Result<uint64_t> read_hardware_contexts(const DeviceAddress& device, uint64_t limit) {
  return read_number(device.folder + "/nfreectxts").map([limit](uint64_t free) {
    return minus(limit, free);
  });
}

}  // namespace verbscope
