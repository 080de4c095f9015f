// Send-only QPs, and CQs, made through mlx5's DEVX, as UCX makes its own. RDMA netlink never lists them.
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "holder.h"

enum { kLogQueueBlocks = 10, kQueueBytes = 64 << kLogQueueBlocks, kDoorbellBytes = 4096 };
enum { kLogCqEntries = 12, kCqBytes = 64 << kLogCqEntries };
enum { kCreateCq = 0x400, kCreateQp = 0x500, kNoReceiveQueue = 3, kCommandBytes = 272 };

// A queue's memory, which its doorbell record follows.
typedef struct {
  void* memory;
  size_t bytes;
  struct mlx5dv_devx_umem* umem;
} Buffer;

struct DevxQp {
  struct mlx5dv_devx_obj* object;
  Buffer buffer;
  DevxQp* older;
};

// Places in the CREATE_QP and CREATE_CQ commands, in bits, from the kernel's mlx5_ifc.h.
typedef struct {
  int at, width;
} Field;
static const Field kOpcode = {0, 16}, kPd = {232, 24}, kLogSendSize = {273, 4}, kUarPage = {296, 24},
                   kSendCq = {1192, 24}, kReceiveCq = {1448, 24}, kDoorbellAddress = {1472, 64},
                   kReceiveType = {1573, 3}, kQueueUmem = {2112, 32};
static const Field kLogCqSize = {227, 5}, kCqUarPage = {232, 24}, kEventQueue = {288, 32},
                   kCqDoorbellAddress = {576, 64}, kCqUmem = {704, 32};

static void put(uint8_t* command, Field field, uint64_t value) {
  for (int bit = field.at + field.width - 1; bit >= field.at; bit--, value >>= 1U) {
    command[bit / 8] |= (uint8_t)((value & 1U) << (7 - bit % 8));
  }
}

static bool register_buffer(Holder* holder, size_t queue_bytes, Buffer* buffer) {
  buffer->bytes = queue_bytes + kDoorbellBytes;
  buffer->memory = mmap(NULL, buffer->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer->memory == MAP_FAILED) return refused(holder, "mmap");
  buffer->umem =
      mlx5dv_devx_umem_reg(holder->pd->context, buffer->memory, buffer->bytes, IBV_ACCESS_LOCAL_WRITE);
  return buffer->umem || refused(holder, "mlx5dv_devx_umem_reg");
}

static struct mlx5dv_devx_obj* create_object(Holder* holder, const uint8_t* command) {
  uint8_t reply[16] = {0};
  struct mlx5dv_devx_obj* object =
      mlx5dv_devx_obj_create(holder->pd->context, command, kCommandBytes, reply, sizeof reply);
  if (!object) refused(holder, "mlx5dv_devx_obj_create");
  return object;
}

bool add_devx_qp(Holder* holder) {
  struct ibv_context* context = holder->pd->context;
  struct mlx5dv_pd pd = {0};
  struct mlx5dv_cq cq = {0};
  struct mlx5dv_obj objects = {.pd = {holder->pd, &pd}, .cq = {holder->cq, &cq}};
  mlx5dv_init_obj(&objects, MLX5DV_OBJ_PD | MLX5DV_OBJ_CQ);

  const struct mlx5dv_devx_uar* uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF);
  if (!uar) return refused(holder, "mlx5dv_devx_alloc_uar");
  Buffer buffer = {0};
  if (!register_buffer(holder, kQueueBytes, &buffer)) return false;

  uint8_t command[kCommandBytes] = {0};
  put(command, kOpcode, kCreateQp);
  put(command, kPd, pd.pdn);
  put(command, kLogSendSize, kLogQueueBlocks);
  put(command, kUarPage, uar->page_id);
  put(command, kSendCq, cq.cqn);
  put(command, kReceiveCq, cq.cqn);
  put(command, kDoorbellAddress, kQueueBytes);
  put(command, kReceiveType, kNoReceiveQueue);
  put(command, kQueueUmem, buffer.umem->umem_id);
  struct mlx5dv_devx_obj* object = create_object(holder, command);
  if (!object) return false;
  DevxQp* qp = malloc(sizeof *qp);
  if (!qp) return refused(holder, "malloc");
  *qp = (DevxQp){object, buffer, holder->devx_qp};
  holder->devx_qp = qp;
  holder->qps++;
  return true;
}

// Its UAR stays.
bool drop_devx_qp(Holder* holder) {
  DevxQp* qp = holder->devx_qp;
  if (mlx5dv_devx_obj_destroy(qp->object) != 0) return refused(holder, "mlx5dv_devx_obj_destroy");
  const Buffer buffer = qp->buffer;
  holder->devx_qp = qp->older;
  holder->qps--;
  free(qp);
  if (mlx5dv_devx_umem_dereg(buffer.umem) != 0) return refused(holder, "mlx5dv_devx_umem_dereg");
  munmap(buffer.memory, buffer.bytes);
  return true;
}

bool add_devx_cq(Holder* holder) {
  struct ibv_context* context = holder->pd->context;
  if (!holder->cq_uar) holder->cq_uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC);
  if (!holder->cq_uar) return refused(holder, "mlx5dv_devx_alloc_uar");
  uint32_t event_queue = 0;
  if (mlx5dv_devx_query_eqn(context, 0, &event_queue) != 0) return refused(holder, "mlx5dv_devx_query_eqn");
  Buffer buffer = {0};
  if (!register_buffer(holder, kCqBytes, &buffer)) return false;

  uint8_t command[kCommandBytes] = {0};
  put(command, kOpcode, kCreateCq);
  put(command, kLogCqSize, kLogCqEntries);
  put(command, kCqUarPage, holder->cq_uar->page_id);
  put(command, kEventQueue, event_queue);
  put(command, kCqDoorbellAddress, kCqBytes);
  put(command, kCqUmem, buffer.umem->umem_id);
  return create_object(holder, command) != NULL;
}
