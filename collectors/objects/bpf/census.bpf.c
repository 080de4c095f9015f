// Lists a device's contexts, and each context's objects, from the kernel's own lists.
//
// The programs are attached to nothing. The agent runs each by a system call, for a few hundred rows at a
// time, so they cost other processes nothing and keep no CPU from them. They take no lock, write nothing to
// the kernel and pin no module. They know no kernel structure either: the agent gives each field's place.
#include <linux/bpf.h>
//
#include <bpf/bpf_helpers.h>
#include <stdbool.h>

#include "collectors/objects/bpf/census.h"

// The kernel lends its helpers only to programs whose licence is compatible with the GPL.
char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct census census;

// 0 where there is no memory.
static __always_inline __u64 word_at(__u64 address) {
  __u64 word;
  bpf_probe_read_kernel(&word, sizeof word, (const void*)address);
  return word;
}

static __always_inline __s64 offset_of(enum kernel_field_id id) {
  return census.layout.fields[id].offsets[0];
}

// This and the other functions that are not static are verified once, and not anew for each turn of a loop.
__noinline __u64 read_field(__u64 address, __u64 id) {
  if (id >= FIELDS) return 0;
  const struct kernel_field* field = &census.layout.fields[id];
  if (field->bits == 0) return 0;
  for (int hop = 0; hop <= kMostHops && hop <= field->hops; ++hop) {
    if (address == 0) return 0;
    address = word_at(address + field->offsets[hop]);
  }
  return address << (64 - field->first_bit - field->bits) >> (64 - field->bits);
}

static __always_inline int give_up(void) {
  census.cursor.state = WALK_IS_TORN;
  return 0;
}

// Moves on to the next link, and returns the entry that has it at `link_field`. 0 at the end.
//
// A job may destroy objects meanwhile. The kernel then makes the entry's link point to itself, and may soon
// use its memory for something else. So each step is checked backwards too, and the list is given up if it
// does not hold.
static __always_inline __u64 next_entry(enum kernel_field_id link_field) {
  enum { kNext = 0, kPrevious = 8 };  // In a struct list_head.
  struct list_cursor* cursor = &census.cursor;
  const __u64 next = word_at(cursor->at + kNext);
  if (next == cursor->head) {
    cursor->state = WALK_HAS_ENDED;
    return 0;
  }
  if (next == cursor->at || word_at(next + kPrevious) != cursor->at) return give_up();
  cursor->before = cursor->at;
  cursor->at = next;
  return next - offset_of(link_field);
}

// Between two runs, the last entry may even have been freed and put back at the head of the same list.
static __always_inline void start_run(__u64 head) {
  struct list_cursor* cursor = &census.cursor;
  cursor->rows = 0;
  if (cursor->head == 0) {
    cursor->at = cursor->head = head;
  } else if (word_at(cursor->before) != cursor->at) {
    give_up();
  }
}

// --- Contexts.

// The agent has the device's folder in sysfs open. Behind that folder is the kobject within the device.
static __always_inline void find_device(void) {
  const __u64 descriptors = read_field(bpf_get_current_task(), FIELD_TASK_DESCRIPTORS);
  const __u64 folder = word_at(descriptors + sizeof(__u64) * census.sysfs_descriptor);
  const __u64 kobject = read_field(read_field(folder, FIELD_FILE_SYSFS_NODE), FIELD_SYSFS_NODE_KOBJECT);
  census.uverbs = kobject - offset_of(FIELD_UVERBS_KOBJECT);
  census.uverbs_number = read_field(census.uverbs, FIELD_UVERBS_NUMBER);
  census.device = read_field(census.uverbs, FIELD_UVERBS_DEVICE);
  census.own_pid = bpf_get_current_pid_tgid() >> 32;
}

__noinline int list_next_context(void) {
  const __u64 file = next_entry(FIELD_FILE_LINK);
  const __u64 index = census.cursor.rows;
  if (file == 0 || index >= kContextsPerRun) return 0;
  if (read_field(file, FIELD_FILE_UVERBS) != census.uverbs) return give_up();
  const __u64 context = read_field(file, FIELD_FILE_CONTEXT);
  if (context == 0) return 0;  // The node is open, but no more.

  // The context keeps its opener's task_struct, also once that thread or all of its process has ended.
  const __u64 opener = read_field(context, FIELD_CONTEXT_OPENER);
  const bool lives = read_field(opener, FIELD_TASK_LIVE_THREADS) > 0;
  census.contexts[index] =
      (struct context_row){.file = file,
                           .number = read_field(context, FIELD_CONTEXT_NUMBER),
                           .pid = lives ? read_field(opener, FIELD_TASK_PID) : 0,
                           .mappings = lives ? read_field(opener, FIELD_TASK_MAPPINGS) : 0};
  census.cursor.rows = index + 1;
  return 0;
}

