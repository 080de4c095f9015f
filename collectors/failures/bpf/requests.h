// Tells what a verbs request asks for. Only the user ABI is read, which is the same on every kernel and
// vendor stack. Of a request's content, no more is taken than sizes, handles, addresses of peers and of
// rings, and a firmware opcode and status.
#pragma once

#include <asm-generic/errno.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>

#include "collectors/bpf/mlx5_opcodes.h"
#include "collectors/failures/bpf/event.h"
#include "collectors/failures/bpf/tasks.h"

// Of <rdma/ib_user_ioctl_verbs.h> and of later versions of the headers above.
enum { kDriverMlx5 = 1, kDriverMlx4 = 2, kDriverRxe = 14, kMethodRegMr = 5, kAttributeRegMrLength = 5 };

enum { kMostAttributes = 24 };

struct request {
  enum verbs_call call;  // CALL_NONE if it creates nothing.
  enum held_kind kind;   // HELD_KINDS for a DEVX object, whose kind only its command tells.
  int change;            // To the number of that kind, if it succeeds.
  __u32 descriptor;      // Only of an ioctl.
  __u64 bytes;
  __u16 devx_opcode;
  __u8 firmware_status;
  __u32 driver;
  bool is_wrapped;  // A command of the old ABI, within an ioctl.
  bool is_umem;     // It registers a DEVX umem, or takes one back.
  bool has_real_dmabuf;
  struct connection connection;  // Where it leads to a peer.
};

static __always_inline bool is_mlx5(const struct request* request) { return request->driver == kDriverMlx5; }

static __always_inline void creates(struct request* request, enum verbs_call call, enum held_kind kind) {
  request->call = call;
  request->kind = kind;
  request->change = 1;
}

static __always_inline void destroys(struct request* request, enum held_kind kind) {
  request->kind = kind;
  request->change = -1;
}

// A command of the old ABI, whether it came by write() or wrapped in an ioctl.
static __always_inline void classify_command(struct request* request, __u32 command) {
  // clang-format off
  switch (command & IB_USER_VERBS_CMD_COMMAND_MASK) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:         return creates(request, CALL_GET_CONTEXT, HELD_CONTEXT);
    case IB_USER_VERBS_CMD_ALLOC_PD:            return creates(request, CALL_ALLOC_PD, HELD_PD);
    case IB_USER_VERBS_CMD_CREATE_CQ:           return creates(request, CALL_CREATE_CQ, HELD_CQ);
    case IB_USER_VERBS_CMD_CREATE_QP:           return creates(request, CALL_CREATE_QP, HELD_QP);
    case IB_USER_VERBS_CMD_CREATE_SRQ:
    case IB_USER_VERBS_CMD_CREATE_XSRQ:         return creates(request, CALL_CREATE_SRQ, HELD_SRQ);
    case IB_USER_VERBS_CMD_REG_MR:              return creates(request, CALL_REG_MR, HELD_MR);
    case IB_USER_VERBS_CMD_DEALLOC_PD:          return destroys(request, HELD_PD);
    case IB_USER_VERBS_CMD_DESTROY_CQ:          return destroys(request, HELD_CQ);
    case IB_USER_VERBS_CMD_DESTROY_QP:          return destroys(request, HELD_QP);
    case IB_USER_VERBS_CMD_DESTROY_SRQ:         return destroys(request, HELD_SRQ);
    case IB_USER_VERBS_CMD_DEREG_MR:            return destroys(request, HELD_MR);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: request->call = CALL_CREATE_COMP_CHANNEL; return;
    case IB_USER_VERBS_CMD_RESIZE_CQ:           request->call = CALL_RESIZE_CQ; return;
    case IB_USER_VERBS_CMD_CREATE_AH:           request->call = CALL_CREATE_AH; return;
    case IB_USER_VERBS_CMD_MODIFY_QP:           request->call = CALL_MODIFY_QP; return;
    case IB_USER_VERBS_CMD_REREG_MR:            request->call = CALL_REREG_MR; return;
    case IB_USER_VERBS_CMD_ALLOC_MW:            request->call = CALL_ALLOC_MW; return;
    case IB_USER_VERBS_CMD_OPEN_XRCD:           request->call = CALL_OPEN_XRCD; return;
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW:      request->call = CALL_CREATE_FLOW; return;
    case IB_USER_VERBS_EX_CMD_CREATE_WQ:        request->call = CALL_CREATE_WQ; return;
  }
  // clang-format on
}

