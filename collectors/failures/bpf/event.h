// What the BPF program tells the agent. Both the C of the one and the C++ of the other include it.
#pragma once

#include <linux/types.h>

// calls.cc has each one's name.
enum verbs_call {
  CALL_NONE,
  CALL_OPEN_FILE,  // Of /dev/infiniband/uverbsN.
  CALL_GET_CONTEXT,
  CALL_OPEN_EVENT_FILE,
  CALL_CREATE_COMP_CHANNEL,
  CALL_ALLOC_PD,
  CALL_CREATE_CQ,
  CALL_RESIZE_CQ,
  CALL_CREATE_QP,
  CALL_CREATE_SRQ,
  CALL_CREATE_WQ,
  CALL_CREATE_AH,
  CALL_CREATE_FLOW,
  CALL_OPEN_XRCD,
  CALL_ALLOC_MW,
  CALL_REG_MR,
  CALL_REREG_MR,
  CALL_REG_DMABUF_MR,
  CALL_MMAP,
  CALL_ALLOC_UAR,
  CALL_DEVX_UMEM_REG,
  CALL_DEVX_OBJ_CREATE,
  CALL_CM_OPEN_FILE,
  CALL_CM_CREATE_ID,
  CALL_CM_BIND,
  CALL_CM_RESOLVE_ADDR,
  CALL_CM_LISTEN,
  CALL_CM_CONNECT,
  CALL_CM_ACCEPT,
  CALL_CM_RESOLVE_ROUTE,
  CALL_MODIFY_QP,
  CALL_DEVX_MODIFY_QP,
  CALL_LIST_DEVICES,  // And then it opened none.
  CALL_WORK_REQUEST,  // These two are no calls: an error completion,
  CALL_EXIT,          // and the end of a process.
};

// The check in the kernel that said no.
enum kernel_check { CHECK_NONE, CHECK_MEMLOCK, CHECK_CGROUP_HANDLES, CHECK_CGROUP_OBJECTS };

// In the order of the agent's Resource.
enum held_kind { HELD_CONTEXT, HELD_UAR, HELD_PD, HELD_CQ, HELD_QP, HELD_SRQ, HELD_MR, HELD_KINDS };

// The cgroup hierarchies that are read: v2, and those of v1 that tell an owner or a limit.
enum hierarchy { IN_UNIFIED, IN_RDMA, IN_MEMORY, IN_FREEZER, IN_CPUSET, HIERARCHIES };

enum {
  kMostCgroupLevels = 16,
  kCgroupNamesBytes = 2048,
  kCgroupNameBytes = 256,
  kMostRepeatingFailures = 4096,
  kAlarmEventBytes = 8  // The only event that is no failure_event.
};

static const __u32 kOtherPeers = 1U << 31;

// What the agent tells the program before it is loaded.
struct hook_settings {
  __u64 page_bytes;
  __u64 sees_running_rings;
};

// Failures with the same key are repeats. Only the first is sent, and the others are counted.
struct failure_key {
  __u64 start_ns;  // Of the process, since its pid may be used again.
  __u32 pid;
  __u32 device;  // The kernel's device number: major << 20 | minor. For CALL_OPEN_FILE, the N of uverbsN.
  __u16 call;
  __u16 error;
  __u16 devx_opcode;
  __u8 firmware_status;  // Only DEVX hands it to the caller.
  __u8 check;
  __u16 status;  // An enum ibv_wc_status, or an enum rdma_cm_event_type.
  __u16 vendor_error;
  __u32 peers;  // A hash of the one peer, or kOtherPeers and what they have in common. 0 without a peer.
};

// An address of rdma_cm has the form of a GID, as "::ffff:203.0.113.2".
struct address {
  __u32 words[4];
};

// No queue key, sequence number or memory key is ever copied.
struct connection {
  struct address peer;
  __u32 qpn;
  __u32 peer_qpn;
  __u16 peer_lid;
  __u8 port;
  __u8 gid_index;
  __u8 mtu;  // An enum ibv_mtu.
  __u8 has_peer;
  __u8 has_gid;  // Else it has only a LID.
  __u8 has_qpn;
};

struct cm_addresses {
  struct address own;
  struct address peer;
  __u16 service_port;  // The peer's, or else its own.
  __u8 has_peer;
};

struct repeat_count {
  __u64 count;
  __u64 last_ns;  // CLOCK_MONOTONIC, as are the other times of failures and successes.
};

