// Does one thing that ordinary programs do, which makes a call fail. It prints how many objects it got.
// usage: mistake DEVICE child|mlockall|thread-domains|retry|give-up|eventfds|unbacked|dma-buf
#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kMiB = 1 << 20 };

static int count_qps(struct ibv_pd* pd, struct ibv_cq* cq, int most) {
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {16, 16, 1, 1}};
  int qps = 0;
  while (qps < most && ibv_create_qp(pd, &shape)) qps++;
  return qps;
}

// A child fills the device through its parent's context, and both stay.
static int fill_from_child(struct ibv_pd* pd, struct ibv_cq* cq) {
  if (fork() != 0) return wait(NULL) < 0;
  printf("%d\n", count_qps(pd, cq, kMiB));
  (void)fflush(stdout);
  return pause();
}

// Registers until it is refused. A cache of registrations then frees one and asks again. A program that gives
// up registers only a page, for its last message.
static int register_all(struct ibv_pd* pd, int retries) {
  char* memory = calloc(1, kMiB);
  struct ibv_mr* last = NULL;
  int mrs = 0;
  for (struct ibv_mr* mr = NULL; (mr = ibv_reg_mr(pd, memory, kMiB, 0)); mrs++) last = mr;
  const int went_on = last && ibv_dereg_mr(last) == 0 && ibv_reg_mr(pd, memory, retries ? kMiB : 1, 0);
  return went_on ? mrs : 0;
}

// Takes an eventfd and a QP for each peer, as a storage daemon does, and dies when it gets no eventfd.
static int serve_peers(struct ibv_pd* pd, struct ibv_cq* cq) {
  int peers = 0;
  while (eventfd(0, 0) >= 0) peers += count_qps(pd, cq, 1);
  printf("%d\n", peers);
  return 1;
}

// Addresses with no pages behind them are how a GPU's memory looks to a kernel with no peer memory module.
static int register_unbacked(struct ibv_pd* pd) {
  void* addresses = mmap(NULL, kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return ibv_reg_mr(pd, addresses, kMiB, IBV_ACCESS_LOCAL_WRITE) != NULL;
}

// Asks Soft-RoCE's driver for what it cannot do, as a provider does that is newer than its driver. The lab's
// own provider would refuse without asking. The driver does not look at what the descriptor is.
static int register_dma_buf(struct ibv_pd* pd) {
  const struct ib_uverbs_attr attributes[] = {
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_HANDLE},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, .data = pd->handle},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_OFFSET, .len = 8},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_LENGTH, .len = 8, .data = kMiB},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_IOVA, .len = 8},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_FD, .len = 4, .data = memfd_create("buffer", 0)},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, .len = 4},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, .len = 4, .data = (uintptr_t) & (uint32_t){0}},
      {.attr_id = UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, .len = 4, .data = (uintptr_t) & (uint32_t){0}}};
  struct ib_uverbs_ioctl_hdr* request = malloc(sizeof *request + sizeof attributes);
  *request = (struct ib_uverbs_ioctl_hdr){.length = sizeof *request + sizeof attributes,
                                          .object_id = UVERBS_OBJECT_MR,
                                          .method_id = UVERBS_METHOD_REG_DMABUF_MR,
                                          .num_attrs = sizeof attributes / sizeof *attributes,
                                          .driver_id = RDMA_DRIVER_RXE};
  memcpy(request->attrs, attributes, sizeof attributes);
  const int error = ioctl(pd->context->cmd_fd, RDMA_VERBS_IOCTL, request) == 0 ? 0 : errno;
  free(request);
  (void)fputs(strerror(error), stderr);
  return error == 0;
}

int main(int argc, char** argv) {
  struct ibv_device** device = argc == 3 ? ibv_get_device_list(NULL) : NULL;
  while (device && *device && strcmp(ibv_get_device_name(*device), argv[1]) != 0) device++;
  if (!device || !*device) return 2;
  const char* kind = argv[2];
  if (strcmp(kind, "mlockall") == 0) mlockall(MCL_FUTURE);
  struct ibv_context* context = ibv_open_device(*device);
  struct ibv_pd* pd = context ? ibv_alloc_pd(context) : NULL;
  struct ibv_cq* cq = pd ? ibv_create_cq(context, 16, NULL, NULL, 0) : NULL;
  if (!cq) return 1;

  int got = 0;
  if (strcmp(kind, "child") == 0) return fill_from_child(pd, cq);
  if (strcmp(kind, "eventfds") == 0) return serve_peers(pd, cq);
  if (strcmp(kind, "unbacked") == 0) {
    got = register_unbacked(pd);
  } else if (strcmp(kind, "dma-buf") == 0) {
    got = register_dma_buf(pd);
  } else if (strcmp(kind, "mlockall") == 0) {
    while (mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
    }
    got = count_qps(pd, cq, 1);
  } else if (strcmp(kind, "thread-domains") == 0) {
    while (ibv_alloc_td(context, &(struct ibv_td_init_attr){0})) got++;
  } else {
    got = register_all(pd, strcmp(kind, "retry") == 0);
  }
  printf("%d\n", got);
  return 0;
}