#define METHOD(object, method) ((__u32)(object) << 16 | (method))

// ibv_alloc_dm is left out: UCX asks for the little device memory that there is, and does without.
static __always_inline void classify_method(struct request* request, __u32 method) {
  // clang-format off
  switch (method) {
    case METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT): return creates(request, CALL_GET_CONTEXT, HELD_CONTEXT);
    case METHOD(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE):       return creates(request, CALL_CREATE_CQ, HELD_CQ);
    case METHOD(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE):       return creates(request, CALL_CREATE_QP, HELD_QP);
    case METHOD(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE):     return creates(request, CALL_CREATE_SRQ, HELD_SRQ);
    case METHOD(UVERBS_OBJECT_MR, kMethodRegMr):                  return creates(request, CALL_REG_MR, HELD_MR);
    case METHOD(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR):   return creates(request, CALL_REG_DMABUF_MR, HELD_MR);
    case METHOD(UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY):      return destroys(request, HELD_PD);
    case METHOD(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY):      return destroys(request, HELD_CQ);
    case METHOD(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY):      return destroys(request, HELD_QP);
    case METHOD(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY):    return destroys(request, HELD_SRQ);
    case METHOD(UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY):      return destroys(request, HELD_MR);
    case METHOD(UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE):       request->call = CALL_CREATE_WQ; return;
    case METHOD(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC): request->call = CALL_OPEN_EVENT_FILE; return;
  }
  // Each driver gives its own meaning to the numbers from 0x1000 on.
  if (!is_mlx5(request)) return;
  switch (method) {
    case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC):        return creates(request, CALL_ALLOC_UAR, HELD_UAR);
    case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY):      return destroys(request, HELD_UAR);
    case METHOD(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG):  request->call = CALL_DEVX_UMEM_REG; request->is_umem = true; return;
    case METHOD(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG): request->is_umem = true; return;
    case METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY): request->call = CALL_DEVX_MODIFY_QP; return;
    case METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE): return creates(request, CALL_DEVX_OBJ_CREATE, HELD_KINDS);
    case METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY): return destroys(request, HELD_KINDS);
  }
  // clang-format on
}

// An ioctl's argument is a header and then its attributes. An attribute's `data` is a value of up to eight
// bytes, or else points to one.
struct verbs_ioctl {
  struct request request;
  __u64 context_first_seen_ns;
  __u32 attribute_count;
  struct ib_uverbs_attr attributes[kMostAttributes];
};

// The one that the hook is working on. It is kept here because it is too large for the stack, and because a
// function that the kernel verifies only once can be given no pointer before Linux 5.12.
MAP(ioctls, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct verbs_ioctl);
static __always_inline struct verbs_ioctl* current_ioctl(void) { return only_entry(&ioctls); }

// 0 if there is no such attribute.
__noinline __u64 attribute_data(__u32 id) {
  const struct verbs_ioctl* ioctl = current_ioctl();
  for (__u32 index = 0; ioctl != NULL && index < kMostAttributes && index < ioctl->attribute_count; ++index) {
    if (ioctl->attributes[index].attr_id == id) return ioctl->attributes[index].data;
  }
  return 0;
}

// Null if it cannot be read.
static __always_inline struct request* read_ioctl(__u32 descriptor, const char* address) {
  struct verbs_ioctl* ioctl = current_ioctl();
  struct ib_uverbs_ioctl_hdr header;
  if (ioctl == NULL || bpf_probe_read_user(&header, sizeof header, address) != 0) return NULL;
  __u64 count = header.num_attrs;
  barrier_var(count);  // Else the compiler tests one copy of it and uses another.
  if (count > kMostAttributes) count = kMostAttributes;
  if (bpf_probe_read_user(ioctl->attributes, count * sizeof ioctl->attributes[0], address + sizeof header) !=
      0)
    return NULL;
  ioctl->attribute_count = count;

  struct request* request = &ioctl->request;
  const __u32 method = METHOD(header.object_id, header.method_id);
  *request =
      (struct request){.descriptor = descriptor,
                       .driver = header.driver_id,
                       .is_wrapped = method == METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)};
  if (request->is_wrapped) {
    classify_command(request, attribute_data(UVERBS_ATTR_WRITE_CMD));
  } else {
    classify_method(request, method);
  }
  return request;
}