// Calls that can stand in for each other are of one family, as a library that is refused a dma-buf registers
// the buffer itself.
static inline __u16 family_of(__u16 call) {
  if (call == CALL_OPEN_FILE || call == CALL_OPEN_EVENT_FILE) return CALL_GET_CONTEXT;
  if (call == CALL_REREG_MR || call == CALL_REG_DMABUF_MR || call == CALL_DEVX_UMEM_REG) return CALL_REG_MR;
  if (call == CALL_DEVX_MODIFY_QP || call == CALL_CREATE_AH) return CALL_MODIFY_QP;
  return call;
}

struct setback_key {
  __u64 start_ns;
  __u32 pid;
  __u16 family;
  __u16 devx_opcode;
  __u64 peers;  // As in a failure_key.
};

// A process's last failure in one family of calls, and what has succeeded since.
struct setback {
  __u64 bytes;  // The most that was refused since the last retry.
  __u32 thread;
  __u32 device;
  __u64 went_on_ns;  // When it last made anything of that family.
  __u64 retried_ns;  // When it last got no fewer bytes on the same device, or reached all of these peers.
  __u32 unreached;   // How many of these peers it has yet to reach.
  __u32 counted_as;  // The `peers` of the failure_key of this one peer.
  // These two are of the family CALL_EXIT, in which `went_on_ns` is the time of the end.
  __u32 exit_status;  // As wait() gives it.
  __u32 was_told_to_stop;
};

struct refusal_note {
  __u64 time_ns;
  __u64 pinned_pages;  // With those that were asked for.
  __u32 check;
  __s32 cgroup_level;  // Of the cgroup whose limit was met, counted from the root. -1 if it was not found.
  __u32 cgroup_used;
  __u32 cgroup_limit;
};

struct held_objects {
  __s32 counts[HELD_KINDS];
};

struct descriptor_key {
  __u32 pid;
  __u32 descriptor;
};

struct holder_key {
  __u64 start_ns;
  __u32 pid;
  __u32 device;
};

struct object_key {
  __u64 context_first_seen_ns;
  __u32 pid;
  __u32 handle;
};

// The entry of the map `contexts`.
struct watched_context {
  __u64 process_start_ns;
  __u64 first_seen_ns;  // CLOCK_BOOTTIME.
  __u32 device;
  __u8 cqe_bytes;            // On mlx4.
  __u8 is_whole;             // Its open was seen, and no DEVX object has been lost track of since.
  __u8 lacks_sizes;          // Some queue's size could not be told.
  struct held_objects held;  // With DEVX queues.
  struct held_objects devx;
  __s64 queue_bytes[HELD_KINDS];  // On mlx5 only.
};

// The entry of the map `processes`, from when a process loads libibverbs or uses a device until it ends.
struct rdma_process {
  __u64 start_ns;
  __u64 program;            // Differs from one exec to the next, and from any other process's.
  __u64 looked_ns;          // When it listed the devices, if it has opened none and that has not been told.
  __u64 told_to_stop_ns;    // When it was last sent SIGTERM or SIGINT.
  __u32 device;             // The last that it opened.
  __u16 rings_end;          // Past the last slot that a ring has had.
  __u16 free_slot;          // None before it is free.
  __u16 unmapped_rings[8];  // By thread: the slot of the Soft-RoCE ring that it is about to map.
  __u8 has_libibverbs;
  __u8 has_looked;
  __u8 has_opened;
  __u8 has_connected;
  __u8 has_unread_ring;
};

// Of the processes of one cgroup that have ended in the same way since the last sample.
struct like_ends {
  __u64 last_ns;
  __u32 count;
  __u16 exit_status;  // As wait() gives it.
  __u16 was_told_to_stop;
};

struct failure_event {
  struct failure_key key;
  struct refusal_note note;
  struct like_ends ends;
  __u64 time_ns;   // CLOCK_MONOTONIC.
  __u64 releases;  // The map of that name, as the call returned.
  __u64 requested_bytes;
  __u64 pinned_pages;
  __u64 locked_pages;  // By mlock and mlockall, which the kernel counts apart from the pinned ones.
  __u64 memlock_limit;
  __u64 memlock_hard_limit;
  __u64 open_files_limit;
  struct connection connection;
  struct cm_addresses cm;
  __u32 network_namespace;
  __u32 uid;
  __u32 mappings;
  struct held_objects held;
  char comm[16];
  __u8 had_succeeded;
  __u8 has_gpu_open;
  __u8 lacks_device_files;
  __u8 was_oom_killed;
  __u8 context_is_inherited;
  __u8 cgroups_are_cut;

  // For each hierarchy, the names of the cgroup and of its ancestors, each with its NUL, and then an empty
  // name. Of a deep path, only the outer levels are there. The event is sent only as far as these go.
  __u32 cgroup_names_bytes;
  char cgroup_names[kCgroupNamesBytes + kCgroupNameBytes];
};
