// What one sample read. Where a figure had to be inferred, the raw counts behind it stand beside it, so that
// a snapshot from real hardware can prove the inference wrong. A new field also goes into fields.h.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/count.h"
#include "base/find_by.h"
#include "model/collector.h"
#include "model/device_signs.h"
#include "model/failures.h"
#include "model/histogram.h"
#include "model/identity.h"

namespace verbscope {

// How BPF came to know a context's queues.
enum class QueueSource {
  Census,  // It walked the kernel's own objects.
  Calls,   // It saw every call that made or destroyed one, from the open on.
};

inline constexpr std::array kQueueSourceNames{"census", "calls"};
constexpr std::string_view name_of(QueueSource source) {
  return kQueueSourceNames.at(static_cast<size_t>(source));
}

// What netlink cannot tell of a context's queues: those made through DEVX, and the sizes of all.
struct SeenQueues {
  QueueSource source = QueueSource::Census;
  uint32_t devx_qps = 0;  // With DC targets.
  uint32_t devx_cqs = 0;
  uint32_t devx_srqs = 0;
  Count qp_bytes;  // In whole pages, for verbs and DEVX queues together.
  Count cq_bytes;
  Count srq_bytes;
  // Raw, and only in a census: the buffers from which the bytes of the DEVX queues were worked out.
  uint32_t devx_umems = 0;
  uint64_t devx_umem_bytes = 0;
};

// One open of a device, and its objects. Objects for which the kernel names no context, such as CM ids, are
// gathered by their creator into one that has no `number`.
struct Context {
  std::optional<uint32_t> number;  // Rises with each open.
  std::optional<Pid> pid;          // Empty if the creator has exited or cannot be seen.
  ByResource<uint64_t> held;       // Without DEVX queues. Only a census counts UARs and address handles.
  Histogram cq_depths;
  uint64_t mr_bytes = 0;
  // In a census, the MRs that count as pinned, as peer memory on a GPU does, and the pages that they span.
  // Else all that are not marked as on-demand, and the pages that their lengths take.
  uint64_t pinned_mrs = 0;
  uint64_t pinned_mr_pages = 0;
  std::optional<SeenQueues> queues;

  // Raw, as netlink gave them. 0 where it gave none.
  Pid thread = 0;         // The creator, from which `pid` was looked up.
  uint32_t pd_users = 0;  // References to its PDs: one for each QP, MR, SRQ, address handle and so on.
  uint32_t cq_users = 0;  // References to its CQs: two for each ordinary QP.

