// Creates verbs objects and counts them. What it holds is freed by the process's end.
#pragma once

#include <infiniband/verbs.h>

#include "plan.h"

typedef struct Holder Holder;
typedef struct DevxQp DevxQp;

// Each step returns false when it was refused, and notes the call in the holder.
typedef bool Step(Holder* holder);

struct Holder {
  struct ibv_device** devices;
  const Load* load;
  struct ibv_device* device;
  struct ibv_pd* pd;  // Of the newest context, like the CQ.
  struct ibv_cq* cq;
  DevxQp* devx_qp;                       // The newest.
  const struct mlx5dv_devx_uar* cq_uar;  // Shared by the newest context's DEVX CQs.
  char* memory;                          // Of the newest MR.

  long contexts, qps, mrs;  // A context counts only once it has got everything.
  const char* failed_call;  // Null while nothing was refused.
  int error;
  long refusals;
  Step* failed_step;  // The innermost one.
};

Step add_context, add_qp, add_mr, add_devx_qp, add_devx_cq, drop_devx_qp, add_perf_ring;
Step cycle_qp, cycle_context;  // Create and destroy again.

bool add_load(Holder* holder, const Load* load);
bool repeat(Step* step, Holder* holder, long times);
bool refused(Holder* holder, const char* call);

void use_old_abi(void);  // Before the first device is opened.
