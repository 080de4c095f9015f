// An agent's history, advanced by samples that a test describes.
#pragma once

#include "analysis/history/history.h"
#include "analysis/history/watched.h"
#include "tests/unit/support/scene.h"

namespace verbscope {

struct WatchingAgent {
  static std::string cgroup_of(int job) {
    return "/system.slice/slurmstepd.scope/job_" + std::to_string(job);
  }

  // It is in the next sample. No limit explains it, unless the test adds one.
  FailedCall& fail(int job, Pid pid, uint32_t uid = 1000) {
    return calls.failed.emplace_back(FailedCall{.time = now + 1,
                                                .device = "rxe0",
                                                .call = "ibv_create_qp",
                                                .resource = "qp",
                                                .error = "EINVAL",
                                                .pid = pid,
                                                .uid = uid,
                                                .cgroups = {cgroup_of(job)}});
  }

  void get_past(Pid pid, bool is_retry) {
    calls.recoveries.push_back({pid, "rxe0", "ibv_create_qp", "qp", "EINVAL", "", is_retry});
  }

  // `jobs` are those whose cgroups exist. Without it the sample has no list of cgroups.
  Advanced sample(double seconds_later = 15, const std::optional<std::vector<int>>& jobs = std::nullopt) {
    now += seconds_later;
    Snapshot snapshot = scene.snapshot;
    snapshot.taken_at = now + clock_error;
    if (calls.since == 0) calls.since = snapshot.taken_at;
    snapshot.calls = calls;
    calls.failed.clear();
    calls.recoveries.clear();
    calls.new_ends.clear();
    if (jobs) snapshot.leaf_cgroups = {"/init.scope"};
    for (const int job : jobs.value_or(std::vector<int>())) snapshot.leaf_cgroups.push_back(cgroup_of(job));
    const Step step{is_new ? 0 : seconds_later, keep_seconds, RecorderStatus()};
    is_new = false;
    Advanced next = advance(history, snapshot, measure(snapshot, {}), earlier, step);
    std::tie(history, earlier) = std::tie(next.history, next.earlier);
    return next;
  }

  void restart() {
    history.recorder.reset();
    earlier = {};
    calls = {};
    is_new = true;
  }

  // The reasons for which an answer to that question cannot be an all-clear.
  std::vector<GapReason> gaps(const Filter& filter = {}) const {
    std::vector<GapReason> reasons;
    for (const Gap& gap : coverage_of(history, filter, now + clock_error).gaps)
      reasons.push_back(gap.reason.value());
    return reasons;
  }

  Scene scene;
  History history;
  EarlierSample earlier;
  CallWatch calls;
  double now = 1000;
  double clock_error = 0;
  double keep_seconds = 7 * 24 * 3600;
  bool is_new = true;
};

}  // namespace verbscope
