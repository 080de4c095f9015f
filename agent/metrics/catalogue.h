// Each metric, declared once. The exposition and the reference page both come from here.
#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>

namespace verbscope {

struct Metric {
  std::string_view name;    // Without the prefix. One that ends in "_total" is a counter.
  std::string_view labels;  // Separated by spaces. OWNER, last, stands for those of the owner.
  std::string_view help;

  constexpr bool is_counter() const { return name.ends_with("_total"); }
  constexpr bool has_owner() const { return labels.ends_with("OWNER"); }

  // OWNER counts as one.
  constexpr size_t label_count() const {
    return labels.empty() ? 0 : 1 + static_cast<size_t>(std::ranges::count(labels, ' '));
  }
};

inline constexpr std::string_view kMetricPrefix = "verbscope_";

// clang-format off
inline constexpr auto kCatalogue = std::to_array<Metric>({
  {"device_info", "device driver model firmware pci_address function",
   "1 for each device. The function is pf, vf or sf."},
  {"device_used", "device resource", "Held now, DEVX queues and the kernel's included. Address handles (ah) are those of user space, and need the census."},
  {"device_used_peak", "device resource",
   "The most held in the peak window (five minutes), looked at every second while anything changes. For context, uar, qp and mr."},
  {"device_limit", "device resource",
   "The most that can be held; absent if unknown. For UARs on mlx5 and mthca it is an upper bound."},
  {"device_limit_info", "device resource basis",
   "1 for each limit. The basis is reported (by the device), derived (from the BAR), configured, or observed (the count at which the device refused)."},
  {"device_headroom", "device resource",
   "Limit less use. For context on an adapter with UARs: how many more contexts with one QP each would work; too few by half on an idle mlx5 without write combining."},
  {"device_bar_bytes", "device", "Size of the PCI BAR that holds the UARs."},
  {"device_buffer_bytes", "device queue",
   "User-space queue memory in whole pages. The queue is qp or cq; SRQs count as qp."},
  {"device_registered_bytes", "device", "Summed length of user-space MRs; an overlap counts once for each."},
  {"device_registered_limit_bytes", "device", "The configured limit on registered bytes."},
  {"device_firmware_memory_bytes", "device",
   "Host memory that the driver has given to the firmware. A PF's includes that for its VFs. For mlx5, with debugfs."},
  {"device_refusals_total", "device resource",
   "Allocations that the firmware refused for lack of room since the driver was loaded. For mlx5, with debugfs."},
  {"device_failures_total", "device resource",
   "Creating calls that failed, for any reason, since the agent started. The resource may also be other. Needs BPF."},

  {"owner_info", "user OWNER", "1 for each user that the owner's processes run as: a name, or else a uid."},
  {"owner_used", "device resource OWNER", "The owner's part of the device's use."},
  {"owner_buffer_bytes", "device queue OWNER", "The owner's part of the device's queue memory."},
  {"owner_registered_bytes", "device OWNER", "The owner's part of the device's registered bytes."},
  {"owner_idle_contexts", "device OWNER", "Contexts with no QP, CQ or MR, and no sign of DEVX use."},
  {"owner_contexts_per_process", "device OWNER", "The most contexts in any one of the owner's processes."},
  {"owner_processes", "OWNER", "The owner's processes that use an RDMA device."},
  {"owner_pinned_bytes", "OWNER", "Memory that those processes have pinned."},
  {"owner_memlock_limit_bytes", "OWNER",
   "The smallest memlock limit that binds one of those processes; absent if none does."},
  {"owner_wall_ratio", "wall device OWNER",
   "How full each of the owner's own walls is, for its tightest process. Only cgroup walls have a device."},
  {"owner_recent_failures", "device resource errno wall OWNER",
   "The owner's failures of the last 15 minutes. It outlives the owner. No wall means that no known limit fits; no errno, that the call was not seen."},

  {"port_info", "device port link_layer", "1 for each port."},
  {"port_active", "device port", "1 if the port is active, else 0. Ports are read once a minute."},
  {"port_state_id", "device port", "The logical state: 1 down, 2 init, 3 armed, 4 active."},
  {"port_physical_state_id", "device port", "The physical state: 2 polling, 3 disabled, 5 link up."},
  {"port_rate_bytes_per_second", "device port", "The link's rate."},

  {"debug_enabled", "module parameter", "1 for an RDMA debug switch that is on."},
  {"kernel_log_lines_total", "module",
   "Kernel log lines of an RDMA module since the agent started. In a flood it is a lower bound."},

  {"port_data_bytes_total", "device port direction",
   "Data through the port. The direction is receive or transmit. Needs the counters collector."},
  {"port_events_total", "device port counter",
   "Every other standard port counter, by its name in sysfs. Needs the counters collector."},
  {"port_hardware_events_total", "device port counter",
   "The driver's own counters for a port. A few drivers put gauges here. Needs the counters collector."},
  {"device_hardware_events_total", "device counter",
   "The driver's own counters for a whole device. Needs the counters collector."},
  {"device_qps", "device type state", "QPs by type and state. Needs the qp_states collector."},

  {"collector_success", "collector", "0 if the collector failed to read something in the last sample, else 1."},
  {"collector_problems", "collector cause",
   "What the collector left out in the last sample, by cause. Budget, deferred and unavailable are no failures."},
  {"collector_duration_seconds", "collector", "Time that the collector took in the last sample."},
  {"failures_dropped_total", "", "Failed calls that were lost because too many came at once. Present only while BPF is attached."},
  {"sample_age_seconds", "", "Time since the last sample began."},
  {"build_info", "version", "1."},
  {"agent_cpu_seconds_total", "", "CPU time of the process that serves. Only from the serve command."},
  {"agent_resident_memory_bytes", "", "Its resident memory. Only from the serve command."},
  {"agent_open_fds", "", "Its open descriptors. Only from the serve command."},
});
// clang-format on

// It does not compile for a name that is not in the catalogue, or for one that has other labels.
template <size_t kLabelCount, bool kHasOwner>
class MetricId {
 public:
  consteval MetricId(const char* name)  // NOLINT(google-explicit-constructor)
      : index_(static_cast<size_t>(std::ranges::find(kCatalogue, std::string_view(name), &Metric::name) -
                                   kCatalogue.begin())) {
    const Metric& metric = kCatalogue.at(index_);
    if (metric.label_count() != kLabelCount || metric.has_owner() != kHasOwner)
      throw std::invalid_argument("the catalogue gives this metric other labels");
  }

  size_t index() const { return index_; }

 private:
  size_t index_;
};

}  // namespace verbscope
