// Tells the agent that something has changed, so that it need not look while nothing does.
#pragma once

#include <bpf/bpf_tracing.h>

#include "collectors/failures/bpf/tasks.h"

// The agent empties it as events come. Each takes about 500 bytes.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 256 << 10);
} events SEC(".maps");

MAP(changes, BPF_MAP_TYPE_ARRAY, 1, __u32, __u64);   // Rises whenever an object of user space comes or goes.
MAP(releases, BPF_MAP_TYPE_ARRAY, 1, __u32, __u64);  // Rises whenever one goes.

// When the alarm rang, on CLOCK_MONOTONIC. The agent sets it by writing 0.
MAP(alarm, BPF_MAP_TYPE_ARRAY, 1, __u32, __u64);

static __always_inline void ring_alarm(void) {
  __u64* rang_ns = only_entry(&alarm);
  if (rang_ns == NULL || *rang_ns != 0) return;
  *rang_ns = bpf_ktime_get_ns();
  bpf_ringbuf_output(&events, rang_ns, kAlarmEventBytes, 0);
}

static __always_inline void note_change(void) {
  raise_count(&changes);
  ring_alarm();
}

// A network interface has gained or lost its carrier, and has counted that.
SEC("fentry/linkwatch_fire_event")
int BPF_PROG(on_carrier) {
  ring_alarm();
  return 0;
}

// One has been set up or down.
SEC("fexit/__dev_change_flags")
int BPF_PROG(on_interface_flags) {
  ring_alarm();
  return 0;
}
