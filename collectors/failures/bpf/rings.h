// Finds the error completions among the newest entries of a completion ring. An entry stays there after the
// job has polled it, until the ring comes round.
//
// The ring is the job's own memory, and so may hold anything. Every read lies within the size that the ring
// had when it was made, and a walk takes at most twice as many steps as the ring has entries, and 30 more. Of
// an entry, only the words with its status, vendor code and QP number are read.
//
// This is C for the BPF program, and C++ for its tests.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define RING_FUNCTION static inline __attribute__((always_inline))

// The file that includes this one defines it. It gives the four bytes at that address of the job's, as they
// lie in memory, and all ones if they cannot be read.
RING_FUNCTION __u32 read_ring_word(void* reader, __u64 address);

enum ring_format { RING_NONE, RING_MLX5, RING_MLX4, RING_RXE };

// Of enum ibv_wc_status.
enum { kStatusFlushed = 5, kStatusRetriesExceeded = 12, kStatusGeneralError = 21 };

// Of struct rxe_queue_buf in <rdma/rdma_user_rxe.h>, and of struct ib_uverbs_wc.
enum { kRxeProducer = 128, kRxeFirstEntry = 384, kRxeStatus = 8, kRxeVendorError = 16, kRxeQpn = 28 };

// An error that this many good completions have followed is not looked for.
enum { kMostGoodEntries = 64 };
// Nor is one further back than this, so that a walk of a huge ring of flushes ends, and is not begun again.
enum { kMostEntriesBack = 32768 };

// Where the last walk ended. A `mark` is a word of an entry that is likely to differ when it is written
// again.
struct ring_place {
  __u32 end;
  __u32 mark_before;
  __u32 mark_after;
  __u8 is_set;
  __u8 has_succeeded;  // Some walk has seen a good entry.
};

struct ring {
  __u64 address;
  __u64 context_first_seen_ns;
  __u32 device;
  __u32 entries;
  __u32 entry_bytes;
  __u32 format;
  struct ring_place seen;
};

RING_FUNCTION bool is_readable(const struct ring* ring) {
  enum { kMostEntries = 1 << 24 };
  const __u32 least_bytes = ring->format == RING_MLX5 ? 64 : 32;
  return ring->format != RING_NONE && ring->entries - 1 < kMostEntries &&
         (ring->entries & (ring->entries - 1)) == 0 && ring->entry_bytes >= least_bytes &&
         ring->entry_bytes <= 256;
}

enum entry_kind { ENTRY_EMPTY, ENTRY_GOOD, ENTRY_ERROR };

struct ring_entry {
  __u32 kind;
  __u32 mark;
  __u32 owner;  // mlx4 and mlx5 flip this bit with each lap.
  __u32 status;
  __u32 vendor_error;
  __u32 qpn;
};

// mlx4 and mlx5 share their syndromes (MLX5_CQE_SYNDROME_* in <infiniband/mlx5dv.h>).
RING_FUNCTION __u32 status_of_syndrome(__u32 syndrome) {
  if (syndrome == 1 || syndrome == 2 || (syndrome >= 4 && syndrome <= 6)) return syndrome;
  if (syndrome >= 0x10 && syndrome <= 0x16) return syndrome - 0x10 + 7;  // From IBV_WC_BAD_RESP_ERR on.
  return syndrome == 0x22 ? 16 : (__u32)kStatusGeneralError;
}

// Both adapters write big-endian words, and the programs run only on little-endian hosts.
RING_FUNCTION __u32 adapter_word(void* reader, __u64 address) {
  return __builtin_bswap32(read_ring_word(reader, address));
}

// Where entries are padded, the fields are in the second half. So they are counted from an entry's end.
RING_FUNCTION void read_entry(const struct ring* ring, __u32 index, void* reader, struct ring_entry* entry) {
  const __u64 start = ring->address + (__u64)(index & (ring->entries - 1)) * ring->entry_bytes;
  const __u64 end = start + ring->entry_bytes;
  if (ring->format == RING_RXE) {
    entry->qpn = read_ring_word(reader, start + kRxeFirstEntry + kRxeQpn);
    entry->status = read_ring_word(reader, start + kRxeFirstEntry + kRxeStatus);
    entry->mark = entry->status << 24 ^ entry->qpn;
    const bool is_written = entry->qpn - 1 < 0xffffff && entry->status <= 0xff;
    entry->kind = !is_written ? ENTRY_EMPTY : entry->status == 0 ? ENTRY_GOOD : ENTRY_ERROR;
    if (entry->kind == ENTRY_ERROR)
      entry->vendor_error = read_ring_word(reader, start + kRxeFirstEntry + kRxeVendorError) & 0xffff;
    return;
  }
  const bool is_mlx5 = ring->format == RING_MLX5;
  entry->mark = adapter_word(reader, end - 4);
  const __u32 last = entry->mark & 0xff;
  if (is_mlx5) {
    entry->owner = last & 1;
    entry->kind = last >> 4 == 15 ? ENTRY_EMPTY : last >> 4 >= 13 ? ENTRY_ERROR : ENTRY_GOOD;
  } else {
    // A new ring of mlx4's has only its owner bits set, or is filled with 0xcc (mlx4_init_user_cqes).
    entry->owner = last >> 7;
    const bool is_unwritten = entry->mark == 0x80 || entry->mark == 0xcccccccc || entry->mark == ~0U;
    entry->kind = is_unwritten ? ENTRY_EMPTY : (last & 0x1f) == 0x1e ? ENTRY_ERROR : ENTRY_GOOD;
  }
  if (entry->kind != ENTRY_ERROR) return;
  const __u32 syndromes = adapter_word(reader, end - (is_mlx5 ? 12 : 8));
  entry->status = status_of_syndrome(syndromes & 0xff);
  entry->vendor_error = syndromes >> 8 & 0xff;
  entry->qpn = adapter_word(reader, end - (is_mlx5 ? 8 : 32)) & 0xffffff;
}

