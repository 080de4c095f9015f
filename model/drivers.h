// What is known about each driver. The collectors and the analysis read the same table.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/count.h"

namespace verbscope {

// Kernel log lines that begin with `prefix`, often a device's name, come from `module`.
struct LogPrefix {
  std::string_view prefix;
  std::string_view module;
};

// A file of hw_counters that rises when a work request fails, and not for a flush.
struct ErrorCounter {
  std::string_view name;
  std::string_view substitute;  // For a kernel that lacks it.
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

enum class QueueMemory {
  Unknown,
  Pinned,  // The process's own pages, which count against its memlock limit.
  Mapped,  // The kernel's pages, mapped through the verbs node.
  Kernel,  // The kernel's pages, of which the mappings give no true measure. Only the census sizes them.
};

// A CQ takes (its depth as netlink reports it + spare_entries) * entry_bytes + header_bytes.
struct CqLayout {
  uint64_t entry_bytes = 0;
  uint64_t spare_entries = 0;
  uint64_t header_bytes = 0;
  bool may_double_entries = false;  // A program can ask for entries of twice the size, unseen by netlink.
};

// The defaults suit a driver of which nothing is known.
struct DriverProfile {
  std::string_view name;  // As in Identity::driver.

  // --- How to recognise and read its devices.
  std::vector<std::string_view> modules;  // Needed for those that are built in, or do not use ib_core.
  std::vector<LogPrefix> log_prefixes;
  std::string_view software_description;  // How node_desc begins, for a driver that has no hardware.
  std::string_view first_counter;         // In hw_counters, if one must be read before the others.
  std::vector<ErrorCounter> error_counters;
  ObjectTypes object_types;
  // It has QPs of its own type, which some kernels leave out of netlink, and no other object refers to a CQ.
  bool may_hide_qps = false;
  // In switchdev mode its device has a port for every VF and SF that the adapter could have.
  bool may_have_representors = false;

  // --- What its objects cost.
  QueueMemory queues = QueueMemory::Unknown;
  std::optional<CqLayout> cq_layout;
  uint64_t record_bytes_per_queue = 0;  // Of doorbell records, which a context pins beside its queues.
  uint64_t mappings_per_qp = 0;
  uint64_t anonymous_mappings_per_context = 0;
  uint64_t mrs_per_qp = 0;              // Where queues are registered as MRs.
  std::optional<size_t> uar_bar;        // The PCI BAR with its doorbell pages (UARs). Empty if it has none.
  uint64_t least_kernel_uars = 0;       // The kernel holds these with no context open.
  uint64_t cgroup_objects_per_uar = 0;  // What the rdma cgroup charges to `hca_object`.

  // --- Words for people. Each is empty if there is nothing to add.
  std::string_view qp_maximum_advice;
  // Only if all of a device's users share one table of registered pages: what to do when the table is full.
  std::string_view registration_table_advice;
  std::string_view uar_exhaustion_remark;

  // Such a device has no firmware, and no PCI function of its own.
  bool is_software() const { return !software_description.empty(); }
  bool has_devx() const { return object_types.has_devx(); }
};

const std::vector<DriverProfile>& driver_profiles();

// One with the defaults for a driver that is not in the table.
const DriverProfile& profile_of(std::string_view driver);

}  // namespace verbscope
