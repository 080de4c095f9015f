#include "analysis/history/workloads.h"

#include "analysis/causes/exhaustion.h"
#include "analysis/selection.h"
#include "analysis/usage/owner.h"

namespace verbscope {

namespace {

std::vector<JobPeak> figures_of(const OwnerReport& job, const Measurement& now, const History& history) {
  std::vector<JobPeak> figures;
  const auto add = [&figures](const std::string& device, std::string_view name, Count value, Count limit) {
    if (value > 0U) figures.push_back({device, std::string(name), *value, limit});
  };
  add("", kProcessesFigure, job.processes, {});
  for (const auto& [name, usage] : job.usage) {
    const DeviceReport& device = *find_by(now.devices, &DeviceReport::name, name);
    for (const Resource resource : kResources)
      add(name, name_of(resource), usage.used[resource], limit_in_force(device, resource, history.limits));
    add(name, kBufferBytesFigure, plus(usage.qp_bytes, usage.cq_bytes), {});
    add(name, kRegisteredBytesFigure, usage.registered_bytes, device.registered_limit_bytes);
  }
  for (const LimitUse& use : job.limits) {
    if (use.quota) add(use.device, name_of(use.kind), use.quota->used, use.quota->limit);
  }
  return figures;
}

bool raise_to(std::vector<JobPeak>& peaks, JobPeak now) {
  const auto known = std::ranges::find_if(
      peaks, [&](const JobPeak& peak) { return peak.device == now.device && peak.figure == now.figure; });
  if (known != peaks.end() && known->most >= now.most) return false;
  (known != peaks.end() ? *known : peaks.emplace_back()) = std::move(now);
  return true;
}

bool add_peer(std::vector<std::string>& peers, const std::string& peer) {
  constexpr size_t kMostPeers = 16;
  const bool is_added = peers.size() < kMostPeers && std::ranges::count(peers, peer) == 0;
  if (is_added) peers.push_back(peer);
  return is_added;
}

// How much an end has to say of why a job failed.
int worth_of(const LikeEnds& ends) {
  const ProcessEnd& how = ends.how;
  if (how.died_by_itself()) return 3;
  return how.was_told_to_stop || how.exit_code == 0U ? 0 : how.signal ? 2 : 1;
}

// A job's steps end one after another, so only ends that are close in time are counted together. The last few
// always stay, since a job that fails stops there.
void add_ends(std::vector<LikeEnds>& all, const LikeEnds& more, size_t most_kept = 12) {
  constexpr ptrdiff_t kLastFew = 4;
  constexpr double kCloseSeconds = 10;
  const auto same = std::ranges::find_if(all, [&](const LikeEnds& known) {
    return known.how.is_like(more.how) && std::abs(more.time - known.time) < kCloseSeconds;
  });
  if (same == all.end()) {
    all.push_back(more);
  } else {
    if (more.time < same->time) std::tie(same->how, same->time) = std::tie(more.how, more.time);
    same->last_time = std::max(same->last_time, more.last_time);
    same->count += more.count;
  }
  std::ranges::stable_sort(all, {}, &LikeEnds::time);
  if (all.size() > most_kept)
    all.erase(std::ranges::min_element(all.begin(), all.end() - kLastFew, {}, worth_of));
}

void note_user(WorkloadHistory& workload, std::optional<uint32_t> uid) {
  if (is_slot(workload.owner) && uid && uid != workload.uid) {
    workload.uid = uid;
    workload.peaks.clear();  // They were another user's.
    workload.peers.clear();
    workload.ends.clear();
  }
  if (!workload.uid) workload.uid = uid;
}

// A job that runs in a pod is the job.
using WorkloadId = std::tuple<std::string, std::string, std::string>;
WorkloadId id_of(const Owner& owner) {
  return {owner.slurm_job_id, owner.batch_job_id, owner.job_id().empty() ? owner.pod_uid : ""};
}

WorkloadHistory* find_workload(History& history, const Owner& owner) {
  const auto found = std::ranges::find(history.workloads, id_of(owner),
                                       [](const WorkloadHistory& known) { return id_of(known.owner); });
  return found == history.workloads.end() ? nullptr : &*found;
}

// The history's workloads by their ids, since any user with a cgroup of their own can make thousands of pods.
class Workloads {
 public:
  explicit Workloads(History& history) : history_(history) {}

