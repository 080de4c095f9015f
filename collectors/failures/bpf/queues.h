// Follows each queue from the request that makes it to the one that destroys it: its size on mlx5, a CQ's
// ring, and a QP's number and peer.
#pragma once

#include "collectors/failures/bpf/completions.h"
#include "collectors/failures/bpf/mlx5_queues.h"

// By context and handle, since a call that changes or destroys an object gives no more.
GROWING_MAP(queues, 65536, struct object_key, struct queue);

// DEVX commands name objects by their numbers. For a umem this has the address, and for a CQ the ring's slot.
enum { kUmemNumber = 0, kCqNumber = 1 << 24 };
GROWING_MAP(mlx5_numbers, 16384, struct object_key, __u64);

static __always_inline struct object_key key_in(const struct watched_context* context, __u32 number) {
  return (struct object_key){context->first_seen_ns, current_pid(), number};
}

static __noinline void* find_in(void* map, const struct watched_context* context, __u32 number) {
  const struct object_key key = key_in(context, number);
  return bpf_map_lookup_elem(map, &key);
}

static __noinline void remove_from(void* map, const struct watched_context* context, __u32 number) {
  const struct object_key key = key_in(context, number);
  bpf_map_delete_elem(map, &key);
}

static __noinline long add_to(void* map, const struct watched_context* context, __u32 number,
                              const void* value) {
  const struct object_key key = key_in(context, number);
  return bpf_map_update_elem(map, &key, value, BPF_ANY);
}

// Every method that makes, changes or destroys one of these has the handle as its first attribute.
static __always_inline __u32 handle_of(const struct request* request) {
  const bool is_devx = request->kind == HELD_KINDS || request->is_umem;
  return attribute_data(is_devx ? MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE : UVERBS_ATTR_CREATE_QP_HANDLE);
}

static __always_inline void note_unread_ring(void) {
  struct rdma_process* process = own_process();
  if (process != NULL) process->has_unread_ring = true;
}

// --- CQs.

// Only the answer to the open tells how large mlx4's entries are: cqe_size of mlx4_ib_alloc_ucontext_resp.
// With the older form of that answer they have 32 bytes, and libmlx4 has cleared the rest.
static __always_inline void note_open(struct watched_context* context, const struct request* request) {
  struct rdma_process* process = own_process();
  if (process != NULL) {
    process->has_opened = true;
    process->device = context->device;
  }
  // A program may list the devices once, for the ranks that it forks.
  struct task_struct* task = current_task();
  struct task_struct* parent = BPF_CORE_READ(task, real_parent);
  struct rdma_process* launcher = known_process(parent, BPF_CORE_READ(parent, tgid));
  if (launcher != NULL) launcher->looked_ns = 0;
  if (request->driver != kDriverMlx4) return;
  context->cqe_bytes = user_u32(attribute_data(UVERBS_ATTR_UHW_OUT) + 12) == 64 ? 64 : 32;
}

// The structures are those of <rdma/mlx5-abi.h>, <rdma/mlx4-abi.h> and <rdma/rdma_user_rxe.h>.
static __always_inline void read_verbs_ring(struct ring* ring, const struct watched_context* context,
                                            __u32 driver) {
  enum { kMlx5EntryBytes = 16, kMlx5IsCompressed = 20 };
  if (driver == kDriverRxe) {
    ring->address =
        user_u64(attribute_data(UVERBS_ATTR_UHW_OUT));  // For now, the offset that is to be mapped.
    return;
  }
  const __u64 request = attribute_data(UVERBS_ATTR_UHW_IN);
  ring->address = user_u64(request);
  ring->entries = user_u32(attribute_data(UVERBS_ATTR_CREATE_CQ_RESP_CQE)) + 1;
  ring->entry_bytes = driver == kDriverMlx5 ? user_u32(request + kMlx5EntryBytes) : context->cqe_bytes;
  if (driver == kDriverMlx4) ring->format = RING_MLX4;
  if (driver == kDriverMlx5 && (__u8)user_u32(request + kMlx5IsCompressed) == 0) ring->format = RING_MLX5;
}

