// Tells the agent of a failure, with all about its process that may be gone before the agent could look.
#pragma once

#include <asm/resource.h>

#include "collectors/failures/bpf/limit_checks.h"
#include "collectors/failures/bpf/setbacks.h"

// The agent removes those that have gone quiet.
MAP(repeats, BPF_MAP_TYPE_HASH, kMostRepeatingFailures, struct failure_key, struct repeat_count);
MAP(dropped, BPF_MAP_TYPE_ARRAY, 1, __u32, __u64);

// An event is too large for the stack.
MAP(drafts, BPF_MAP_TYPE_PERCPU_ARRAY, HOOKS, __u32, struct failure_event);

static __always_inline struct failure_event* draft_of(__u32 hook) {
  return bpf_map_lookup_elem(&drafts, &hook);
}

static __noinline struct failure_event* begin_event(__u32 hook, struct task_struct* task, __u16 call) {
  struct failure_event* event = draft_of(hook);
  if (event == NULL) return NULL;
  __builtin_memset(event, 0, offsetof(struct failure_event, cgroup_names_bytes));
  event->key.start_ns = start_of(task);
  event->key.pid = BPF_CORE_READ(task, tgid);
  event->key.call = call;
  event->time_ns = bpf_ktime_get_ns();
  return event;
}

static __always_inline bool was_oom_killed(struct task_struct* task) {
  return BPF_CORE_READ(task, signal, oom_mm) != NULL;
}

static __always_inline __u64 open_files_limit(struct task_struct* task) {
  return BPF_CORE_READ(task, signal, rlim[RLIMIT_NOFILE].rlim_cur);
}

// A repeat is only counted, so that a process which fails in a loop cannot fill the ring.
static __noinline bool count_if_repeat(const struct failure_event* event) {
  struct repeat_count* known = bpf_map_lookup_elem(&repeats, &event->key);
  if (known == NULL &&
      bpf_map_update_elem(&repeats, &event->key, &(struct repeat_count){}, BPF_NOEXIST) == -EEXIST)
    known = bpf_map_lookup_elem(&repeats, &event->key);
  if (known == NULL) return false;
  known->last_ns = event->time_ns;
  __sync_fetch_and_add(&known->count, 1);
  return true;
}

// It fills in the hook's draft, and is not static so that the kernel verifies it once.
__noinline int describe_process(__u32 hook, __u64 task_address) {
  struct failure_event* event = draft_of(hook);
  struct task_struct* task = (void*)task_address;
  if (event == NULL) return 0;
  event->uid = BPF_CORE_READ(task, real_cred, uid.val);
  event->network_namespace = BPF_CORE_READ(task, nsproxy, net_ns, ns.inum);
  event->pinned_pages = pinned_pages(task);
  event->mappings = BPF_CORE_READ(task, mm, map_count);
  event->memlock_limit = BPF_CORE_READ(task, signal, rlim[RLIMIT_MEMLOCK].rlim_cur);
  event->memlock_hard_limit = BPF_CORE_READ(task, signal, rlim[RLIMIT_MEMLOCK].rlim_max);
  event->locked_pages = BPF_CORE_READ(task, mm, locked_vm);
  event->was_oom_killed = was_oom_killed(task);
  event->open_files_limit = open_files_limit(task);
  BPF_CORE_READ_INTO(&event->comm, task, group_leader, comm);
  const struct holder_key key = {event->key.start_ns, event->key.pid, event->key.device};
  const struct held_objects* held = bpf_map_lookup_elem(&holdings, &key);
  if (held != NULL) event->held = *held;
  add_cgroup_paths(event, task);
  return 0;
}

// Sends the hook's draft, which must not be a repeat.
static __always_inline void send_event(__u32 hook, __u64 task) {
  describe_process(hook, task);
  struct failure_event* event = draft_of(hook);
  if (event == NULL) return;
  const __u64* released = only_entry(&releases);
  event->releases = released != NULL ? *released : 0;
  const __u64 bytes = offsetof(struct failure_event, cgroup_names) + (__u64)event->cgroup_names_bytes;
  if (bytes <= sizeof *event && bpf_ringbuf_output(&events, event, bytes, 0) == 0) return;
  bpf_map_delete_elem(&repeats, &event->key);
  raise_count(&dropped);
}

static __always_inline void send_unless_repeat(__u32 hook, struct failure_event* event) {
  if (!count_if_repeat(event)) send_event(hook, bpf_get_current_task());
}

// --- Failed calls.

// A fatal signal breaks off the pinning of pages, so a job that is merely cancelled would leave a failure.
static __always_inline bool was_cancelled(struct task_struct* task, int error) {
  enum { kKillBit = 1 << 8, kRestartSystemCall = 512 };
  if (error != EINTR && error != EFAULT && error != kRestartSystemCall) return false;
  return (BPF_CORE_READ(task, pending.signal.sig[0]) & kKillBit) != 0 && !was_oom_killed(task);
}

__noinline int is_gpu(__u32 descriptor) { return kind_of(file_of(descriptor)) == GPU_FILE; }

// A program opens its GPUs as it starts, and so among its first descriptors.
__noinline int has_gpu_open(void) {
  enum { kFirstDescriptors = 256 };
  for (__u32 descriptor = 0; descriptor < kFirstDescriptors; ++descriptor) {
    if (is_gpu(descriptor)) return true;
  }
  return false;
}

static __always_inline void report_failure(__u32 hook, const struct request* request, __u32 device,
                                           int error) {
  struct task_struct* task = current_task();
  if (is_probe(request, error) || was_cancelled(task, error)) return;
  struct failure_event* event = begin_event(hook, task, request->call);
  if (event == NULL) return;
  event->key.device = device;
  event->key.error = error;
  event->key.devx_opcode = request->devx_opcode;
  event->key.firmware_status = request->firmware_status;
  take_note(event);
  event->key.check = event->note.check;
  note_setback(request, device);
  const struct connection* connection = &request->connection;
  if (connection->has_peer)
    event->key.peers = note_unreached(request->call, peer_of(connection), others_like(connection));
  if (count_if_repeat(event)) return;

  event->connection = *connection;
  event->requested_bytes = request->bytes;
  if (hook == HOOK_IOCTL) {
    event->has_gpu_open = request->bytes > 0 && has_gpu_open();
    event->context_is_inherited =
        file_in(BPF_CORE_READ(task, real_parent), request->descriptor) == file_of(request->descriptor);
    forget_closed_contexts(request->call == CALL_GET_CONTEXT ? request->descriptor : ~0U);
  }
  send_event(hook, (__u64)task);
}