static __always_inline __u32 user_u32(__u64 address) {
  __u32 value = 0;
  bpf_probe_read_user(&value, sizeof value, (const void*)address);
  return value;
}

static __always_inline __u64 user_u64(__u64 address) {
  __u64 value = 0;
  bpf_probe_read_user(&value, sizeof value, (const void*)address);
  return value;
}

// A field of a firmware command, by its place in bits as include/linux/mlx5/mlx5_ifc.h gives it.
static __noinline __u32 command_field(__u64 command, __u32 first_bit, __u32 bits) {
  return bpf_ntohl(user_u32(command + first_bit / 32 * 4UL)) << first_bit % 32 >> (32 - bits);
}

static __always_inline void read_mr_length(struct request* request, __u64 command_address) {
  const struct ib_uverbs_reg_mr* command = (const void*)command_address;
  bpf_probe_read_user(&request->bytes, sizeof request->bytes, &command->length);
}

// A firmware command begins with its opcode.
static __always_inline __u16 devx_opcode_at(__u64 command_address) {
  __u16 opcode = 0;
  bpf_probe_read_user(&opcode, sizeof opcode, (const void*)command_address);
  return bpf_ntohs(opcode);
}

// Only with EREMOTEIO has the kernel copied the firmware's reply, which begins with its status.
static __always_inline void read_firmware_status(struct request* request, int error, __u32 reply) {
  if (error == EREMOTEIO) request->firmware_status = command_field(attribute_data(reply), 0, 8);
}

// These are read only of a request that has failed, or whose process has had a failure.
static __noinline void read_details(struct request* request, int error) {
  if (request->call == CALL_REG_MR && request->is_wrapped) {
    read_mr_length(request, attribute_data(UVERBS_ATTR_CORE_IN));
  } else if (request->call == CALL_REG_MR) {
    request->bytes = attribute_data(kAttributeRegMrLength);
  } else if (request->call == CALL_REG_DMABUF_MR) {
    request->bytes = attribute_data(UVERBS_ATTR_REG_DMABUF_MR_LENGTH);
    request->has_real_dmabuf = (int)attribute_data(UVERBS_ATTR_REG_DMABUF_MR_FD) >= 0;
  } else if (request->call == CALL_DEVX_UMEM_REG) {
    request->bytes = attribute_data(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
  } else if (request->call == CALL_DEVX_OBJ_CREATE) {
    request->devx_opcode = devx_opcode_at(attribute_data(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN));
    read_firmware_status(request, error, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT);
  } else if (request->call == CALL_DEVX_MODIFY_QP) {
    read_firmware_status(request, error, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT);
  }
}

// Whether libraries fail such a call on purpose, to learn what the kernel and the device can do.
static __always_inline bool is_probe(const struct request* request, int error) {
  // NCCL, UCX, NVSHMEM and libfabric pass the descriptor -1. A real one is a buffer that the job needs.
  if (request->call == CALL_REG_DMABUF_MR) return !request->has_real_dmabuf;
  // libibverbs then falls back to an older command, and UCX to another kind of QP, UAR or MR.
  if (error == EOPNOTSUPP || error == EPROTONOSUPPORT || error == ENOTTY || error == ENOSYS) return true;
  enum { kLimitsExceeded = 0x8, kNoResources = 0xf };
  const bool ran_out = error == ENOMEM || error == EAGAIN || request->firmware_status == kLimitsExceeded ||
                       request->firmware_status == kNoResources;
  switch (request->call) {
    case CALL_GET_CONTEXT:  // libmlx5 tries with DEVX, and then with older forms of the request.
      return is_mlx5(request) && (error == EINVAL || error == EPERM);
    case CALL_REG_MR:  // All of the address space, paged on demand.
      return request->bytes == ~0ULL;
    case CALL_MMAP:  // Providers try each kind of doorbell and clock page in turn.
      return error == EINVAL || error == EPERM;
    case CALL_DEVX_OBJ_CREATE:  // UCX tries memory keys and general objects until the firmware takes one.
      return !ran_out && request->devx_opcode != MLX5_CREATE_QP && request->devx_opcode != MLX5_CREATE_CQ;
    default:
      return false;
  }
}