// A walk is taken one short step at a time, because a BPF program can have no long loop before Linux 5.17.
enum walk_phase {
  WALK_BEGIN,
  WALK_CHECK,    // Whether the entry before the place of the last walk is as it was.
  WALK_HALVE,    // Finds the newest entry. Release builds of UCX write no consumer index.
  WALK_BACK,     // Finds the oldest error that is new.
  WALK_FORWARD,  // Gives the errors in the order in which they happened, so a QP's flushes follow its error.
  WALK_MARK,
  WALK_DONE
};

// Set `ring` and clear the rest. Once it is done, `ring.seen` is where the next walk of that ring may stop.
struct ring_walk {
  struct ring ring;
  struct ring_entry entry;
  __u32 phase;
  __u32 end;  // Past the newest entry. While halving, the least that it can be.
  __u32 most_end;
  __u32 first_owner;
  __u32 back;  // How far the entry in hand is before `end`.
  __u32 oldest_error;
  __u32 good_in_a_row;
  bool is_at_same_end;
  bool stops_at_seen;
};

// The entry that the next step reads.
RING_FUNCTION __u32 next_index(const struct ring_walk* walk) {
  switch (walk->phase) {
    case WALK_BEGIN:
      return walk->ring.seen.end;
    case WALK_CHECK:
      return walk->ring.seen.end - 1;
    case WALK_HALVE:
      return walk->end == 0 ? 0 : (walk->end + walk->most_end) / 2;
    default:
      return walk->end - walk->back;
  }
}

// The entries of the present lap come first, and have the owner bit of the first. With the bits 1 1 1 0 0 0 0
// 0, it reads entries 0, 4, 2 and 3, and the end is 3.
RING_FUNCTION void halve(struct ring_walk* walk, __u32 index) {
  if (index == 0) walk->first_owner = walk->entry.owner;
  if (walk->entry.kind != ENTRY_EMPTY && walk->entry.owner == walk->first_owner) {
    walk->end = index + 1;
  } else {
    walk->most_end = index;
  }
  if (walk->end >= walk->most_end) walk->phase = WALK_BACK;
}

// What the last walk has seen may be of a QP that has gone, and whose number a new QP has now.
RING_FUNCTION void go_back(struct ring_walk* walk) {
  const struct ring* ring = &walk->ring;
  const __u32 unseen = (walk->end - ring->seen.end) & (ring->entries - 1);
  const bool is_past = walk->entry.kind == ENTRY_EMPTY || (walk->stops_at_seen && walk->back > unseen);
  if (!is_past && walk->entry.kind == ENTRY_GOOD) {
    walk->ring.seen.has_succeeded = true;
    ++walk->good_in_a_row;
  } else if (!is_past) {
    walk->oldest_error = walk->back;
    walk->good_in_a_row = 0;
  }
  if (!is_past && walk->good_in_a_row < kMostGoodEntries && walk->back < ring->entries &&
      walk->back < kMostEntriesBack) {
    ++walk->back;
    return;
  }
  walk->back = walk->oldest_error > 0 ? walk->oldest_error : 1;
  walk->phase = WALK_FORWARD;
}

// For the entry at `end`. Past the ring's last entry comes the first, which the next lap gives the other bit.
RING_FUNCTION bool has_come_since(const struct ring_walk* walk) {
  const bool is_like_first = walk->entry.owner == walk->first_owner;
  return walk->entry.kind != ENTRY_EMPTY &&
         (walk->end == 0 || is_like_first != (walk->end == walk->ring.entries));
}

// Returns whether `walk->entry` is now an error that no earlier walk has given.
RING_FUNCTION bool walk_step(struct ring_walk* walk, void* reader) {
  struct ring* ring = &walk->ring;
  const __u32 index = next_index(walk);
  read_entry(ring, index, reader, &walk->entry);
  switch (walk->phase) {
    case WALK_BEGIN:
      if (ring->format == RING_RXE)
        walk->end = read_ring_word(reader, ring->address + kRxeProducer) & (ring->entries - 1);
      walk->is_at_same_end =
          ring->format == RING_RXE ? walk->end == ring->seen.end : walk->entry.mark == ring->seen.mark_after;
      walk->phase = WALK_CHECK;
      return false;
    case WALK_CHECK:
      walk->stops_at_seen = ring->seen.is_set && walk->entry.mark == ring->seen.mark_before;
      walk->most_end = ring->entries;
      walk->back = 1;
      walk->phase = walk->stops_at_seen && walk->is_at_same_end ? WALK_DONE
                    : ring->format == RING_RXE                  ? WALK_BACK
                                                                : WALK_HALVE;
      return false;
    case WALK_HALVE:
      halve(walk, index);
      return false;
    case WALK_BACK:
      go_back(walk);
      return false;
    case WALK_FORWARD:
      ring->seen.mark_before = walk->entry.mark;
      if (--walk->back == 0) walk->phase = WALK_MARK;
      return walk->oldest_error > 0 && walk->entry.kind == ENTRY_ERROR;
    default:
      // An entry that has come since the end was found is new to the next walk, which must not take it as
      // seen.
      ring->seen.mark_after = walk->entry.mark;
      if (has_come_since(walk)) ring->seen.mark_after = ~walk->entry.mark;
      ring->seen.end = walk->end & (ring->entries - 1);
      ring->seen.is_set = true;
      walk->phase = WALK_DONE;
      return false;
  }
}
