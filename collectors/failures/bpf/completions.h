// Reads a process's completion rings for failed work requests, and tells of each QP's first error.
#pragma once

#include "collectors/failures/bpf/report.h"
#include "collectors/failures/bpf/rings.h"

enum told { TOLD_NOTHING, TOLD_FLUSH, TOLD_ERROR };

struct queue_pair {
  struct connection connection;
  __u16 send_ring;  // Slots. 0 for a ring that cannot be read.
  __u16 receive_ring;
  __u8 was_stopped;  // The job moved it to ERR or RESET, as an orderly end does. That flushes its work.
  __u8 told;
  __u32 flush_seen_at;  // In seconds since the boot. 0 if no flush of its has been seen.
};

// By context and QP number. An entry is believed only for a QP that is here.
GROWING_MAP(queue_pairs, 32768, struct object_key, struct queue_pair);

// By `program` and slot. A process's slots are from 1 up, so that all of its rings can be found.
enum { kMostRings = 4096 };
GROWING_MAP(rings, 8192, struct object_key, struct ring);

// `reader` is the task whose memory it is, or null for the current one.
RING_FUNCTION __u32 read_ring_word(void* reader, __u64 address) {
  __u32 word;
  const long error = reader == NULL
                         ? bpf_probe_read_user(&word, sizeof word, (const void*)address)
                         : bpf_copy_from_user_task(&word, sizeof word, (const void*)address, reader, 0);
  return error == 0 ? word : ~0U;
}

// A QP's flushed receives can be in one ring and the error behind them in another. So a flush is told only
// after all rings have been searched for that error.
enum scan_pass { PASS_SOME_RINGS, PASS_ALL_RINGS, PASS_FLUSHES };

struct scan {
  struct ring_walk walk;
  struct object_key ring_key;
  __u64 task;
  __u32 end_slot;
  __u32 rings_end;
  __u32 pass;
  bool is_walking;
  bool ring_has_flush;  // One that is put off, so that the next walk must find it again.
  bool has_flush;
  bool skips_echoes;
};
MAP(scans, BPF_MAP_TYPE_PERCPU_ARRAY, HOOKS, __u32, struct scan);

static __always_inline struct scan* scan_of(__u32 hook) { return bpf_map_lookup_elem(&scans, &hook); }

// With the slot 0 it is of all rings. Null if there is nothing to read.
static __noinline struct scan* begin_scan(__u32 hook, struct task_struct* task,
                                          const struct rdma_process* process, __u32 slot) {
  struct scan* scan = scan_of(hook);
  if (scan == NULL || !process->has_connected) return NULL;
  scan->ring_key = (struct object_key){process->program, BPF_CORE_READ(task, tgid), slot ?: 1};
  scan->task = (__u64)task;
  scan->rings_end = process->rings_end;
  scan->end_slot = slot == 0 ? process->rings_end : slot + 1;
  scan->pass = slot == 0 ? PASS_ALL_RINGS : PASS_SOME_RINGS;
  scan->is_walking = scan->has_flush = scan->skips_echoes = false;
  return scan;
}

// Returns whether the hook's draft is now to be sent.
static __always_inline bool draft_error(__u32 hook, const struct scan* scan, const struct queue_pair* qp) {
  struct task_struct* task = (void*)scan->task;
  struct failure_event* event = begin_event(hook, task, CALL_WORK_REQUEST);
  if (event == NULL) return false;
  event->key.device = scan->walk.ring.device;
  event->key.status = scan->walk.entry.status;
  event->key.vendor_error = scan->walk.entry.vendor_error;
  event->key.peers = peer_of(&qp->connection);
  if (bpf_map_lookup_elem(&repeats, &event->key) == NULL && !is_within_allowance(task, FAILED_PEER))
    event->key.peers = others_like(&qp->connection);
  event->connection = qp->connection;
  event->had_succeeded = scan->walk.ring.seen.has_succeeded;
  return !count_if_repeat(event);
}

