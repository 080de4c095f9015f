// Failures as a sample saw them. event.h has them as they are remembered, with their causes.
//
// A `resource` here is the name of a Resource, or "other". An `error` is an errno's name.
#pragma once

#include <algorithm>
#include <csignal>
#include <string>
#include <tuple>
#include <vector>

#include "base/count.h"
#include "model/connection.h"
#include "model/identity.h"
#include "model/limit_kind.h"
#include "model/owner.h"

namespace verbscope {

// The calls that the analysis tells apart. collectors/failures/calls.cc has all.
inline constexpr std::string_view kOpenDeviceCall = "ibv_open_device";
inline constexpr std::string_view kRegisterCall = "ibv_reg_mr";
inline constexpr std::string_view kAllocUarCall = "alloc_uar";
inline constexpr std::string_view kDevxCreateCall = "mlx5dv_devx_obj_create";
inline constexpr std::string_view kMapCall = "mmap";
inline constexpr std::string_view kRegisterDmabufCall = "ibv_reg_dmabuf_mr";
inline constexpr std::string_view kCreateAhCall = "ibv_create_ah";
inline constexpr std::string_view kListDevicesCall = "ibv_get_device_list";

// The statuses that more than one cause tests for.
inline constexpr std::string_view kRetriesExceeded = "IBV_WC_RETRY_EXC_ERR";
inline constexpr std::string_view kFlushed = "IBV_WC_WR_FLUSH_ERR";
inline constexpr std::string_view kReceiverNotReady = "IBV_WC_RNR_RETRY_EXC_ERR";
inline constexpr std::string_view kRejected = "RDMA_CM_EVENT_REJECTED";
inline constexpr std::string_view kInvalidRequest = "IBV_WC_REM_INV_REQ_ERR";

// IB_CM_REJ_CONSUMER_DEFINED, of the reasons for a rejection.
inline constexpr uint64_t kRejectedByProgram = 28;

// The name of verbscope's own processes, such as those of `calibrate`.
inline constexpr std::string_view kOwnComm = "verbscope";

// "Limits exceeded" and "no resources", of the statuses with which mlx5's firmware answers.
constexpr bool means_exhaustion(uint64_t firmware_status) {
  return firmware_status == 0x8 || firmware_status == 0xf;
}

// Only stored events have the source Cgroup.
enum class EventSource { Call, KernelLog, Firmware, Cgroup, Completion, Exit };

inline constexpr std::array kEventSourceNames{"call",   "kernel_log", "firmware",
                                              "cgroup", "completion", "exit"};
constexpr std::string_view name_of(EventSource source) {
  return kEventSourceNames.at(static_cast<size_t>(source));
}

struct ProcessEnd {
  Pid pid = 0;
  Count exit_code;  // One of these two is set.
  Count signal;
  bool was_told_to_stop = false;  // It had lately been sent SIGTERM or SIGINT, which it may have caught.
  bool was_oom_killed = false;

  bool is_like(const ProcessEnd& other) const {
    return std::tie(exit_code, signal, was_told_to_stop, was_oom_killed) ==
           std::tie(other.exit_code, other.signal, other.was_told_to_stop, other.was_oom_killed);
  }

  // These are the signals with which people and schedulers end a job.
  bool was_cancelled() const {
    return was_told_to_stop ||
           (signal && (*signal == SIGKILL || *signal == SIGTERM || *signal == SIGINT || *signal == SIGHUP));
  }
  bool has_crashed() const {
    constexpr std::array<Count, 7> kOfFaults{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    return !was_told_to_stop && std::ranges::count(kOfFaults, signal) > 0;
  }
  // No launcher ends a rank in these ways.
  bool died_by_itself() const { return was_oom_killed || has_crashed(); }
  bool is_success() const { return !signal && exit_code.value_or(0) == 0; }
  bool is_failure() const { return !was_cancelled() && !is_success(); }
};

// Processes that had opened a device, and ended in the same way at about the same time.
struct LikeEnds {
  ProcessEnd how;  // With the pid of the first.
  double time = 0;
  double last_time = 0;
  uint64_t count = 1;
};

// What a sample read of the surroundings of a failure, where its cause may lie there.
struct Surroundings {
  std::vector<Route> routes;   // From each GID that could reach the peer, as far as that could be asked.
  std::string interface;       // The one that has the address which it gave rdma_cm.
  std::vector<Pid> listeners;  // The processes that listen on that address and port of rdma_cm.
  std::optional<bool> has_peer_memory_module;
};

// A call or a work request that failed. But for `surroundings`, all of it was read in the kernel at that
// time.
struct FailedCall {
  EventSource source = EventSource::Call;
  double time = 0;
  uint64_t count = 1;
  bool is_repeat = false;  // Then only `time` and `count` are new, and the rest is of the first call.
  std::string device;      // Empty for rdma_cm's calls, and for a device that no sample has seen.
  bool device_was_removed = false;  // Since the process started. `device` is the name that it had.
  std::string call;
  std::string resource;
  std::string error;
  Count requested_bytes;
  Count firmware_status;

