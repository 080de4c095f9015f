// The processes that `fit` goes by, and what each of a larger number of them would take.
#pragma once

#include "analysis/fit/demand.h"
#include "analysis/fit/past_job.h"

namespace verbscope {

// Like processes of one owner at one moment. A job's other programs, such as its launcher, are left out.
struct Job {
  const Report* report = nullptr;
  std::vector<const ProcessReport*> ranks;  // The one that holds the most comes first. Never empty.

  const ProcessReport& largest() const { return *ranks.front(); }
};

// A process is picked if it matches any of these.
struct JobSelector {
  std::vector<Pid> pids;
  std::vector<std::string> jobs;
  std::vector<std::string> pods;

  bool empty() const { return pids.empty() && jobs.empty() && pods.empty(); }
  bool picks(const ProcessReport& process) const;
};

// The owners of the processes that `picks` picks, each once.
std::set<Owner> owners_picked(const Report& report, const std::function<bool(const ProcessReport&)>& picks);

// The ranks among the processes of those owners. Empty if they have none.
std::optional<Job> job_of(const Report& report, const std::set<Owner>& owners);

// What `fit` goes by.
struct FitBasis {
  Job job;
  std::optional<Job> smaller;     // The same program with fewer ranks. The two then show how a rank grows.
  bool is_new_job = false;        // The processes are to get cgroups of their own, also while `job` runs.
  const PastJob* past = nullptr;  // Then `job` is its one process, which has only an owner and limits.
};

inline FitBasis basis_of(const PastJob& past) {
  return {.job = {&past.report, {past.report.processes.data()}}, .is_new_job = true, .past = &past};
}

// What each rank takes. A limit that they share is held against their average, and one that each has for
// itself against the largest.
class RankDemand {
 public:
  // With `qps` QPs each if that is given, which it is not for two jobs or a past one. `basis` must outlive
  // it.
  RankDemand(const FitBasis& basis, Count qps);

  // UARs take far longer to work out than the rest, and are right only `with_uars`.
  Demand among(uint64_t processes, bool with_uars = true) const;

 private:
  void bend_uars(Demand& line, double steps) const;

  const FitBasis& basis_;
  Demand of_job_;
  Demand of_smaller_;
  mutable std::map<Count, Demand> of_job_by_qps_;  // Each device's search asks for much the same.
  Demand of_smaller_with_more_qps_;                // With as many as a rank of the larger job has.
};

}  // namespace verbscope