// Flushes are written while the job's own request to stop the QP is still under way, and `was_stopped` is set
// only when that returns. So another thread or a sample must see a flush for a while before it counts.
static __always_inline bool is_flush_settled(__u32 hook, struct queue_pair* qp) {
  const __u32 now = bpf_ktime_get_ns() / 1000000000;
  if (qp->flush_seen_at == 0) qp->flush_seen_at = now;
  return hook == HOOK_EXIT || now - qp->flush_seen_at >= 2;
}
enum { kLongAgo = 1 };

// Returns whether the hook's draft is now to be sent.
__noinline int take_error(__u32 hook) {
  struct scan* scan = scan_of(hook);
  if (scan == NULL) return false;
  const struct ring_entry* entry = &scan->walk.entry;
  const struct object_key key = {scan->walk.ring.context_first_seen_ns, scan->ring_key.pid, entry->qpn};
  struct queue_pair* qp = bpf_map_lookup_elem(&queue_pairs, &key);
  const bool is_flush = entry->status == kStatusFlushed;
  if (qp == NULL || qp->told == TOLD_ERROR || (is_flush && (qp->told == TOLD_FLUSH || qp->was_stopped)))
    return false;
  if (scan->skips_echoes && (is_flush || entry->status == kStatusRetriesExceeded)) return false;
  if (is_flush && !is_flush_settled(hook, qp)) {
    scan->ring_has_flush = true;
    return false;
  }
  if (is_flush && scan->pass != PASS_FLUSHES) {
    scan->has_flush = scan->ring_has_flush = true;
    return false;
  }
  qp->told = is_flush ? TOLD_FLUSH : TOLD_ERROR;
  return draft_error(hook, scan, qp);
}

// Leaves one ring and takes up the next. Returns whether the scan goes on.
__noinline int change_ring(__u32 hook) {
  struct scan* scan = scan_of(hook);
  if (scan == NULL) return false;
  struct ring* ring = bpf_map_lookup_elem(&rings, &scan->ring_key);
  if (!scan->is_walking && ring != NULL && is_readable(ring)) {
    __builtin_memset(&scan->walk, 0, sizeof scan->walk);
    scan->walk.ring = *ring;
    scan->is_walking = true;
    scan->ring_has_flush = false;
    return true;
  }
  // Another thread may have given the slot to a new ring meanwhile.
  if (scan->is_walking && ring != NULL && ring->address == scan->walk.ring.address && !scan->ring_has_flush)
    ring->seen = scan->walk.ring.seen;
  scan->is_walking = false;
  if (++scan->ring_key.handle < scan->end_slot) return true;
  scan->ring_key.handle = 1;
  scan->end_slot = scan->rings_end;
  return scan->has_flush && ++scan->pass <= PASS_FLUSHES;
}

// Returns whether the scan goes on.
static __always_inline bool scan_step(__u32 hook, void* reader) {
  struct scan* scan = scan_of(hook);
  if (scan == NULL) return false;
  if (!scan->is_walking || scan->walk.phase == WALK_DONE) return change_ring(hook) != 0;
  if (walk_step(&scan->walk, reader) && take_error(hook)) send_event(hook, scan->task);
  return true;
}

// A scan that takes more steps is given up, and the agent counts that as a loss. Only rings with tens of
// thousands of errors come near it.
enum { kStepsInARound = 256, kMostRounds = 1024 };

// The kernel verifies each of these once, and not anew for each turn of the loop around it.
__noinline int own_scan_step(__u32 hook) { return scan_step(hook, NULL); }

__noinline int own_scan_round(__u32 hook) {
  for (int step = 0; step < kStepsInARound; ++step) {
    if (!own_scan_step(hook)) return false;
  }
  return true;
}

__noinline int run_own_scan(__u32 hook) {
  for (int round = 0; round < kMostRounds; ++round) {
    if (!own_scan_round(hook)) return 0;
  }
  raise_count(&dropped);
  return 0;
}

static long other_scan_step(__u32 step, struct task_struct** task) { return !scan_step(HOOK_SAMPLE, *task); }

// It may wait for a page of the job's, so only a program that may sleep can call it.
static __always_inline void run_other_scan(struct task_struct* task) {
  enum { kMostSteps = kStepsInARound * kMostRounds };
  if (bpf_loop(kMostSteps, other_scan_step, &task, 0) == kMostSteps) raise_count(&dropped);
}
