// Reads the way to a peer from the requests that set it: ibv_modify_qp, its DEVX commands, and ibv_create_ah.
#pragma once

#include "collectors/failures/bpf/queues.h"

// Of enum ibv_qp_state. A request that sets no state keeps the QP in the one that it has.
enum qp_state {
  QP_RESET,
  QP_INIT,
  QP_READY_TO_RECEIVE,
  QP_READY_TO_SEND,
  QP_ERROR = 6,
  QP_UNCHANGED,
  QP_NONE
};

// Of enum ibv_qp_attr_mask.
enum {
  kSetsState = 1 << 0,
  kSetsPort = 1 << 5,
  kSetsPath = 1 << 7,
  kSetsMtu = 1 << 8,
  kSetsPeerQpn = 1 << 20
};

// The request also has a queue key and sequence numbers, so it is read in pieces around those. The extended
// request begins in the same way.
#define FIELD(name) __builtin_offsetof(struct ib_uverbs_modify_qp, name)
static __always_inline enum qp_state read_modify_qp(struct connection* connection, __u64 command,
                                                    __u32 mask) {
  union {
    __u32 peer_qpn;
    __u8 bytes[sizeof(struct ib_uverbs_modify_qp) - FIELD(dest_qp_num)];
  } rest;
  bpf_probe_read_user(&rest, sizeof rest, (const void*)(command + FIELD(dest_qp_num)));
#define BYTE(name) rest.bytes[FIELD(name) - FIELD(dest_qp_num)]
  if (mask & kSetsPort) connection->port = BYTE(port_num);
  if (mask & kSetsMtu) connection->mtu = BYTE(path_mtu);
  if (mask & kSetsPeerQpn) connection->peer_qpn = rest.peer_qpn;
  if (mask & kSetsPath) {
    struct ib_uverbs_qp_dest path = {};
    bpf_probe_read_user(&path, sizeof path, (const void*)(command + FIELD(dest)));
    if (path.is_global) __builtin_memcpy(&connection->peer, path.dgid, sizeof path.dgid);
    connection->has_gid = path.is_global != 0;
    connection->peer_lid = path.is_global ? 0 : path.dlid;
    connection->gid_index = path.sgid_index;
    connection->port = path.port_num;
    connection->has_peer = true;
  }
  return mask & kSetsState ? BYTE(qp_state) : QP_UNCHANGED;
#undef BYTE
}

// The last of a QP's three changes of state adds nothing to what is known of its connection.
static __always_inline bool only_starts_sending(__u64 command, __u32 mask) {
  return (mask & (kSetsState | kSetsPort | kSetsPath)) == kSetsState &&
         (__u8)user_u32(command + FIELD(qp_state)) == QP_READY_TO_SEND;
}

static __always_inline enum qp_state read_devx_modify(struct connection* connection, __u64 command) {
  enum { kQp = 192, kPath = kQp + 192 };  // Where qpc and its primary_address_path begin.
  switch (devx_opcode_at(command)) {
    case MLX5_RST2INIT_QP:
      connection->port = command_field(command, kPath + 296, 8);
      return QP_INIT;
    case MLX5_INIT2RTR_QP:
      connection->mtu = command_field(command, kQp + 64, 3);
      connection->peer_qpn = command_field(command, kQp + 168, 24);
      connection->gid_index = command_field(command, kPath + 72, 8);
      connection->peer_lid = command_field(command, kPath + 48, 16);
      // RoCE has no LID, and does not set `grh`.
      connection->has_gid = command_field(command, kPath + 40, 1) != 0 || connection->peer_lid == 0;
      connection->has_peer = true;
      if (!connection->has_gid) return QP_READY_TO_RECEIVE;
      connection->peer_lid = 0;
      bpf_probe_read_user(&connection->peer, sizeof connection->peer,
                          (const void*)(command + kPath / 8 + 16));
      return QP_READY_TO_RECEIVE;
    case MLX5_RTR2RTS_QP:
      return QP_READY_TO_SEND;
    case MLX5_2ERR_QP:
      return QP_ERROR;
    case MLX5_2RST_QP:
      return QP_RESET;
    default:
      return QP_NONE;
  }
}