SEC("raw_tp")
int list_contexts(void* unused) {
  if (census.cursor.head == 0) find_device();
  start_run(census.uverbs + offset_of(FIELD_UVERBS_FILES));
  for (int step = 0; step < kContextsPerRun && census.cursor.state == WALK_GOES_ON; ++step)
    list_next_context();
  return 0;
}

// --- Objects.

static __always_inline __u64 whole_pages(__u64 bytes) {
  return (bytes + census.page_bytes - 1) & ~(census.page_bytes - 1);
}

// A driver may keep the pointer in a union, so it counts only if it leads to a umem of this device.
__noinline __u64 buffer_bytes(__u64 body, __u64 id) {
  if (id >= FIELDS || census.layout.fields[id].bits == 0) return 0;
  const __u64 buffer = read_field(body, id);
  if (!census.layout.fields[id].is_umem) return whole_pages(buffer);
  if (read_field(buffer, FIELD_UMEM_DEVICE) != census.device) return 0;
  const __u64 offset_in_page = read_field(buffer, FIELD_UMEM_ADDRESS) & (census.page_bytes - 1);
  return whole_pages(offset_in_page + read_field(buffer, FIELD_UMEM_LENGTH));
}

static __always_inline __u64 bytes_of(__u64 body, enum buffer_holder holder) {
  __u64 bytes = 0;
  for (int index = 0; index < kMostBuffers; ++index)
    bytes += buffer_bytes(body, FIELD_BUFFERS + kMostBuffers * holder + index);
  return bytes;
}

// Whether it counts in the process's VmPin, and so against its memlock limit. Memory that is paged on demand
// does not, nor does a dma-buf. A GPU's memory that a peer-memory module lends does, once for each MR: the
// vendor stacks charge it before they find that it is not the host's (their drivers/infiniband/core/umem.c).
static __always_inline bool counts_as_pinned(__u64 mr) {
  const __u64 umem = read_field(mr, FIELD_BUFFERS + kMostBuffers * OF_MR);
  return !read_field(umem, FIELD_UMEM_IS_ON_DEMAND) && !read_field(umem, FIELD_UMEM_IS_DMA_BUF);
}

static __always_inline void describe(struct object_row* row, __u64 body) {
  switch (row->type) {
    case OBJECT_QP:
      row->subtype = read_field(body, FIELD_QP_TYPE);
      row->buffer_bytes = bytes_of(body, OF_QP);
      break;
    case OBJECT_CQ:
      row->buffer_bytes = bytes_of(body, OF_CQ);
      break;
    case OBJECT_SRQ:
      row->buffer_bytes = bytes_of(body, OF_SRQ);
      break;
    case OBJECT_MR:
      row->mr_length = read_field(body, FIELD_MR_LENGTH);
      row->buffer_bytes = bytes_of(body, OF_MR);
      row->is_pinned = row->buffer_bytes > 0 && counts_as_pinned(body);
      break;
    case OBJECT_DEVX:
      row->subtype = read_field(body, FIELD_DEVX_ID) >> 32;
      break;
    case OBJECT_DEVX_UMEM:
      row->buffer_bytes = bytes_of(body, OF_DEVX_UMEM);
      break;
  }
}

__noinline int list_next_object(void) {
  const __u64 object = next_entry(FIELD_OBJECT_LINK);
  const __u64 index = census.cursor.rows;
  if (object == 0 || index >= kObjectsPerRun) return 0;
  if (read_field(object, FIELD_OBJECT_FILE) != census.file) return give_up();
  const __u64 body = read_field(object, FIELD_OBJECT_BODY);
  if (body == 0) return 0;  // It has been destroyed, and is about to leave the list.

  struct object_row* row = &census.objects[index];
  *row = (struct object_row){.type = read_field(object, FIELD_OBJECT_TYPE)};
  describe(row, body);
  census.cursor.rows = index + 1;
  return 0;
}

SEC("raw_tp")
int list_objects(void* unused) {
  start_run(census.file + offset_of(FIELD_FILE_OBJECTS));
  // A file that has been closed since it was listed has no objects left, which is no answer.
  if (read_field(census.file, FIELD_FILE_UVERBS) != census.uverbs) give_up();
  for (int step = 0; step < kObjectsPerRun && census.cursor.state == WALK_GOES_ON; ++step) list_next_object();
  return 0;
}
