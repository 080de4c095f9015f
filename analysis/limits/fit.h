// How many more processes like a given one fit, and what stops the next.
#pragma once

#include "analysis/limits/demand.h"

namespace verbscope {

struct FitRequest {
  uint64_t processes = 1;
  Count qps_per_process;
};

struct FitLimit {
  LimitUse use;
  bool is_per_process = false;  // Each has its own such limit, so `need` and `room` are of one.
  Count need;
  bool need_is_upper_bound = false;  // Then the limit can say yes, but never no.
  Count room;
  Count max_processes;  // Empty if any number fit, or if that cannot be told.

  bool is_known() const { return need && room && (need <= room || !need_is_upper_bound); }
};

struct Fit {
  FitRequest request;
  std::optional<bool> fits;      // Empty if no known limit says no, but some limit is not known.
  std::vector<FitLimit> limits;  // The tightest first, and the unknown last.

  // Null if no known limit stops any number.
  const FitLimit* tightest() const {
    return !limits.empty() && limits.front().max_processes ? limits.data() : nullptr;
  }
};

Fit check_fit(const Workload& like, const Report& now, const FitRequest& request);

}  // namespace verbscope
