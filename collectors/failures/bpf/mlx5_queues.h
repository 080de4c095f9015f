// The kind and size of an mlx5 queue, from the request that made it.
//
// It stands in for the census where the modules have no type information, as in vendor stacks. The driver
// works out how much to pin from the same fields (set_user_buf_size in drivers/infiniband/hw/mlx5/qp.c, and
// its like).
#pragma once

#include "collectors/failures/bpf/requests.h"

// A QP, a CQ, an SRQ or an object of DEVX, on any driver.
// With 24 bytes, an entry of its map takes 96 of the kernel's memory. With more it would take 128.
struct queue {
  __u64 bytes;    // On mlx5 only.
  __u8 kind : 5;  // An enum held_kind. HELD_KINDS for a DEVX object that is no queue.
  __u8 is_sized : 1;
  __u8 is_devx : 1;
  __u8 is_connected : 1;  // Then the map `queue_pairs` has it too.
  __u8 port;
  __u16 ring;    // Of a CQ: its slot in the map `rings`. 0 if it cannot be read.
  __u32 number;  // That of a QP, of mlx5's CQ or of a umem.
  // Of a QP: the handles of its CQs, or with DEVX their numbers.
  __u32 send_cq;
  __u32 receive_cq;
};

enum { kSendBlockBytes = 64, kReceiveSegmentBytes = 16 };

static __always_inline __u64 devx_qp_bytes(__u64 command) {
  const bool has_own_receive_queue = command_field(command, 1573, 3) == 0;  // rq_type
  const bool has_send_queue = command_field(command, 272, 1) == 0;          // no_sq
  const __u32 log_receive = command_field(command, 265, 4) + command_field(command, 269, 3);
  return (has_own_receive_queue ? (__u64)kReceiveSegmentBytes << log_receive : 0) +
         (has_send_queue ? (__u64)kSendBlockBytes << command_field(command, 273, 4) : 0);
}

static __always_inline __u64 devx_cq_bytes(__u64 command) {
  const __u64 entry_bytes = command_field(command, 136, 3) == 0 ? 64 : 128;  // cqe_sz
  return entry_bytes << command_field(command, 227, 5);                      // log_cq_size
}

// `first_bit` is that of the command's struct mlx5_ifc_wq_bits, which has log_wq_stride and log_wq_sz.
static __always_inline __u64 devx_srq_bytes(__u64 command, __u32 first_bit) {
  return 1ULL << (command_field(command, first_bit + 268, 4) + command_field(command, first_bit + 283, 5));
}

static __always_inline struct queue devx_queue_of(void) {
  const __u64 command = attribute_data(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN);
  // clang-format off
  switch (devx_opcode_at(command)) {
    case MLX5_CREATE_QP:      return (struct queue){devx_qp_bytes(command), HELD_QP, true};
    case MLX5_CREATE_DCT:     return (struct queue){0, HELD_QP, true};
    case MLX5_CREATE_CQ:      return (struct queue){devx_cq_bytes(command), HELD_CQ, true};
    case MLX5_CREATE_RMP:     return (struct queue){devx_srq_bytes(command, 640), HELD_SRQ, true};
    case MLX5_CREATE_XRQ:     return (struct queue){devx_srq_bytes(command, 1152), HELD_SRQ, true};
    case MLX5_CREATE_SRQ:
    case MLX5_CREATE_XRC_SRQ: return (struct queue){0, HELD_SRQ, false};
    default:                  return (struct queue){0, HELD_KINDS, true};
  }
  // clang-format on
}

// The least that is not below `value`, which is from 1 to 2^32.
static __always_inline __u64 power_of_two_from(__u64 value) {
  --value;
  for (int shift = 1; shift < 32; shift *= 2) value |= value >> shift;
  return value + 1;
}

// The driver's own part of the request is a struct mlx5_ib_create_qp or mlx5_ib_create_cq of
// <rdma/mlx5-abi.h>. Both begin with two addresses.
static __always_inline struct queue verbs_queue_of(enum held_kind kind) {
  enum { kRawPacketQp = 8, kSizes = 16 };
  struct queue queue = {.kind = kind, .is_sized = true};
  const __u64 sizes = attribute_data(UVERBS_ATTR_UHW_IN) + kSizes;
  if (kind == HELD_QP) {
    // The queues of a raw-packet QP are laid out differently.
    queue.is_sized = (__u8)attribute_data(UVERBS_ATTR_CREATE_QP_TYPE) != kRawPacketQp;
    queue.bytes =
        (__u64)user_u32(sizes) * kSendBlockBytes + ((__u64)user_u32(sizes + 4) << (user_u32(sizes + 8) & 31));
  } else if (kind == HELD_CQ) {
    const __u64 depth = (__u32)attribute_data(UVERBS_ATTR_CREATE_CQ_CQE);
    queue.bytes = power_of_two_from(depth + 1) * user_u32(sizes);
  } else {
    // An entry has a segment for each scatter entry, after one that links it to the next.
    const __u64 depth = (__u32)attribute_data(UVERBS_ATTR_CREATE_SRQ_MAX_WR);
    const __u64 segments = 1ULL + (__u32)attribute_data(UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
    queue.bytes =
        power_of_two_from(depth + 1) * power_of_two_from(segments < 2 ? 2 : segments) * kReceiveSegmentBytes;
  }
  return queue;
}
