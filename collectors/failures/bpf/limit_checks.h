// Sees which of the kernel's checks refuses a call.
//
// The hook of a check leaves a note for its thread, and the end of the system call takes it up.
#pragma once

#include <bpf/bpf_tracing.h>
#include <linux/capability.h>

#include "collectors/failures/bpf/cgroups.h"
#include "collectors/failures/bpf/contexts.h"

SHORT_LIVED_MAP(notes, 512, __u32, struct refusal_note);  // By thread.

static __always_inline void leave_note(struct refusal_note* note) {
  const __u32 thread = current_thread();
  note->time_ns = bpf_ktime_get_ns();
  bpf_map_update_elem(&notes, &thread, note, BPF_ANY);
}

// A note may also have been left by a system call that is not hooked, so it must be fresh and fit the error.
static __always_inline void take_note(struct failure_event* event) {
  enum { kFreshNanoseconds = 1000000000 };
  const __u32 thread = current_thread();
  const struct refusal_note* note = bpf_map_lookup_elem(&notes, &thread);
  event->note = (struct refusal_note){};
  if (note == NULL) return;
  const int error = event->key.error;
  const bool is_of_pinning = note->check == CHECK_MEMLOCK && event->key.call != CALL_MMAP;
  const bool fits = is_of_pinning ? error == ENOMEM || error == EPERM : error == EAGAIN;
  if (fits && event->time_ns - note->time_ns < kFreshNanoseconds) event->note = *note;
  bpf_map_delete_elem(&notes, &thread);
}

// ib_umem_get adds the request to pinned_vm, and asks for CAP_IPC_LOCK only if the sum is over the limit, or
// if the limit is 0. The function itself is not hooked, since vendor stacks rename it. After mlockall, mmap
// asks in the same way, and fails with EAGAIN (mlock_future_ok in mm/mmap.c).
SEC("fexit/capable")
int BPF_PROG(on_capable, int capability, bool granted) {
  if (capability != CAP_IPC_LOCK || granted) return 0;
  struct refusal_note note = {.check = CHECK_MEMLOCK, .pinned_pages = pinned_pages(current_task())};
  leave_note(&note);
  return 0;
}

SEC("fexit/rdmacg_try_charge")
int BPF_PROG(on_cgroup_charge, void* charged, struct rdmacg_device* device, int resource) {
  note_change();
  // The result comes after the arguments. The helper, where there is one, also copes with a further argument.
  __u64 result = ctx[3];
  if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_func_ret)) bpf_get_func_ret(ctx, &result);
  if ((int)result != -EAGAIN || resource > 1) return 0;
  struct refusal_note note = {.check = resource == 0 ? CHECK_CGROUP_HANDLES : CHECK_CGROUP_OBJECTS,
                              .cgroup_level = -1};
  find_full_cgroup(&note, current_task(), device);
  leave_note(&note);
  return 0;
}

// With or without a limit, every object of user space is charged to a cgroup for as long as it lives. So
// these two hooks also see the old write() ABI, and all that a process leaves behind when it exits.
SEC("fentry/rdmacg_uncharge")
int BPF_PROG(on_cgroup_uncharge) {
  note_change();
  raise_count(&releases);
  return 0;
}
