// Follows each process that uses RDMA, its contexts, and how many objects it holds in them.
//
// A process that exits at its first refusal has freed everything before the agent can count. So its
// creations and destructions are counted here, and a failure carries their sum. Where there is no census, the
// agent also reads these counts to tell whose the DEVX queues are.
#pragma once

#include "collectors/failures/bpf/changes.h"
#include "collectors/failures/bpf/requests.h"

// Nothing is ever pushed out of these. The agent removes the entries of processes that have ended.
GROWING_MAP(contexts, 8192, struct descriptor_key, struct watched_context);
MAP(holdings, BPF_MAP_TYPE_HASH, 4096, struct holder_key, struct held_objects);  // The sum of contexts.
GROWING_MAP(processes, 8192, __u32, struct rdma_process);

// An exec replaces the memory that the rings were in, and raises self_exec_id.
static __always_inline __u64 program_of(struct task_struct* task) {
  return start_of(task) + BPF_CORE_READ(task, self_exec_id);
}

static __noinline struct rdma_process* known_process(struct task_struct* task, __u32 pid) {
  struct rdma_process* process = bpf_map_lookup_elem(&processes, &pid);
  return process != NULL && process->program == program_of(task) ? process : NULL;
}

static __always_inline __u64 current_program(void) { return process_start_ns() + execs_of_process(); }

static __noinline struct rdma_process* own_process_if_known(void) {
  struct rdma_process* process = bpf_map_lookup_elem(&processes, &(__u32){current_pid()});
  return process != NULL && process->program == current_program() ? process : NULL;
}

// Null if the map is full.
static __noinline struct rdma_process* own_process(void) {
  const __u32 pid = current_pid();
  const __u64 program = current_program();
  struct rdma_process* process = bpf_map_lookup_elem(&processes, &pid);
  if (process != NULL && process->program == program) return process;
  const struct rdma_process first = {.start_ns = process_start_ns(), .program = program};
  bpf_map_update_elem(&processes, &pid, &first, process == NULL ? BPF_NOEXIST : BPF_ANY);
  return bpf_map_lookup_elem(&processes, &pid);
}

static __always_inline struct held_objects* held_on_device(const struct watched_context* context) {
  const struct holder_key key = {context->process_start_ns, current_pid(), context->device};
  struct held_objects* held = bpf_map_lookup_elem(&holdings, &key);
  if (held != NULL) return held;
  bpf_map_update_elem(&holdings, &key, &(struct held_objects){}, BPF_NOEXIST);
  return bpf_map_lookup_elem(&holdings, &key);
}

static __noinline void forget_context(const struct descriptor_key* key,
                                      const struct watched_context* context) {
  struct held_objects* all = held_on_device(context);
  for (int kind = 0; all != NULL && kind < HELD_KINDS; ++kind)
    __sync_fetch_and_add(&all->counts[kind], -context->held.counts[kind]);
  bpf_map_delete_elem(&contexts, key);
}

// This is on the path of every creation, so a descriptor's file is looked at only the first time.
static __noinline struct watched_context* context_of(const struct request* request) {
  static const struct watched_context kEmpty;
  const struct descriptor_key key = {current_pid(), request->descriptor};
  const __u64 start_ns = process_start_ns();
  const bool is_open = request->call == CALL_GET_CONTEXT;
  struct watched_context* context = bpf_map_lookup_elem(&contexts, &key);
  if (context != NULL && !is_open && context->process_start_ns == start_ns) return context;
  // close() is not hooked. A new context on the same descriptor shows that the old one has gone.
  if (context != NULL) forget_context(&key, context);

  struct file* file = file_of(request->descriptor);
  if (kind_of(file) != UVERBS_FILE) return NULL;
  bpf_map_update_elem(&contexts, &key, &kEmpty, BPF_NOEXIST);
  context = bpf_map_lookup_elem(&contexts, &key);
  if (context == NULL) {
    note_change();  // The map is full, and only changes make the agent sweep it.
    return NULL;
  }
  context->first_seen_ns = bpf_ktime_get_boot_ns();
  context->device = device_of(file);
  context->is_whole = is_open;
  context->process_start_ns = start_ns;
  return context;
}

static __always_inline void count_object(struct watched_context* context, __u64 kind, int change) {
  struct held_objects* all = held_on_device(context);
  barrier_var(kind);
  if (all == NULL || kind >= HELD_KINDS) return;
  __sync_fetch_and_add(&all->counts[kind], change);
  __sync_fetch_and_add(&context->held.counts[kind], change);
}

// It is not static, so that the kernel verifies it once, and not anew for each turn of the loop below.
__noinline int forget_if_closed(__u32 descriptor, int is_unopened) {
  const struct descriptor_key key = {current_pid(), descriptor};
  const struct watched_context* context = bpf_map_lookup_elem(&contexts, &key);
  if (context != NULL && (is_unopened || device_of(file_of(descriptor)) != context->device))
    forget_context(&key, context);
  return 0;
}

// Libraries open each device to query it and close it again, and other files then take those descriptors.
// That happens as a program starts, and so among its first descriptors.
__noinline int forget_closed_contexts(__u32 unopened_descriptor) {
  enum { kFirstDescriptors = 128 };
  forget_if_closed(unopened_descriptor, true);
  for (__u32 descriptor = 0; descriptor < kFirstDescriptors; ++descriptor)
    forget_if_closed(descriptor, false);
  return 0;
}
