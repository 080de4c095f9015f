// Connects RC QPs on one CQ, sends on them, and prints a line of JSON that says what came of it.
// usage: connect DEVICE [OPTION]... [+ [OPTION]...]...      Each group of options gives a line.
//   -g INDEX    its own GID index (1)
//   -p ADDRESS  the peer's IP address. Without -p and -l, the peer is a second QP of this program
//   -l LID      the peer's LID
//   -a          makes an address handle, and no QP
//   -r          asks again until the path is accepted, and prints a line at the first refusal too
//   -n COUNT    so many QPs. With -p or -l, each has the address after the last one's
//   -w WORK     write, bad-key (a write with a key that the peer lacks), bad-local-key, or send (for which
//               the peer has no receive)
//   -t COUNT    does that work so many times, or until it fails (1)
//   -R COUNT    first posts so many receives, which an error flushes
//   -e          moves each QP to the error state by itself at the end
//   -d          destroys each QP at the end
//   -h          hangs after the line
//   -c          waits after the line for SIGTERM, catches it, and goes on
// It exits with 1 if anything failed.
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kCqEntries = 1000, kAbsentQpn = 0x4321, kBadKey = 0x7fff01, kAccess = IBV_ACCESS_REMOTE_WRITE };

typedef struct {
  int gid_index, lid, qps, times, receives;
  const char *address, *work;
  bool handle, retries, resigns, destroys, hangs, catches;
} Plan;

// The numbers are those of the first QP that failed, or of the last one if none did.
typedef struct {
  unsigned qpn, peer_qpn, vendor_error;
  int error, status, failed, flushes;
} Tally;

static struct ibv_pd* pd;
static struct ibv_cq* cq;
static struct ibv_mr* mr;

static void must(bool worked, const char* call) {
  if (worked) return;
  perror(call);
  exit(2);
}

static void open_device(const char* name) {
  static char memory[256];
  struct ibv_device** device = ibv_get_device_list(NULL);
  while (device && *device && strcmp(ibv_get_device_name(*device), name) != 0) device++;
  errno = ENODEV;
  struct ibv_context* context = device && *device ? ibv_open_device(*device) : NULL;
  must(context && (pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, kCqEntries, NULL, NULL, 0)) &&
           (mr = ibv_reg_mr(pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | kAccess)),
       name);
}

static void print(const Tally* tally) {
  printf(
      "{\"pid\":%d,\"qpn\":%u,\"peer_qpn\":%u,\"errno\":\"%s\",\"status\":%d,\"vendor_error\":%u,"
      "\"failed\":%d,\"flushes\":%d}\n",
      getpid(), tally->qpn, tally->peer_qpn, tally->error ? strerrorname_np(tally->error) : "", tally->status,
      tally->vendor_error, tally->failed, tally->flushes);
  (void)fflush(stdout);
}

static struct ibv_ah_attr first_path(const Plan* plan) {
  struct ibv_port_attr port = {0};
  must(ibv_query_port(pd->context, 1, &port) == 0, "ibv_query_port");
  struct ibv_ah_attr path = {.port_num = 1, .dlid = plan->lid ? plan->lid : port.lid};
  if (port.link_layer != IBV_LINK_LAYER_ETHERNET) return path;

  path.is_global = 1;
  path.grh = (struct ibv_global_route){.sgid_index = plan->gid_index, .hop_limit = 64};
  union ibv_gid* peer = &path.grh.dgid;
  if (!plan->address) {
    must(ibv_query_gid(pd->context, 1, plan->gid_index, peer) == 0, "ibv_query_gid");
  } else if (inet_pton(AF_INET6, plan->address, peer) != 1) {
    peer->raw[10] = peer->raw[11] = 0xff;
    must(inet_pton(AF_INET, plan->address, peer->raw + 12) == 1, plan->address);
  }
  return path;
}

static struct ibv_qp* new_qp(int receives) {
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {1, receives + 1, 1, 1}, .sq_sig_all = 1};
  struct ibv_qp* qp = ibv_create_qp(pd, &shape);
  struct ibv_qp_attr to = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = kAccess};
  must(qp && !ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
       "a new QP");
  struct ibv_sge piece = {(uintptr_t)mr->addr, mr->length, mr->lkey};
  struct ibv_recv_wr request = {.sg_list = &piece, .num_sge = 1};
  for (struct ibv_recv_wr* refused = NULL; receives > 0; receives--)
    must(ibv_post_recv(qp, &request, &refused) == 0, "ibv_post_recv");
  return qp;
}