static __always_inline void read_create_ah(struct connection* connection) {
  struct ib_uverbs_ah_attr path = {};
  const __u64 command = attribute_data(UVERBS_ATTR_CORE_IN);
  bpf_probe_read_user(&path, sizeof path,
                      (const void*)(command + offsetof(struct ib_uverbs_create_ah, attr)));
  if (path.is_global) __builtin_memcpy(&connection->peer, path.grh.dgid, sizeof path.grh.dgid);
  connection->has_gid = path.is_global != 0;
  connection->peer_lid = path.is_global ? 0 : path.dlid;
  connection->gid_index = path.grh.sgid_index;
  connection->port = path.port_num;
  connection->has_peer = true;
}

// The peers that each cgroup has connected to since the last sample, which takes them out. They are no
// events, so that a large job's start cannot crowd out a failure. A peer that finds no room is not known.
GROWING_MAP(new_peers, 512, struct object_key, struct failure_event);

static __noinline void note_peer(const struct connection* connection) {
  struct task_struct* task = current_task();
  const struct object_key key = {(__u64)BPF_CORE_READ(task, cgroups), 0, peer_of(connection)};
  if (bpf_map_lookup_elem(&new_peers, &key) != NULL || !is_within_allowance(task, CONNECTED_PEER)) return;
  struct failure_event* event = begin_event(HOOK_IOCTL, task, CALL_MODIFY_QP);
  if (event == NULL) return;
  event->connection = *connection;
  describe_process(HOOK_IOCTL, (__u64)task);
  bpf_map_update_elem(&new_peers, &key, event, BPF_NOEXIST);
}

// For the current ioctl, which changes a QP or a DEVX object. It fills in the request's connection, and
// returns the state that was asked for. A QP that is older than the hooks has only what this request says.
__noinline int follow_modify(int has_failed) {
  struct verbs_ioctl* ioctl = current_ioctl();
  if (ioctl == NULL) return QP_NONE;
  struct request* request = &ioctl->request;
  const bool is_devx = request->call == CALL_DEVX_MODIFY_QP;
  const __u64 command = attribute_data(is_devx ? MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN : UVERBS_ATTR_CORE_IN);
  // A verbs request has its mask just after the handle.
  const __u64 handle_and_mask =
      is_devx ? attribute_data(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE) : user_u64(command + FIELD(qp_handle));
  if (!is_devx && !has_failed && only_starts_sending(command, handle_and_mask >> 32) && !may_have_setback())
    return QP_READY_TO_SEND;

  const struct watched_context* context = context_of(request);
  struct queue* queue = context != NULL ? find_in(&queues, context, handle_and_mask) : NULL;
  if (queue != NULL && queue->kind != HELD_QP) queue = NULL;
  struct queue_pair* qp =
      queue != NULL && queue->is_connected ? find_in(&queue_pairs, context, queue->number) : NULL;
  struct connection* connection = &request->connection;
  if (qp != NULL) {
    *connection = qp->connection;
  } else if (queue != NULL) {
    *connection = (struct connection){.qpn = queue->number, .port = queue->port, .has_qpn = true};
  }
  const enum qp_state state = is_devx ? read_devx_modify(connection, command)
                                      : read_modify_qp(connection, command, handle_and_mask >> 32);
  if (has_failed) return state;

  if (state == QP_READY_TO_RECEIVE && connection->peer_qpn != 0) note_peer(connection);
  if (qp != NULL) {
    qp->connection = *connection;
    if (state == QP_ERROR || state == QP_RESET) qp->was_stopped = true;
  } else if (queue != NULL) {
    queue->port = connection->port;
    if (state == QP_READY_TO_RECEIVE) connect_qp(queue, context, connection);
  } else if (state == QP_READY_TO_RECEIVE) {
    note_unread_ring();
  }
  return state;
}