  // In place of an errno: "IBV_WC_RETRY_EXC_ERR" of a completion, or "RDMA_CM_EVENT_REJECTED" of rdma_cm.
  std::string status;
  Count vendor_error;          // Of a completion. Of a rejection, its reason.
  bool had_succeeded = false;  // A good completion came before it on its ring.
  std::optional<Connection> connection;
  std::string own_address;  // That it gave rdma_cm.
  Count service_port;       // Of rdma_cm: the peer's, or else its own.
  Count network_namespace;  // Its inode, in a call of rdma_cm.
  bool has_gpu_open = false;
  bool lacks_device_files = false;  // Of a process that listed the devices. False also if it is not known.
  Surroundings surroundings;

  Pid pid = 0;
  uint32_t uid = 0;
  std::string comm;
  std::vector<std::string> cgroups;
  bool cgroups_are_cut = false;  // A path was too long to read, and lacks its outer parts.
  std::string memory_cgroup;
  bool was_oom_killed = false;  // During the call.
  Count memlock_hard_limit;     // Empty if there is none.
  Count open_files_limit;
  Count mappings;
  Counts held;  // What it has created and not destroyed on the device, since the agent started.
  bool context_is_inherited = false;  // Then what it holds there outlives it, and counts as its parent's.
  Count releases;                     // How many objects all processes had freed by then, on any device.

  // The limits whose hooks the kernel skipped at about that time, so that `refused_by` may be missing.
  std::vector<LimitKind> unwatched;
  std::optional<LimitKind> refused_by;  // The check that the kernel was seen to fail.
  std::optional<Quota> quota;           // Of that check.
  std::string limiting_cgroup;

  // A port that is taken gives EADDRNOTAVAIL if either side binds to all addresses (cma_check_port in
  // drivers/infiniband/core/cma.c). That is also the errno for an address which the node does not have.
  bool may_have_found_port_taken() const {
    return service_port && (error == "EADDRINUSE" || error == "EADDRNOTAVAIL");
  }
};

// A process went on to make what it had been refused, and has not been refused again.
struct Recovery {
  Pid pid = 0;
  std::string device;  // These five are as in its FailedCall.
  std::string call;
  std::string resource;
  std::string error;
  std::string peer;
  bool is_retry = false;  // It got no less than it had asked for, and on the same device.
  uint64_t failures = 1;  // That it has so got past.
};

// A process connected a QP.
struct NewPeer {
  uint32_t uid = 0;
  std::vector<std::string> cgroups;
  std::string peer;
};

struct NewEnds {
  uint32_t uid = 0;
  std::vector<std::string> cgroups;
  LikeEnds ends;
};

struct CallWatch {
  std::vector<FailedCall> failed;    // Since the last sample.
  std::vector<Recovery> recoveries;  // Of those, or of earlier ones.
  std::vector<ProcessEnd> ends;      // Of the processes whose connections have failed.
  std::vector<NewPeer> new_peers;    // Since the last sample. Of a job with many, only the first.
  std::vector<NewEnds> new_ends;     // Since the last sample.
  bool sees_rdma_cm = false;
  bool sees_running_rings = false;  // Else a ring is read only when a queue or its process ends.
  double since = 0;                 // When the hooks were attached.
  uint64_t dropped = 0;             // Since then. Each skipped hook counts as one.
  uint64_t lost = 0;                // Those of `dropped` that may be a whole failure, and not only its cause.
  Count releases;                   // As in a FailedCall, but once this sample had counted everything.
  bool has_more = false;            // More have failed while this sample was taken.
};

// An allocation that was refused, known from a log line or a counter and not from its call.
struct Refusal {
  EventSource source = EventSource::KernelLog;
  double time = 0;
  uint64_t count = 1;
  std::string device;
  std::string resource;
  std::optional<LimitKind> limit;
  std::string log_line;
  bool caller_is_kernel = false;
  std::optional<Pid> thread;
};

}  // namespace verbscope