// Returns an errno. A peer that is absent is given up on within a second, and a slow one is not.
static int connect_qp(struct ibv_qp* qp, struct ibv_ah_attr path, unsigned peer_qpn) {
  struct ibv_qp_attr to = {.qp_state = IBV_QPS_RTR,
                           .ah_attr = path,
                           .path_mtu = IBV_MTU_1024,
                           .dest_qp_num = peer_qpn,
                           .min_rnr_timer = 1,
                           .timeout = peer_qpn == kAbsentQpn ? 14 : 20,
                           .retry_cnt = 3,
                           .rnr_retry = 2};
  const int error = ibv_modify_qp(qp, &to,
                                  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (error) return error;
  to.qp_state = IBV_QPS_RTS;
  return ibv_modify_qp(qp, &to,
                       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

static struct ibv_wc next_completion(void) {
  struct ibv_wc done = {0};
  int found = 0;
  while ((found = ibv_poll_cq(cq, 1, &done)) == 0) usleep(100);
  must(found == 1, "ibv_poll_cq");
  return done;
}

static struct ibv_wc do_work(struct ibv_qp* qp, const char* work) {
  struct ibv_sge piece = {(uintptr_t)mr->addr, mr->length,
                          strcmp(work, "bad-local-key") == 0 ? kBadKey : mr->lkey};
  struct ibv_send_wr request = {.sg_list = &piece,
                                .num_sge = 1,
                                .opcode = strcmp(work, "send") == 0 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
                                .wr.rdma = {piece.addr, strcmp(work, "bad-key") == 0 ? kBadKey : mr->rkey}};
  struct ibv_send_wr* refused = NULL;
  must(ibv_post_send(qp, &request, &refused) == 0, "ibv_post_send");
  return next_completion();
}

static Tally try_qp(const Plan* plan, struct ibv_ah_attr path) {
  struct ibv_qp* qp = new_qp(plan->receives);
  struct ibv_qp* peer = plan->address || plan->lid ? NULL : new_qp(0);
  Tally tally = {.qpn = qp->qp_num, .peer_qpn = peer ? peer->qp_num : kAbsentQpn};
  if (peer) must(connect_qp(peer, path, qp->qp_num) == 0, "the peer's QP");
  tally.error = connect_qp(qp, path, tally.peer_qpn);
  if (tally.error && plan->retries) print(&tally);
  while (tally.error && plan->retries) tally.error = connect_qp(qp, path, tally.peer_qpn);

  for (int lap = 0; plan->work && !tally.error && !tally.status && lap < plan->times; lap++) {
    const struct ibv_wc done = do_work(qp, plan->work);
    tally.status = (int)done.status;
    tally.vendor_error = tally.status ? done.vendor_err : 0;
  }
  if (plan->resigns)
    must(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE), "ibv_modify_qp");
  for (int left = tally.status || plan->resigns ? plan->receives : 0; left > 0; left--)
    tally.flushes += next_completion().status == IBV_WC_WR_FLUSH_ERR;
  if (plan->destroys) must(!ibv_destroy_qp(qp) && (!peer || !ibv_destroy_qp(peer)), "ibv_destroy_qp");
  return tally;
}

static Tally carry_out(const Plan* plan) {
  Tally first = {0};
  int failed = 0;
  struct ibv_ah_attr path = first_path(plan);
  for (int count = 0; count < plan->qps; count++) {
    const Tally tally =
        plan->handle ? (Tally){.error = ibv_create_ah(pd, &path) ? 0 : errno} : try_qp(plan, path);
    if (!failed) first = tally;
    failed += tally.error || tally.status;
    if (plan->lid) path.dlid++;
    if (plan->address && ++path.grh.dgid.raw[15] == 0) path.grh.dgid.raw[14]++;
  }
  first.failed = failed;
  return first;
}

// Reads options up to the next "+".
static Plan next_plan(int argc, char** argv) {
  Plan plan = {.gid_index = 1, .qps = 1, .times = 1};
  for (int option = 0; (option = getopt(argc, argv, "+g:p:l:arn:w:t:R:edhc")) != -1;) {
    if (option == '?') exit(2);
    if (option == 'g') plan.gid_index = atoi(optarg);
    if (option == 'p') plan.address = optarg;
    if (option == 'l') plan.lid = atoi(optarg);
    if (option == 'n') plan.qps = atoi(optarg);
    if (option == 'w') plan.work = optarg;
    if (option == 't') plan.times = atoi(optarg);
    if (option == 'R') plan.receives = atoi(optarg);
    plan.handle |= option == 'a';
    plan.retries |= option == 'r';
    plan.resigns |= option == 'e';
    plan.destroys |= option == 'd';
    plan.hangs |= option == 'h';
    plan.catches |= option == 'c';
  }
  return plan;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  open_device(argv[1]);
  sigset_t cancellation;
  sigemptyset(&cancellation);
  sigaddset(&cancellation, SIGTERM);
  bool failed = false;
  for (optind = 2; optind <= argc; optind++) {
    const Plan plan = next_plan(argc, argv);
    const Tally tally = carry_out(&plan);
    if (plan.catches) sigprocmask(SIG_BLOCK, &cancellation, NULL);
    print(&tally);
    if (plan.catches) sigwaitinfo(&cancellation, NULL);
    failed |= tally.failed > 0;
    if (plan.hangs) pause();
  }
  return failed;
}
