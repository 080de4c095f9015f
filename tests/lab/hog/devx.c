// A send-only QP made through mlx5's DEVX, as UCX makes its own. RDMA netlink never lists it.
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>

#include "holder.h"

enum { kLogQueueBlocks = 10, kQueueBytes = 64 << kLogQueueBlocks, kDoorbellBytes = 4096 };
enum { kCreateQp = 0x500, kNoReceiveQueue = 3 };

// Places in the CREATE_QP command, in bits, from the kernel's mlx5_ifc.h.
typedef struct {
  int at, width;
} Field;
static const Field kOpcode = {0, 16}, kPd = {232, 24}, kLogSendSize = {273, 4}, kUarPage = {296, 24},
                   kSendCq = {1192, 24}, kReceiveCq = {1448, 24}, kDoorbellAddress = {1472, 64},
                   kReceiveType = {1573, 3}, kQueueUmem = {2112, 32};

static void put(uint8_t* command, Field field, uint64_t value) {
  for (int bit = field.at + field.width - 1; bit >= field.at; bit--, value >>= 1U) {
    command[bit / 8] |= (uint8_t)((value & 1U) << (7 - bit % 8));
  }
}

bool add_devx_qp(Holder* holder) {
  struct ibv_context* context = holder->pd->context;
  struct mlx5dv_pd pd = {0};
  struct mlx5dv_cq cq = {0};
  struct mlx5dv_obj objects = {.pd = {holder->pd, &pd}, .cq = {holder->cq, &cq}};
  mlx5dv_init_obj(&objects, MLX5DV_OBJ_PD | MLX5DV_OBJ_CQ);

  const struct mlx5dv_devx_uar* uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF);
  if (!uar) return refused(holder, "mlx5dv_devx_alloc_uar");
  const size_t bytes = kQueueBytes + kDoorbellBytes;
  void* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return refused(holder, "mmap");
  const struct mlx5dv_devx_umem* umem = mlx5dv_devx_umem_reg(context, memory, bytes, IBV_ACCESS_LOCAL_WRITE);
  if (!umem) return refused(holder, "mlx5dv_devx_umem_reg");

  uint8_t command[272] = {0};
  uint8_t reply[16] = {0};
  put(command, kOpcode, kCreateQp);
  put(command, kPd, pd.pdn);
  put(command, kLogSendSize, kLogQueueBlocks);
  put(command, kUarPage, uar->page_id);
  put(command, kSendCq, cq.cqn);
  put(command, kReceiveCq, cq.cqn);
  put(command, kDoorbellAddress, kQueueBytes);
  put(command, kReceiveType, kNoReceiveQueue);
  put(command, kQueueUmem, umem->umem_id);
  if (!mlx5dv_devx_obj_create(context, command, sizeof command, reply, sizeof reply)) {
    return refused(holder, "mlx5dv_devx_obj_create");
  }
  holder->qps++;
  return true;
}
