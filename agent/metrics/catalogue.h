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
   "Always 1. The labels describe the device; function is pf (physical), vf (virtual) or sf (sub-function)."},
  {"device_used", "device resource",
   "How many are in use now, including the kernel's and those made through DEVX. Address handles (ah) are counted only in user space, and need the objects collector."},
  {"device_used_peak", "device resource",
   "The most that were in use in the last five minutes (by default), checked every second while anything changes. Only for context, uar, qp and mr."},
  {"device_limit", "device resource",
   "The most that the device allows; absent if unknown. The real limit on UARs (doorbell pages) of mlx5 and mthca may be a little lower."},
  {"device_limit_info", "device resource basis",
   "Always 1. The basis says where the limit comes from: reported by the device, derived from the size of its BAR, configured, or observed when the device refused."},
  {"device_headroom", "device resource",
   "How many more fit. For context on an adapter with UARs, how many more contexts with one QP each would work: at most that many on mlx5 unless its limit was measured, and on mlx4 with an Ethernet port."},
  {"device_bar_bytes", "device", "Size of the PCI memory window (BAR) that holds the device's UARs (doorbell pages)."},
  {"device_buffer_bytes", "device queue",
   "Host memory that programs' queues take, in whole pages. The queue is qp or cq; SRQs count as qp."},
  {"device_registered_bytes", "device", "Total length of the memory regions (MRs) that programs have registered. Memory in two regions counts twice."},
  {"device_registered_limit_bytes", "device", "The limit on registered bytes, if the config file sets one."},
  {"device_firmware_memory_bytes", "device",
   "Host memory that the driver has given to the adapter's firmware. A PF's figure includes its VFs. Only for mlx5, and needs debugfs."},
  {"device_refusals_total", "device resource",
   "Allocations that the firmware has refused for lack of room since the driver was loaded. Only for mlx5, and needs debugfs."},
  {"device_calibration_age_seconds", "device",
   "How long ago root's `verbscope calibrate` filled the device; 0 while the figures may show that load. Absent after 15 minutes. Needs the kernel_log collector."},
  {"device_failures_total", "device resource",
   "Calls to create or register something that have failed, for any reason, since the agent started, less those that a program got past at once. The resource may also be other. Needs BPF."},
  {"device_fault", "device cause",
   "1 while the adapter's firmware has stopped (the cause is firmware_fault) or the adapter has vanished (device_removed). Absent otherwise."},
  {"device_recent_events", "device port change",
   "What has befallen the device in the last 15 minutes. The change is link_down, firmware_fault, transport_errors or, only if that was a fault, device_removed."},

  {"owner_info", "user OWNER", "Always 1. There is one series for each user that the owner's processes run as, by name or else by uid."},
  {"owner_used", "device resource OWNER", "How many of the resource the owner holds on the device."},
  {"owner_buffer_bytes", "device queue OWNER", "Host memory that the owner's queues on the device take."},
  {"owner_registered_bytes", "device OWNER", "Total length of the memory regions that the owner has registered on the device."},
  {"owner_idle_contexts", "device OWNER", "Contexts that the owner has opened but does not use: they have no QP, CQ or MR, and no sign of DEVX use."},
  {"owner_contexts_per_process", "device OWNER", "The most contexts that any one of the owner's processes has open on the device."},
  {"owner_processes", "OWNER", "How many of the owner's processes use an RDMA device."},
  {"owner_pinned_bytes", "OWNER", "Memory that the owner's processes have pinned, which counts against ulimit -l. It includes GPU memory that is registered through a peer-memory module, once for each MR, but no dma-buf."},
  {"owner_memlock_limit_bytes", "OWNER",
   "The smallest limit on locked memory (ulimit -l) among the owner's processes; absent if none of them is limited."},
  {"owner_wall_ratio", "wall device OWNER",
   "How much of one of its own limits the owner uses, where 1 is all, in the process that is closest to it. The label `wall` names the limit. Only cgroup limits have a device."},
  {"owner_recent_failures", "device resource errno status wall cause OWNER",
   "The owner's failed calls and work requests in the last 15 minutes, kept after the owner has ended. The label `cause` says why, if that is known, and `wall` repeats it if it is a limit. A work request or an event of rdma_cm has a status in place of an errno. With neither, only the device or the kernel told of the failure."},
  {"owner_fatal_connection_failures", "device cause OWNER",
   "Those of the owner's recent failures that were of a connection, and after which the process ended in an error. A job that was cancelled has none."},
  {"owner_failure_holder", "device resource wall holder OWNER",
   "How much of a device's limit its largest holder had when the owner was last refused by it, in the last 15 minutes. The label `holder` names that one."},

  {"port_info", "device port link_layer", "Always 1. The labels describe the port."},
  {"port_address_info", "device port address",
   "Always 1. The port's first 8 addresses, as `why` writes a peer: an IP address, a GID, or on InfiniBand also \"LID 9\". Ethernet's link-local ones are left out."},
  {"port_active", "device port", "1 if the port is active, otherwise 0. Ports are read once a minute, and when their network interface changes."},
  {"port_outage", "device port",
   "1 for a port that is not active although it is in use, was active before, or has a cable. Absent for all other ports, such as idle VFs."},
  {"port_link_downs_total", "device port",
   "How often the port has lost its link since the agent started. Setting its network interface down counts only while programs use the device."},
  {"port_state_id", "device port", "The port's logical state: 1 is down, 2 init, 3 armed and 4 active."},
  {"port_physical_state_id", "device port", "The port's physical state: 2 is polling, 3 disabled and 5 link up."},
  {"port_rate_bytes_per_second", "device port", "The speed of the port's link."},

  {"host_memory_bytes", "", "The node's memory, without that of its GPUs."},
  {"host_memory_available_bytes", "", "How much of the node's memory programs can still get (MemAvailable), without that of its GPUs."},
  {"debug_enabled", "module parameter", "1 for each debug switch of an RDMA kernel module that is on."},
  {"kernel_log_lines_total", "module",
   "Lines that an RDMA module has written to the kernel log since the agent started. In a flood, some may be missed."},

  {"port_data_bytes_total", "device port direction",
   "Data that has passed through the port. The direction is receive or transmit. Needs the counters collector."},
  {"port_events_total", "device port counter",
   "The port's other standard counters, by their names in sysfs. Needs the counters collector."},
  {"port_hardware_events_total", "device port counter",
   "The driver's own counters for a port. A few drivers put gauges here. Needs the counters collector."},
  {"device_hardware_events_total", "device counter",
   "The driver's own counters for a whole device. Needs the counters collector."},
  {"device_qps", "device type state", "The number of QPs of each type and state. Needs the qp_states collector."},

  {"collector_success", "collector", "0 if the collector failed to read something in the last sample, otherwise 1."},
  {"collector_problems", "collector cause",
   "How many things the collector left out of the last sample, by cause. The causes budget, deferred and unavailable are not failures."},
  {"collector_duration_seconds", "collector", "Time that the collector took in the last sample."},
  {"failures_dropped_total", "", "Calls that may have failed unrecorded, because too many failed at once or the kernel skipped a BPF hook. Present only while BPF is attached."},
  {"sample_age_seconds", "", "Time since the agent began its last sample."},
  {"build_info", "version", "Always 1. The label gives the agent's version."},
  {"agent_cpu_seconds_total", "", "CPU time that the process which serves these metrics has used. Only from the serve command."},
  {"agent_resident_memory_bytes", "", "Resident memory of the process which serves these metrics. Only from the serve command."},
  {"agent_open_fds", "", "Open file descriptors of the process which serves these metrics. Only from the serve command."},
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
