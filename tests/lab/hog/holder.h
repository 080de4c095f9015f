// Creates verbs objects and counts them. Nothing is freed: the process's end does that.
#pragma once

#include <infiniband/verbs.h>

#include "plan.h"

typedef struct Holder Holder;

// Each step returns false when it was refused, and notes the call in the holder.
typedef bool Step(Holder* holder);

struct Holder {
  struct ibv_device** devices;
  const Load* load;
  struct ibv_device* device;
  struct ibv_pd* pd;  // Of the newest context, like the CQ.
  struct ibv_cq* cq;
  char* memory;  // Of the newest MR.

  long contexts, qps, mrs;  // A context counts only once it has got everything.
  const char* failed_call;  // Null while nothing was refused.
  int error;
  long refusals;
  Step* failed_step;  // The innermost one.
};

Step add_context, add_qp, add_mr, add_devx_qp;
Step cycle_qp, cycle_context;  // Create and destroy again.

bool add_load(Holder* holder, const Load* load);
bool repeat(Step* step, Holder* holder, long times);
bool refused(Holder* holder, const char* call);

void use_old_abi(void);  // Before the first device is opened.
