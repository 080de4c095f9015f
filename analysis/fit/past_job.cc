#include "analysis/fit/past_job.h"

#include "analysis/drivers/driver.h"
#include "analysis/usage/owner.h"

namespace verbscope {
namespace {

// A figure has no peak if it was always 0, and also if it was never known.
class Peaks {
 public:
  explicit Peaks(const std::vector<JobPeak>& all) : all_(all) {}

  const JobPeak* find(std::string_view figure, const std::string& device = "") const {
    const auto found = std::ranges::find_if(
        all_, [&](const JobPeak& it) { return it.device == device && it.figure == figure; });
    return found == all_.end() ? nullptr : &*found;
  }

  uint64_t processes() const { return find(kProcessesFigure) == nullptr ? 0 : find(kProcessesFigure)->most; }

  Amount average(std::string_view figure, const std::string& device) const {
    const JobPeak* peak = find(figure, device);
    if (peak == nullptr) return std::nullopt;
    return static_cast<double>(peak->most) / static_cast<double>(processes());
  }

  Amount of_fullest_process(LimitKind kind) const {
    const JobPeak* peak = find(name_of(kind));
    return peak == nullptr ? std::nullopt : Amount(static_cast<double>(peak->most));
  }

  Count limit(LimitKind kind) const {
    const JobPeak* peak = find(name_of(kind));
    return peak == nullptr ? std::nullopt : peak->limit;
  }

 private:
  const std::vector<JobPeak>& all_;
};

// Whether a resource that has no peak was not held, as opposed to not counted.
bool was_never_held(Resource resource, const Peaks& peaks, const DeviceReport& device) {
  if (resource == Resource::Context) return false;
  if (resource == Resource::Uar) return !device.driver->uar_bar;
  if (resource == Resource::Qp && peaks.find(name_of(Resource::Cq), device.name) != nullptr) return false;
  const bool is_rare = resource == Resource::Srq || resource == Resource::CmId || resource == Resource::Ah;
  return is_rare || device.resources[resource].used;
}

DeviceDemand demand_on(const std::string& name, const Peaks& peaks, const Report& now) {
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, name);
  DeviceDemand demand{.cgroup_objects = peaks.average(name_of(LimitKind::CgroupObjects), name),
                      .registered_bytes = peaks.average(kRegisteredBytesFigure, name)};
  for (const Resource resource : kResources) {
    demand.objects[resource] = peaks.average(name_of(resource), name);
    if (!demand.objects[resource] && device != nullptr && was_never_held(resource, peaks, *device))
      demand.objects[resource] = 0;
  }
  if (demand.objects[Resource::Mr] == 0) demand.registered_bytes = 0;
  return demand;
}

PastJob past_job_of(const WorkloadHistory& job, const Report& now) {
  const Peaks peaks(job.peaks);
  PastJob past{.processes = peaks.processes(),
               .demand = {.pinned_bytes = peaks.of_fullest_process(LimitKind::Memlock),
                          .open_files = peaks.of_fullest_process(LimitKind::OpenFiles),
                          .mappings = peaks.of_fullest_process(LimitKind::MapCount),
                          // The cgroup's peak may include other jobs, if it was one above the job's own.
                          .upper_bounds = {LimitKind::CgroupObjects}}};
  double buffer_bytes = 0;
  for (const JobPeak& peak : job.peaks) {
    if (peak.device.empty()) continue;
    if (!past.demand.devices.contains(peak.device))
      past.demand.devices[peak.device] = demand_on(peak.device, peaks, now);
    if (peak.figure == kBufferBytesFigure)
      buffer_bytes += peaks.average(peak.figure, peak.device).value_or(0);
    const auto kind = limit_kind_named(peak.figure);
    if (kind == LimitKind::CgroupHandles || kind == LimitKind::CgroupObjects)
      past.cgroup_limits.push_back({.kind = *kind, .device = peak.device, .quota = quota_of(0, peak.limit)});
  }
  past.demand.memory_bytes = past.demand.queue_bytes = buffer_bytes;

  ProcessReport& process = past.report.processes.emplace_back(ProcessReport{.owner = job.owner});
  process.facts.limits = ProcessLimits{.memlock_bytes = peaks.limit(LimitKind::Memlock),
                                       .open_files = peaks.limit(LimitKind::OpenFiles)};
  process.facts.pinned_bytes = process.facts.open_files = process.facts.mappings = 0;
  past.report.cgroups_known = true;
  return past;
}

}  // namespace

std::optional<PastJob> past_job_in(const History& history, const std::string& jobs, const Report& now) {
  const auto has_peaks = [&](const WorkloadHistory& job) {
    return is_of_job(job.owner, jobs) && Peaks(job.peaks).processes() > 0;
  };
  const auto job = std::find_if(history.workloads.rbegin(), history.workloads.rend(), has_peaks);
  if (job == history.workloads.rend()) return std::nullopt;
  PastJob past = past_job_of(*job, now);
  past.met_a_limit = std::ranges::any_of(history.events, [&](const Event& event) {
    return event.outcome != EventOutcome::Probe && event.limit_kind() &&
           event.owner.job_id() == job->owner.job_id() && event.last_time >= job->since;
  });
  return past;
}

}  // namespace verbscope