static __always_inline void read_devx_ring(struct ring* ring, const struct watched_context* context) {
  const __u64 command = attribute_data(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN);
  const __u64* umem = find_in(&mlx5_numbers, context, kUmemNumber | command_field(command, 712, 24));
  // cc and cqe_comp_en: all completions go to one entry, or they are compressed.
  if (umem == NULL || command_field(command, 139, 1) != 0 || command_field(command, 145, 1) != 0) return;
  ring->format = RING_MLX5;
  ring->address = *umem + command_field(command, 672, 32);             // cq_umem_offset
  ring->entries = 1U << command_field(command, 227, 5);                // log_cq_size
  ring->entry_bytes = command_field(command, 136, 3) == 0 ? 64 : 128;  // cqe_sz
}

// Threads can make CQs side by side, so a slot is taken by making its entry. Returns 0 if none was free.
static __always_inline __u16 add_ring(struct rdma_process* process, const struct ring* ring) {
  enum { kTries = 8 };
  struct object_key key = {process->program, current_pid(), process->free_slot ?: 1};
  for (int try = 0; try < 2 * kTries; ++try, ++key.handle) {
    if (try == kTries && key.handle < process->rings_end) key.handle = process->rings_end;
    if (key.handle > kMostRings) return 0;
    if (bpf_map_update_elem(&rings, &key, ring, BPF_NOEXIST) != 0) continue;
    process->free_slot = key.handle + 1;
    if (process->rings_end <= key.handle) process->rings_end = key.handle + 1;
    return key.handle;
  }
  return 0;
}

static __always_inline __u16* unmapped_ring_of(struct rdma_process* process) {
  return &process->unmapped_rings[current_thread() % 8];
}

// A GPU that drives the adapter itself keeps its rings in its own memory.
static __always_inline bool is_in_host_memory(const struct ring* ring) {
  __u32 word;
  return is_readable(ring) &&
         bpf_probe_read_user(&word, sizeof word, (const void*)(ring->address + ring->entry_bytes - 4)) == 0;
}

static __noinline void add_cq(struct queue* queue, const struct watched_context* context,
                              const struct request* request) {
  struct ring ring = {.context_first_seen_ns = context->first_seen_ns, .device = context->device};
  if (request->kind == HELD_KINDS) {
    read_devx_ring(&ring, context);
    queue->number = command_field(attribute_data(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT), 72, 24);
  } else {
    read_verbs_ring(&ring, context, request->driver);
    if (is_mlx5(request)) queue->number = user_u32(attribute_data(UVERBS_ATTR_UHW_OUT)) & 0xffffff;
  }
  struct rdma_process* process = own_process();
  if (process == NULL || (request->driver != kDriverRxe && !is_in_host_memory(&ring))) return;
  const __u64 slot = queue->ring = add_ring(process, &ring);
  if (request->driver == kDriverRxe) *unmapped_ring_of(process) = slot;
  if (is_mlx5(request)) add_to(&mlx5_numbers, context, kCqNumber | queue->number, &slot);
}

// Soft-RoCE's ring is the kernel's memory, which the library maps next. It begins with its own size.
static __always_inline void note_mapping(struct file* file, __u64 offset, __u64 address, __u64 bytes) {
  struct rdma_process* process = own_process_if_known();
  if (process == NULL) return;
  const struct object_key key = {process->program, current_pid(), *unmapped_ring_of(process)};
  struct ring* ring = key.handle != 0 ? bpf_map_lookup_elem(&rings, &key) : NULL;
  if (ring == NULL || ring->format != RING_NONE || ring->address != offset || ring->device != device_of(file))
    return;
  *unmapped_ring_of(process) = 0;
  ring->address = address;
  ring->entry_bytes = 1U << (user_u32(address) & 15);
  ring->entries = user_u32(address + 4) + 1;
  if (kRxeFirstEntry + (__u64)ring->entries * ring->entry_bytes <= bytes) ring->format = RING_RXE;
}