  bool is_in_census() const { return queues && queues->source == QueueSource::Census; }
};

// The kernel's objects that netlink lists under one module's name.
struct ModuleUse {
  std::string module;
  ByResource<uint64_t> held;  // QPs are among them only if they were dumped.
  uint64_t pd_users = 0;
};

// How the contexts got their share of a resource.
enum class CountMethod {
  Dump,        // Netlink listed each object.
  References,  // From `cq_users` or `pd_users`, and that agrees with the device's total.
  Estimate,  // From `cq_users`, although that does not agree: the device was too busy, or too full, to dump.
  Census,
};

inline constexpr std::array kCountMethodNames{"dump", "references", "estimate", "census"};
static_assert(kCountMethodNames.size() == static_cast<size_t>(CountMethod::Census) + 1);

constexpr std::string_view name_of(CountMethod method) {
  return kCountMethodNames.at(static_cast<size_t>(method));
}

// Who holds what netlink tracks.
struct Inventory {
  std::vector<Context> contexts;
  Counts kernel;                   // Known for exactly those resources whose holders could be listed.
  std::vector<ModuleUse> modules;  // The parts of `kernel`, but for the RDMA core's and the driver's.
  bool mr_lengths_known = false;
  std::optional<CountMethod> qp_method;
  std::optional<CountMethod> mr_method;
  Count kernel_pd_users;  // As in a Context, for the kernel's own PDs and CQs.
  Count kernel_cq_users;
};

// Each way in which a whole device can be counted.
struct Totals {
  Counts tracked;           // By netlink.
  Counts firmware;          // By mlx5's command statistics.
  Count descriptors;        // Distinct open files of the verbs node.
  Count doorbell_pages;     // Distinct write-only pages mapped from it.
  Count hardware_contexts;  // Where the driver publishes them.
};

// The mlx5 queues that one thread created, as debugfs describes them.
struct QueueGroup {
  Pid thread = 0;
  std::optional<Pid> pid;
  uint64_t qps = 0;
  Count qp_bytes;  // In whole pages.
  Histogram cq_depths;
  Count created_ticks;  // When the first of them was made, on the clock of Process::start_ticks.
};

// One opcode's line in mlx5's command statistics.
struct FirmwareCommand {
  std::string name;  // Such as "CREATE_QP".
  uint64_t sent = 0;
  Count refused;            // For any reason.
  Count last_status;        // Of the last refusal.
  uint64_t unanswered = 0;  // Failed without reaching the firmware. Read only for those that destroy.
};

struct Mlx5Firmware {
  Counts listed;                  // QPs and CQs that the driver knows of: DEVX CQs, but no DEVX QPs.
  Counts unlisted_when_idle;      // Live less listed, when the device last had no context.
  uint64_t ipoib_interfaces = 0;  // Counted only while some QP is not listed.
  Counts refusals;                // Those that mean exhaustion.
  // Once it has refused a UAR: those that it has granted, less those that were freed before that refusal.
  Count most_uars;
  uint64_t dcts = 0;
  std::vector<QueueGroup> queues;
  bool queues_complete = false;
  bool queues_have_cqs = false;           // The creator of every CQ is among `queues`.
  Count memory_bytes;                     // Of the host's memory, given to the firmware.
  std::vector<FirmwareCommand> commands;  // Raw: `Totals::firmware`, `refusals` and `dcts` follow from these.
};

// What the agent's own brief context showed.
struct Probe {
  Counts maxima;
  Histogram doorbells;
  bool lacks_write_combining = false;  // It was refused a BlueFlame page. That tells only on mlx5.
};

inline constexpr uint64_t kPortActive = 4;

// A port's network interface: the Ethernet one of RoCE and iWARP, or that of IP over InfiniBand.
struct PortInterface {
  bool is_up = false;        // As `ip link set` left it, whether or not it has a link.
  uint64_t carrier_ups = 0;  // Since the driver made the interface.
  uint64_t carrier_downs = 0;
  bool operator==(const PortInterface&) const = default;
};

// What the agent has seen of a port since it first read it.
struct PortHistory {
  bool was_active = false;
  bool was_lost_in_use = false;  // It stopped being active under a program's queues, and has not come back.
  uint64_t link_downs = 0;
};

struct Port {
  std::string number;
  std::string link_layer;
  Count state;
  Count physical_state;
  Count bytes_per_second;
  std::optional<PortInterface> interface;
  std::optional<PortHistory> history;
  std::vector<Gid> gids;
  Count lid;          // Of an active InfiniBand port.
  Count link_downed;  // The adapter's own count. It is read only where no interface follows the link.
  double read_at = 0;

  bool is_active() const { return state == kPortActive; }
  bool is_switched_off() const { return interface && !interface->is_up; }
  bool is_ethernet() const { return link_layer == "Ethernet"; }
};

// Null if the connection names no port, or none of these.
inline const Port* port_of(const Connection& connection, const std::vector<Port>& ports) {
  return connection.port ? find_by(ports, &Port::number, std::to_string(*connection.port)) : nullptr;
}

struct Counter {
  std::string port;  // Empty for a counter of the whole device.
  bool hardware = false;
  std::string name;
  uint64_t value = 0;
};

struct QpState {
  std::string type;
  std::string state;
  uint64_t qps = 0;
};

struct Device {
  std::string name;
  Count sysfs_inode;  // New with each load of the driver.
  Identity identity;
  Totals now;
  Totals peak;  // Each figure's highest in the peak window.
  Inventory inventory;
  std::optional<Probe> probe;
  std::optional<Mlx5Firmware> firmware;
  std::vector<Port> ports;
  std::vector<Counter> counters;
  std::vector<QpState> qp_states;
  // Since `calibrate` last filled it, if that is recent. 0 if this sample may still show that load.
  std::optional<double> seconds_since_calibration;

