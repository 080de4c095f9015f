// Times the calls that the agent's BPF programs could slow. Prints JSON: the seconds that one of each takes.
// usage: calls DEVICE|none KIND...
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// The host is shared, and whatever disturbs a batch only lengthens it. So the shortest of many counts.
enum { kBatches = 30, kPageBytes = 4096, kCqEntries = 1000 };

static int null_file, ordinary_file;
static struct ibv_pd* pd;
static struct ibv_cq* cq;
static struct ibv_mr* mr;
static struct ibv_qp* sender;
static struct ibv_ah_attr own_port;

static bool call_getppid(void) { return syscall(SYS_getppid) > 0; }
static bool call_write(void) { return write(null_file, "", 1) == 1; }
static bool call_write_file(void) {
  return lseek(ordinary_file, 0, SEEK_SET) == 0 && write(ordinary_file, "", 1) == 1;
}
static bool call_ioctl(void) { return ioctl(null_file, FIOCLEX) == 0; }
static bool call_open(void) { return close(open("/dev/null", O_RDONLY | O_CLOEXEC)) == 0; }

static bool call_mmap(void) {
  return munmap(mmap(NULL, kPageBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), kPageBytes) == 0;
}

static bool call_exit(void) {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  return child > 0 && waitpid(child, NULL, 0) == child;
}

static struct ibv_qp* new_qp(void) {
  struct ibv_qp_init_attr shape = {
      .send_cq = cq,
      .recv_cq = cq,
      .qp_type = IBV_QPT_RC,
      .cap = {.max_send_wr = 16, .max_recv_wr = 16, .max_send_sge = 1, .max_recv_sge = 1}};
  return ibv_create_qp(pd, &shape);
}

static bool connect_to_itself(struct ibv_qp* qp) {
  static const int kMasks[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                               [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                               [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                               IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC};
  struct ibv_qp_attr to = {.port_num = 1,
                           .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                           .ah_attr = own_port,
                           .path_mtu = IBV_MTU_1024,
                           .dest_qp_num = qp->qp_num,
                           .timeout = 20,
                           .retry_cnt = 6};
  for (to.qp_state = IBV_QPS_INIT; to.qp_state <= IBV_QPS_RTS; to.qp_state++) {
    if (ibv_modify_qp(qp, &to, IBV_QP_STATE | kMasks[to.qp_state]) != 0) return false;
  }
  return true;
}

static bool call_create_qp(void) {
  struct ibv_qp* qp = new_qp();
  return qp && ibv_destroy_qp(qp) == 0;
}

static bool call_connect_qp(void) {
  struct ibv_qp* qp = new_qp();
  return qp && connect_to_itself(qp) && ibv_destroy_qp(qp) == 0;
}

static bool call_send(void) {
  struct ibv_sge piece = {(uintptr_t)mr->addr, mr->length, mr->lkey};
  struct ibv_send_wr request = {.sg_list = &piece,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .send_flags = IBV_SEND_SIGNALED,
                                .wr.rdma = {piece.addr, mr->rkey}};
  struct ibv_send_wr* refused = NULL;
  if (ibv_post_send(sender, &request, &refused) != 0) return false;
  struct ibv_wc done = {0};
  int found = 0;
  // Soft-RoCE does the work in a thread of the kernel, which may need this CPU.
  while ((found = ibv_poll_cq(cq, 1, &done)) == 0) sched_yield();
  return found == 1 && done.status == IBV_WC_SUCCESS;
}

typedef struct {
  const char* name;
  bool (*call)(void);
  int laps;  // A batch takes about a millisecond under emulation.
} Work;

static const Work kWork[] = {
    {"getppid", call_getppid, 1000}, {"write", call_write, 500}, {"file", call_write_file, 200},
    {"ioctl", call_ioctl, 500},      {"open", call_open, 50},    {"mmap", call_mmap, 50},
    {"exit", call_exit, 2},          {"qp", call_create_qp, 4},  {"connection", call_connect_qp, 4},
    {"send", call_send, 20}};
enum { kKinds = sizeof kWork / sizeof *kWork };

static double now_seconds(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool open_device(const char* name) {
  struct ibv_device** list = ibv_get_device_list(NULL);
  while (list && *list && strcmp(ibv_get_device_name(*list), name) != 0) list++;
  struct ibv_context* context = list && *list ? ibv_open_device(*list) : NULL;
  struct ibv_port_attr port = {0};
  if (!context || ibv_query_port(context, 1, &port) != 0) return false;
  own_port = (struct ibv_ah_attr){.port_num = 1,
                                  .dlid = port.lid,
                                  .is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET,
                                  .grh = {.sgid_index = 1, .hop_limit = 64}};
  if (own_port.is_global && ibv_query_gid(context, 1, 1, &own_port.grh.dgid) != 0) return false;

  static char message[64];
  return (pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, kCqEntries, NULL, NULL, 0)) &&
         (mr = ibv_reg_mr(pd, message, sizeof message, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)) &&
         (sender = new_qp()) && connect_to_itself(sender);
}

static int fail(const char* what) {
  perror(what);
  return 1;
}

static const Work* work_named(const char* name) {
  for (int kind = 0; kind < kKinds; kind++) {
    if (strcmp(kWork[kind].name, name) == 0) return &kWork[kind];
  }
  return NULL;
}

int main(int argc, char** argv) {
  const int kinds = argc - 2;
  char** names = argv + 2;
  if (kinds < 1 || kinds > kKinds) return 2;
  if (strcmp(argv[1], "none") != 0 && !open_device(argv[1])) return fail(argv[1]);
  null_file = open("/dev/null", O_WRONLY | O_CLOEXEC);
  ordinary_file = open("/var/tmp", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);

  // The kinds take turns, so that a slow moment of the host does not fall on one of them alone.
  double best[kKinds] = {0};
  for (int batch = 0; batch < kBatches; batch++) {
    for (int kind = 0; kind < kinds; kind++) {
      const Work* work = work_named(names[kind]);
      if (!work) return 2;
      const double start = now_seconds();
      for (int lap = 0; lap < work->laps; lap++) {
        if (!work->call()) return fail(work->name);
      }
      const double each = (now_seconds() - start) / work->laps;
      if (batch == 0 || each < best[kind]) best[kind] = each;
    }
  }
  for (int kind = 0; kind < kinds; kind++) printf("%c\"%s\":%g", kind ? ',' : '{', names[kind], best[kind]);
  puts("}");
  return 0;
}