static __always_inline void scan_own_ring(const struct rdma_process* process, __u32 slot) {
  if (slot != 0 && begin_scan(HOOK_IOCTL, current_task(), process, slot) != NULL) run_own_scan(HOOK_IOCTL);
}

static __noinline void remove_ring(__u32 slot) {
  struct rdma_process* process = own_process_if_known();
  if (process == NULL || slot == 0) return;
  bpf_map_delete_elem(&rings, &(struct object_key){process->program, current_pid(), slot});
  if (slot < process->free_slot) process->free_slot = slot;
}

// A new ring takes the place of the old one, whose memory is then freed.
static __always_inline void note_resize(struct watched_context* context) {
  const __u64 command = attribute_data(UVERBS_ATTR_CORE_IN);
  struct queue* cq =
      find_in(&queues, context, user_u32(command + offsetof(struct ib_uverbs_resize_cq, cq_handle)));
  context->lacks_sizes = true;
  note_unread_ring();
  if (cq == NULL) return;
  remove_ring(cq->ring);
  cq->ring = 0;
}

// --- QPs.

// Only a QP that is connected can fail, so all else waits until then.
static __always_inline void add_qp(struct queue* queue, const struct request* request) {
  if (request->kind != HELD_KINDS) {
    queue->number = user_u32(attribute_data(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM));
    queue->send_cq = attribute_data(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE);
    queue->receive_cq = attribute_data(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE);
    return;
  }
  const __u64 command = attribute_data(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN);
  queue->is_devx = true;
  queue->number = command_field(attribute_data(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT), 72, 24);
  queue->send_cq = command_field(command, 1192, 24);     // cqn_snd
  queue->receive_cq = command_field(command, 1448, 24);  // cqn_rcv
}

static __noinline __u16 ring_of_cq(const struct watched_context* context, __u32 cq, bool is_devx) {
  if (is_devx) {
    const __u64* slot = find_in(&mlx5_numbers, context, kCqNumber | cq);
    return slot != NULL ? *slot : 0;
  }
  const struct queue* queue = find_in(&queues, context, cq);
  return queue != NULL ? queue->ring : 0;
}

static __noinline void connect_qp(struct queue* queue, const struct watched_context* context,
                                  const struct connection* connection) {
  struct queue_pair qp = {.connection = *connection,
                          .send_ring = ring_of_cq(context, queue->send_cq, queue->is_devx)};
  qp.receive_ring = queue->receive_cq == queue->send_cq
                        ? qp.send_ring
                        : ring_of_cq(context, queue->receive_cq, queue->is_devx);
  queue->is_connected = add_to(&queue_pairs, context, queue->number, &qp) == 0;
  struct rdma_process* process = own_process();
  if (process == NULL) return;
  process->has_connected = true;
  if (!queue->is_connected || qp.send_ring == 0) process->has_unread_ring = true;
}

// --- Any queue.

static __always_inline void count_queue(struct watched_context* context, const struct request* request,
                                        const struct queue* queue) {
  __u64 kind = queue->kind;
  barrier_var(kind);
  if (is_mlx5(request) && !queue->is_sized) context->lacks_sizes = true;
  if (kind >= HELD_KINDS) return;
  const __s64 bytes = (__s64)((queue->bytes + settings.page_bytes - 1) & ~(settings.page_bytes - 1));
  __sync_fetch_and_add(&context->queue_bytes[kind], request->change * bytes);
  if (request->kind == HELD_KINDS) __sync_fetch_and_add(&context->devx.counts[kind], request->change);
  count_object(context, kind, request->change);
}