  bool is_being_calibrated() const { return seconds_since_calibration == 0.0; }
};

// A process's mappings of one verbs node, less those that it inherited from another holder.
struct UverbsMappings {
  uint64_t count = 0;
  uint64_t bytes = 0;
  Histogram doorbells;  // Write-only pages, by their offset in pages.
};

struct UverbsUse {
  std::string device;
  Count descriptors;  // Less those that it inherited from another holder.
  std::optional<UverbsMappings> mappings;
  uint64_t inherited_descriptors = 0;
  uint64_t psm_descriptors = 0;  // Of the device's own file for PSM, such as /dev/hfi1_0.
};

// An empty limit does not bind.
struct ProcessLimits {
  Count memlock_bytes;
  Count open_files;
};

struct Process {
  Pid pid = 0;
  uint64_t start_ticks = 0;
  std::string comm;
  std::optional<uint32_t> uid;
  std::vector<std::string> cgroups;  // Its path in each hierarchy.
  std::string rdma_cgroup;
  std::string memory_cgroup;
  std::optional<ProcessLimits> limits;
  bool has_ipc_lock = false;  // CAP_IPC_LOCK in the initial user namespace.
  Count pinned_bytes;
  uint64_t pinned_drift_bytes = 0;  // How far that moved while the objects were listed.
  Count anonymous_bytes;
  Count page_table_bytes;
  Count open_files;
  Count mappings;
  // Something is open that may pin memory, or give MRs that pin none: a GPU, perf or io_uring, say.
  bool has_foreign_memory = false;
  std::vector<UverbsUse> uverbs;
  bool has_unread_rings = false;  // It has QPs, and a running agent would not see their work requests fail.
};

struct RdmaQuota {
  std::string device;
  std::optional<Quota> handles;
  std::optional<Quota> objects;
};

// Only limits that are set are listed.
struct Cgroup {
  std::string path;
  std::vector<RdmaQuota> rdma;
  std::optional<Quota> memory;  // Use is without the file cache.
  Count file_cache_bytes;
  bool is_unread = false;  // It may have limits that are not here.
};

struct Container {
  std::string id;  // Empty if it stands for the pod's only container.
  std::string name;
};

struct Pod {
  std::string uid;
  std::string name_space;
  std::string name;
  std::vector<Container> containers;
};

struct User {
  uint32_t uid = 0;
  std::string name;
};

struct DebugSwitch {
  std::string module;
  std::string parameter;

  // Else it is a parameter of the module.
  bool is_dynamic_debug() const { return parameter == "dynamic_debug"; }
};

struct LogRate {
  std::string module;
  uint64_t lines = 0;  // Since the agent started.
  double lines_per_second = 0;
};

struct Host {
  std::string name;
  uint64_t page_bytes = 4096;
  Count max_map_count;
  Count available_memory_bytes;
  Count free_gpu_memory_bytes;  // The part of that which is on GPUs.
  Count memory_bytes;
  Count gpu_memory_bytes;  // The part of that which is on GPUs.
  bool mlx4_en_loaded = false;
  bool mlx4_4k_uar = false;
  std::string boot_id;
  bool hides_processes = false;  // Its /proc shows a user no processes but that user's own.
};

struct Problem {
  Collector collector = Collector::Sysfs;
  std::string subject;  // For people: a device, or a file of /proc/PID. Code goes by the other fields.
  ErrorKind kind = ErrorKind::Io;
  std::string message;
  std::string device;  // Empty if it concerns no single one.
};

struct CollectorRun {
  Collector collector = Collector::Sysfs;
  double seconds = 0;
};

struct Snapshot {
  double taken_at = 0;                    // Unix time.
  std::optional<double> holders_read_at;  // Only in a brief sample: the time of the last full one.
  Host host;
  std::vector<Device> devices;
  bool all_devices_excluded = false;  // There are some, but the patterns leave none.
  std::vector<Process> processes;
  std::vector<Cgroup> cgroups;
  // The path of each cgroup that has none below it, whether or not it uses RDMA. Only a running agent lists
  // them, and only now and then.
  std::vector<std::string> leaf_cgroups;
  std::vector<Pod> pods;
  std::vector<User> users;  // Those of the processes that have a name.
  std::vector<DebugSwitch> debug_switches;
  std::vector<LogRate> log_rates;
  std::vector<CollectorRun> collectors;  // Those that are on.
  std::vector<Problem> problems;
  std::optional<CallWatch> calls;  // Empty unless the hooks are attached.
  std::vector<Refusal> refusals;   // Since the last sample, as are the next two.
  std::vector<PortChange> port_changes;
  std::vector<FirmwareNotice> firmware_notices;  // The oldest first. A first sample has all since the boot.
  std::vector<MissingDevice> missing_devices;
};

}  // namespace verbscope