  // One that is new was not in the last list of cgroups, and so began after that.
  WorkloadHistory& note_alive(const Owner& owner, std::optional<uint32_t> uid) {
    std::vector<WorkloadHistory>& all = history_.workloads;
    if (places_.empty()) {
      for (size_t place = 0; place < all.size(); ++place) places_.emplace(id_of(all[place].owner), place);
    }
    const auto [known, is_new] = places_.try_emplace(id_of(owner), all.size());
    if (is_new) all.push_back({.since = history_.cgroups_listed_at});
    WorkloadHistory& workload = all[known->second];
    if (is_new || !owner.pod_name.empty()) workload.owner = owner;
    workload.owner.container_name.clear();
    note_user(workload, uid);
    workload.until.reset();
    return workload;
  }

 private:
  History& history_;
  std::map<WorkloadId, size_t> places_;
};

// A job's life is that of its cgroup, and not that of the processes which a sample finds. A later step of the
// job may open a device and fail within a second, while no agent runs.
void take_in_cgroups(History& history, Workloads& workloads, const Snapshot& snapshot,
                     const Measurement& now) {
  std::set<WorkloadId> alive;
  for (const std::string& path : snapshot.leaf_cgroups) {
    const Owner owner = owner_of({.cgroups = {path}}, {snapshot.pods, now.job_patterns});
    if (is_workload(owner) && alive.insert(id_of(owner)).second) workloads.note_alive(owner, std::nullopt);
  }
  history.cgroups_listed_at = history.watched ? std::max(now.taken_at, history.watched->until) : now.taken_at;
  for (WorkloadHistory& workload : history.workloads) {
    if (!workload.until && !alive.contains(id_of(workload.owner))) workload.until = history.cgroups_listed_at;
  }
}

// Of those for which `counts` holds, the first in the list go.
void keep_at_most(History& history, size_t most, const auto& counts) {
  uint64_t excess = minus(static_cast<uint64_t>(std::ranges::count_if(history.workloads, counts)), most);
  if (excess == 0) return;
  std::vector<WorkloadHistory> kept;
  for (WorkloadHistory& workload : history.workloads) {
    if (excess == 0 || !counts(workload)) {
      kept.push_back(std::move(workload));
      continue;
    }
    --excess;
    // It must not pass for a new one when it is seen again.
    if (!workload.until) history.cgroups_listed_at = 0;
  }
  history.workloads = std::move(kept);
}

}  // namespace

bool follow_workloads(History& history, const Snapshot& snapshot, const Measurement& now,
                      std::span<const Event> new_events) {
  bool has_changed = !snapshot.leaf_cgroups.empty();
  Workloads workloads(history);
  for (const Event& event : new_events) {
    if (is_workload(event.owner)) workloads.note_alive(event.owner, event.uid);
  }
  if (snapshot.calls) {
    for (const NewPeer& connected : snapshot.calls->new_peers) {
      const Owner owner = owner_of({.cgroups = connected.cgroups}, {snapshot.pods, now.job_patterns});
      if (is_workload(owner))
        has_changed |= add_peer(workloads.note_alive(owner, connected.uid).peers, connected.peer);
    }
    for (const NewEnds& ended : snapshot.calls->new_ends) {
      const Owner owner = owner_of({.cgroups = ended.cgroups}, {snapshot.pods, now.job_patterns});
      if (!is_workload(owner)) continue;
      add_ends(workloads.note_alive(owner, ended.uid).ends, ended.ends);
      has_changed = true;
    }
  }
  std::set<WorkloadId> holding;
  for (const ProcessReport& process : now.processes) {
    if (is_workload(process.owner) && holding.insert(id_of(process.owner)).second)
      workloads.note_alive(process.owner, process.facts.uid);
  }
  for (const OwnerReport& job : now.owners) {
    if (job.owner.job_id().empty() || job.processes == 0) continue;
    WorkloadHistory& workload = workloads.note_alive(job.owner, std::nullopt);
    for (JobPeak& figure : figures_of(job, now, history))
      has_changed |= raise_to(workload.peaks, std::move(figure));
  }
  if (!snapshot.leaf_cgroups.empty()) take_in_cgroups(history, workloads, snapshot, now);
  if (!has_changed && new_events.empty()) return false;

  const auto is_holding = [&](const WorkloadHistory& workload) {
    return holding.contains(id_of(workload.owner));
  };
  // The order in which they make room: those that have ended, then those that hold no device.
  std::ranges::stable_sort(history.workloads, {}, [&](const WorkloadHistory& it) {
    return it.until ? 0 : is_holding(it) ? 2 : 1;
  });
  keep_at_most(history, kMostJobsWithPeaks,
               [&](const WorkloadHistory& it) { return !it.peaks.empty() && !is_holding(it); });
  keep_at_most(history, kMostOtherWorkloads, [](const WorkloadHistory& it) { return it.peaks.empty(); });
  return true;
}

void note_lost_failure(History& history, const Owner& owner) {
  if (WorkloadHistory* workload = is_workload(owner) ? find_workload(history, owner) : nullptr)
    workload->has_lost_failures = true;
}

void join_workload(History& history, WorkloadHistory workload) {
  WorkloadHistory* known = find_workload(history, workload.owner);
  if (known == nullptr) return history.workloads.push_back(std::move(workload));
  known->until = workload.until;
  known->has_lost_failures |= workload.has_lost_failures;
  note_user(*known, workload.uid);
  for (JobPeak& peak : workload.peaks) raise_to(known->peaks, std::move(peak));
  for (const std::string& peer : workload.peers) add_peer(known->peers, peer);
  // Beside the agent that it was to replace, the other has seen the same ends.
  const double known_until = known->ends.empty() ? 0 : known->ends.back().last_time + 1;
  for (const LikeEnds& ends : workload.ends) {
    if (ends.time > known_until) add_ends(known->ends, ends);
  }
}

std::vector<LikeEnds> ends_of(const History& history, const Filter& filter) {
  constexpr size_t kMostOfAList = 64;
  std::vector<LikeEnds> all;
  for (const WorkloadHistory& workload : history.workloads) {
    if (!filter.names_workload() || !filter.matches(workload.owner) ||
        (filter.uid && filter.uid != workload.uid))
      continue;
    for (const LikeEnds& ends : workload.ends) {
      if (ends.last_time >= filter.since.value_or(0)) add_ends(all, ends, kMostOfAList);
    }
  }
  return all;
}

std::vector<std::string> peers_of(const History& history, const Filter& filter) {
  std::vector<std::string> peers;
  for (const WorkloadHistory& job : history.workloads) {
    if (!filter.matches(job.owner)) continue;
    for (const std::string& peer : job.peers) add_peer(peers, peer);
  }
  return peers;
}

std::vector<JobPeak> peaks_of_job(const History& history, std::string_view id) {
  std::vector<JobPeak> highest;
  for (const WorkloadHistory& job : history.workloads) {
    if (!is_of_job(job.owner, id)) continue;
    for (const JobPeak& peak : job.peaks) raise_to(highest, peak);
  }
  return highest;
}

bool came_near(const JobPeak& peak, double near) {
  if (peak.figure == name_of(Resource::Context) || peak.figure == name_of(LimitKind::CgroupHandles))
    return false;
  return LimitUse{.quota = quota_of(peak.most, peak.limit)}.ratio() >= near;
}

}  // namespace verbscope