static __always_inline void add_queue(struct watched_context* context, const struct request* request) {
  struct queue queue = {.kind = request->kind};
  if (is_mlx5(request)) queue = request->kind == HELD_KINDS ? devx_queue_of() : verbs_queue_of(request->kind);
  if (queue.kind == HELD_CQ) add_cq(&queue, context, request);
  if (queue.kind == HELD_QP) add_qp(&queue, request);
  add_to(&queues, context, handle_of(request), &queue);
  count_queue(context, request, &queue);
}

// Returns the number of a connected QP, and else 0.
static __always_inline __u32 remove_queue(struct watched_context* context, const struct request* request) {
  const __u32 handle = handle_of(request);
  const struct queue* known = find_in(&queues, context, handle);
  const struct queue queue = known != NULL ? *known : (struct queue){.kind = request->kind};
  if (known == NULL && request->kind == HELD_KINDS) context->is_whole = false;
  remove_from(&queues, context, handle);
  if (queue.kind == HELD_CQ) remove_ring(queue.ring);
  if (queue.kind == HELD_CQ && is_mlx5(request))
    remove_from(&mlx5_numbers, context, kCqNumber | queue.number);
  count_queue(context, request, &queue);
  return queue.is_connected ? queue.number : 0;
}

static __always_inline void follow_umem(const struct watched_context* context,
                                        const struct request* request) {
  const __u32 handle = handle_of(request);
  if (request->call == CALL_DEVX_UMEM_REG) {
    const struct queue umem = {
        .kind = HELD_KINDS, .number = user_u32(attribute_data(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID)) & 0xffffff};
    const __u64 address = attribute_data(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
    add_to(&queues, context, handle, &umem);
    add_to(&mlx5_numbers, context, kUmemNumber | umem.number, &address);
    return;
  }
  const struct queue* umem = find_in(&queues, context, handle);
  if (umem != NULL) remove_from(&mlx5_numbers, context, kUmemNumber | umem->number);
  remove_from(&queues, context, handle);
}

static __always_inline bool is_of_a_queue(const struct request* request) {
  const enum held_kind kind = request->kind;
  return kind == HELD_QP || kind == HELD_CQ || kind == HELD_SRQ || kind == HELD_KINDS;
}

// Reads the rings of the QP that the current ioctl has destroyed, and then forgets it. A CQ outlives its QPs,
// so its ring has been read by the time that it goes.
static __always_inline void end_connection(__u32 qpn) {
  const struct verbs_ioctl* ioctl = current_ioctl();
  if (ioctl == NULL) return;
  const struct object_key key = {ioctl->context_first_seen_ns, current_pid(), qpn};
  struct queue_pair* qp = bpf_map_lookup_elem(&queue_pairs, &key);
  const struct rdma_process* process = own_process_if_known();
  if (qp != NULL && process != NULL) {
    qp->flush_seen_at = kLongAgo;
    scan_own_ring(process, qp->send_ring);
    if (qp->receive_ring != qp->send_ring) scan_own_ring(process, qp->receive_ring);
  }
  bpf_map_delete_elem(&queue_pairs, &key);
}

// For the current ioctl, which has made or destroyed something. If that was a connected QP, it returns its
// number.
__noinline __u32 follow_object(void) {
  struct verbs_ioctl* ioctl = current_ioctl();
  if (ioctl == NULL) return 0;
  const struct request* request = &ioctl->request;
  struct watched_context* context = context_of(request);
  if (context == NULL) {
    note_unread_ring();
    return 0;
  }
  note_change();
  if (request->is_umem) {
    follow_umem(context, request);
  } else if (request->call == CALL_RESIZE_CQ) {
    note_resize(context);
  } else if (is_of_a_queue(request) && !request->is_wrapped) {
    ioctl->context_first_seen_ns = context->first_seen_ns;
    if (request->change < 0) return remove_queue(context, request);
    add_queue(context, request);
  } else {
    if (request->call == CALL_GET_CONTEXT) note_open(context, request);
    if (is_of_a_queue(request)) context->lacks_sizes = true;
    count_object(context, request->kind, request->change);
  }
  return 0;
}
