// When each batch job and pod lived, and the most that each job has held, kept beyond their ends.
#pragma once

#include <span>

#include "analysis/selection.h"

namespace verbscope {

inline constexpr size_t kMostJobsWithPeaks = 256;  // Besides those that hold a device now.
inline constexpr size_t kMostOtherWorkloads = 1024;

inline bool is_workload(const Owner& owner) { return !owner.job_id().empty() || !owner.pod_uid.empty(); }

// HTCondor names a cgroup after its slot, in which one job follows another.
inline bool is_slot(const Owner& owner) { return owner.batch_job_id.starts_with("slot"); }

// Takes in the sample's processes, new events and list of cgroups. Returns whether anything changed.
bool follow_workloads(History& history, const Snapshot& snapshot, const Measurement& now,
                      std::span<const Event> new_events);

void note_lost_failure(History& history, const Owner& owner);

// Adds what another agent knows of a workload.
void join_workload(History& history, WorkloadHistory workload);

// `id` is as a user types it. Where it names several jobs, as the tasks of an array, each peak is their
// highest.
std::vector<JobPeak> peaks_of_job(const History& history, std::string_view id);

// Of the jobs or pods that the filter names.
std::vector<std::string> peers_of(const History& history, const Filter& filter);
std::vector<LikeEnds> ends_of(const History& history, const Filter& filter);

// Whether the job's own use took that share of the limit, or more. Contexts never count: a job takes all of
// an Omni-Path adapter's by design, and a cgroup's `hca_handle` is usually set to just what the job needs.
bool came_near(const JobPeak& peak, double near);

}  // namespace verbscope
