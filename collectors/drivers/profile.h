// What the collectors must know about a driver. One that has no profile is read in the general way.
#pragma once

#include <string_view>
#include <vector>

#include "collectors/sampling/source.h"

namespace verbscope {

// Kernel log lines that begin with `prefix`, often a device's name, come from `module`.
struct LogPrefix {
  std::string_view prefix;
  std::string_view module;
};

// Where the driver's structures keep each object's buffers, for the census. A path ends in a pointer to a
// struct ib_umem, or in a number of bytes. A kind that has none is counted, but not sized.
struct ObjectTypes {
  using Paths = std::vector<std::string_view>;

  std::string_view module;  // The one whose type information has them.
  Paths qp;
  Paths cq;
  Paths srq;
  Paths mr;
  Paths devx_umem;
  std::string_view devx_id;

  bool has_devx() const { return !devx_id.empty(); }
};

struct DriverProfile {
  std::string_view name;
  std::vector<std::string_view> modules;  // Needed for those that are built in, or do not use ib_core.
  std::vector<LogPrefix> log_prefixes;
  std::string_view software_description;  // How node_desc begins, for a driver that has no hardware.
  std::string_view first_counter;         // In hw_counters, if one must be read before the others.

  // Adds what the PCI ids alone tell, for the functions that are this driver's.
  void (*identify_pci_function)(Identity&) = nullptr;
  // Adds what only this driver's folder in class/infiniband has.
  void (*read_identity)(const std::string& folder, Partial<Identity>&) = nullptr;
  // For figures that only this driver has. It is given all devices, and picks its own.
  std::optional<SourceType> source;

  ObjectTypes object_types;
  // It has QPs of its own type, which some kernels leave out of netlink, and no other object refers to a CQ.
  bool may_hide_qps = false;
  // In switchdev mode its device has a port for every VF and SF that the adapter could have.
  bool may_have_representors = false;

  // Such a device has no firmware, and no PCI function of its own.
  bool is_software() const { return !software_description.empty(); }
};

const std::vector<DriverProfile>& driver_profiles();

// An empty one for a driver that has none.
const DriverProfile& profile_of(std::string_view driver);

DriverProfile mlx4_profile();
DriverProfile mlx5_profile();
DriverProfile psm_profile();

}  // namespace verbscope
