// Connects a new QP by a DEVX command without taking it to INIT first, which the firmware refuses.
// usage: skip_init DEVICE PEER_LID PEER_QPN      Prints the QP's number, the errno and the firmware's status.
#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Of struct mlx5_ifc_init2rtr_qp_in_bits, in words of 32 bits. Each of these fields ends its word.
enum { kInitToReadyToReceive = 0x503, kOwnQpn = 2, kPeerQpn = 11, kPeerLid = 13, kWords = 68 };

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  struct ibv_device** device = ibv_get_device_list(NULL);
  while (*device && strcmp(ibv_get_device_name(*device), argv[1]) != 0) device++;
  struct ibv_context* context = *device ? ibv_open_device(*device) : NULL;
  if (!context) return 2;
  struct ibv_cq* cq = ibv_create_cq(context, 16, NULL, NULL, 0);
  struct ibv_qp_init_attr shape = {.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {4, 4, 1, 1}};
  struct ibv_qp* qp = ibv_create_qp(ibv_alloc_pd(context), &shape);
  if (!qp) return 2;

  const uint32_t command[kWords] = {[0] = htobe32(kInitToReadyToReceive << 16),
                                    [kOwnQpn] = htobe32(qp->qp_num),
                                    [kPeerQpn] = htobe32((uint32_t)strtoul(argv[3], NULL, 10)),
                                    [kPeerLid] = htobe32((uint32_t)strtoul(argv[2], NULL, 10))};
  uint8_t reply[16] = {0};
  const int error = mlx5dv_devx_qp_modify(qp, command, sizeof command, reply, sizeof reply);
  printf("%u %d %d\n", qp->qp_num, error, reply[0]);
  return error != 0;
}
