// A library for LD_PRELOAD. Soft-RoCE takes a retry count of 7 to mean "for ever" (rxe_completer in the
// kernel's sw/rxe/rxe_comp.c), and adapters do not. perftest and ibv_rc_pingpong always ask for 7.
#include <dlfcn.h>
#include <infiniband/verbs.h>

int ibv_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* wanted, int mask) {
  int (*next)(struct ibv_qp*, struct ibv_qp_attr*, int) = dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");
  struct ibv_qp_attr attributes = *wanted;
  if (mask & IBV_QP_RETRY_CNT && attributes.retry_cnt == 7) attributes.retry_cnt = 6;
  return next(qp, &attributes, mask);
}
