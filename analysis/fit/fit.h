// How many more processes like a given one fit, and what stops the next.
#pragma once

#include <string>
#include <vector>

#include "analysis/fit/job.h"

namespace verbscope {

struct FitRequest {
  uint64_t processes = 1;
  Count qps_per_process;
};

struct FitLimit {
  LimitUse use;
  bool is_per_process = false;  // Each has its own such limit, so `need` and `room` are of one.
  Count need;
  bool need_is_upper_bound = false;  // A need above the room then gives "cannot tell", and not "no".
  Count room;
  bool room_is_upper_bound = false;
  // The firmware has refused below this limit, so `room` may be too high.
  // `fit` then answers "no" or "cannot tell".
  bool has_refused = false;
  // The need is within a `room` that is an upper bound, but beyond the part of it that is counted on.
  bool is_too_close = false;
  Count max_processes;  // Empty if any number fit, or if that cannot be told.

  bool is_known() const {
    return need && room && (need <= room ? !has_refused && !is_too_close : !need_is_upper_bound);
  }
};

// What all the processes would hold together.
struct FitTotals {
  Count qps;
  Count mrs;
  Count uars;
  Count queue_bytes;
  Count memory_bytes;
  Count firmware_memory_bytes;  // Empty where no firmware is known to take any.
  bool firmware_memory_is_upper_bound = false;
};

struct Fit {
  FitRequest request;
  std::optional<bool> fits;      // Empty if no known limit says no, but some limit or need is not known.
  std::vector<FitLimit> limits;  // The tightest first, and the unknown last.
  FitTotals totals;
  bool needs_own_memory_limit = false;  // It is a batch job, whose memory limit comes with its request.
  bool is_from_peaks = false;           // They lack most of the processes' memory.

  // Null if no known limit stops any number.
  const FitLimit* tightest() const {
    return !limits.empty() && limits.front().max_processes ? limits.data() : nullptr;
  }

  // Whether fewer may fit than the tightest limit says.
  bool room_is_upper_bound() const {
    const auto may_stop_sooner = [](const FitLimit& limit) { return !limit.is_known() || limit.has_refused; };
    return tightest() != nullptr &&
           (is_from_peaks || tightest()->room_is_upper_bound || std::ranges::any_of(limits, may_stop_sooner));
  }
};

Fit check_fit(const FitBasis& basis, const Report& now, const FitRequest& request);

// What to know and what to do about an answer, in words for people.
struct FitAdvice {
  std::vector<std::string> caveats;  // Why a figure is in doubt or missing.
  std::vector<Fix> fixes;            // For each limit that says no.
};

FitAdvice advice_for(const Fit& fit, const FitBasis& basis, const Report& now);

}  // namespace verbscope
