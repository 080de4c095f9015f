#include "analysis/fit/fit.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "analysis/causes/causes.h"
#include "analysis/causes/exhaustion.h"
#include "analysis/drivers/driver.h"
#include "analysis/fit/demand.h"
#include "analysis/usage/owner.h"
#include "analysis/usage/process_limits.h"
#include "analysis/wording.h"
#include "base/find_by.h"

namespace verbscope {
namespace {

// The host memory that an adapter's firmware takes for more QPs. No cgroup is charged for it.
//
// The firmware does not say what its pages are for. But two moments with different numbers of QPs tell the
// cost of one, with the MRs and CQs that come with it: 40 MiB more beside 10,000 more QPs are 4 KiB each.
// With one moment only, all its pages are shared out among the QPs, which overstates their cost by the
// pages that the firmware took at its start.
class FirmwareCost {
 public:
  // `moments` are reports of the same adapters.
  explicit FirmwareCost(const std::vector<const Report*>& moments);

  // 0 where no firmware is known to take any.
  double bytes_for(const Demand& demand) const;
  bool is_upper_bound_for(const Demand& demand) const;

 private:
  struct Cost {
    double bytes_per_qp = 0;
    bool is_upper_bound = false;
  };

  std::map<std::string, Cost> devices_;
};

FirmwareCost::FirmwareCost(const std::vector<const Report*>& moments) {
  std::map<std::string, std::map<uint64_t, uint64_t>> bytes_by_qps;
  for (const Report* moment : moments) {
    for (const DeviceReport& device : moment->devices) {
      const Count qps = device.resources[Resource::Qp].used;
      if (qps > 0U && device.firmware_memory_bytes > 0U)
        bytes_by_qps[device.name].emplace(*qps, *device.firmware_memory_bytes);
    }
  }
  for (const auto& [name, points] : bytes_by_qps) {
    const auto [most_qps, most_bytes] = *points.rbegin();
    Cost& cost = devices_[name] = {static_cast<double>(most_bytes) / static_cast<double>(most_qps), true};
    // The firmware may keep the pages of a job that has ended, so the steepest rise counts. A few QPs of
    // difference, as a job makes while it runs, say more of the size of the firmware's batches.
    for (const auto& [qps, bytes] : points) {
      if (bytes >= most_bytes || 4 * qps > 3 * most_qps) continue;
      const double slope = static_cast<double>(most_bytes - bytes) / static_cast<double>(most_qps - qps);
      cost = {cost.is_upper_bound ? slope : std::max(slope, cost.bytes_per_qp), false};
    }
  }
}

double FirmwareCost::bytes_for(const Demand& demand) const {
  double bytes = 0;
  for (const auto& [name, device] : demand.devices) {
    if (devices_.contains(name))
      bytes += devices_.at(name).bytes_per_qp * device.objects[Resource::Qp].value_or(0);
  }
  return bytes;
}

bool FirmwareCost::is_upper_bound_for(const Demand& demand) const {
  return std::ranges::any_of(demand.devices, [this](const auto& named) {
    return named.second.objects[Resource::Qp] > 0 && devices_.contains(named.first) &&
           devices_.at(named.first).is_upper_bound;
  });
}

constexpr uint64_t kMostProcesses = uint64_t{1} << 40;

void empty_out(Cgroup& cgroup) {
  for (RdmaQuota& quota : cgroup.rdma) {
    if (quota.handles) quota.handles->used = 0;
    if (quota.objects) quota.objects->used = 0;
  }
  if (cgroup.memory) cgroup.memory->used = 0;
}

class FitCheck {
 public:
  FitCheck(const FitBasis& basis, const Report& now, const FitRequest& request)
      : basis_(basis),
        like_(basis.job.largest()),
        then_(*basis.job.report),
        now_(now),
        firmware_({&now, &then_, basis.smaller ? basis.smaller->report : &now}),
        ranks_(basis, request.qps_per_process),
        demand_(ranks_.among(request.processes)),
        fit_{.request = request, .is_from_peaks = basis.past != nullptr} {}

  Fit run() && {
    for (const LimitUse& use : shared_limits()) add_shared(use);
    for (const LimitUse& use : process_limits(like_.facts, now_.host)) add_own(use);
    add_totals();

    std::ranges::stable_sort(fit_.limits, {}, [](const FitLimit& limit) {
      return std::pair(!limit.max_processes && !limit.is_known(), limit.max_processes.value_or(UINT64_MAX));
    });
    if (fit_.tightest() != nullptr && fit_.tightest()->max_processes < fit_.request.processes) {
      fit_.fits = false;
    } else if (std::ranges::all_of(fit_.limits, &FitLimit::is_known) &&
               (basis_.past == nullptr || !basis_.past->met_a_limit)) {
      fit_.fits = true;
    }
    return std::move(fit_);
  }

 private:
  // A job's own cgroup ends with it. The next is taken to get one with the same limits, as a pod or a service
  // does. But a batch job's memory limit comes from its own request, and often grows with its ranks.
  std::vector<Cgroup> cgroups_to_come() {
    std::vector<Cgroup> cgroups = now_.cgroups;
    std::ranges::copy_if(then_.cgroups, std::back_inserter(cgroups), [&](const Cgroup& cgroup) {
      return find_cgroup(now_.cgroups, cgroup.path) == nullptr;
    });
    for (Cgroup& cgroup : cgroups) {
      const Owner owner = owner_of({.cgroups = {cgroup.path}}, {{}, now_.job_patterns});
      const bool is_a_jobs = !owner.job_id().empty() || !owner.pod_uid.empty();
      if (find_cgroup(now_.cgroups, cgroup.path) != nullptr && !(basis_.is_new_job && is_a_jobs)) continue;
      empty_out(cgroup);
      if (owner.job_id().empty() || !cgroup.memory) continue;
      fit_.needs_own_memory_limit |= (like_.facts.memory_cgroup + "/").starts_with(cgroup.path + "/");
      cgroup.memory.reset();
    }
    std::ranges::sort(cgroups, {}, &Cgroup::path);
    return cgroups;
  }

  // The limits of a cgroup that has ended are known only if they were read then.
  bool knows_cgroups() const {
    const auto lives = [&](const std::string& path) { return find_cgroup(now_.cgroups, path) != nullptr; };
    return now_.cgroups_known &&
           (then_.cgroups_known || (lives(like_.facts.rdma_cgroup) && lives(like_.facts.memory_cgroup)));
  }

  std::vector<LimitUse> shared_limits() {
    // Each rank may use a device of its own.
    ProcessReport on_all_devices{.facts = like_.facts};
    for (const auto& [name, device] : demand_.devices) on_all_devices.shares.try_emplace(name);

    const auto cgroups = cgroups_to_come();
    std::vector<LimitUse> limits = cgroup_limits(on_all_devices, cgroups, knows_cgroups());
    if (basis_.past != nullptr) std::ranges::copy(basis_.past->cgroup_limits, std::back_inserter(limits));
    for (const auto& [name, share] : on_all_devices.shares) {
      if (const DeviceReport* device = find_by(now_.devices, &DeviceReport::name, name)) {
        limits.insert(limits.end(), device->limits.begin(), device->limits.end());
      } else {
        limits.push_back({.kind = LimitKind::Device, .device = name, .resource = Resource::Context});
      }
    }
    std::ranges::move(memory_limits(like_.facts, cgroups, now_.host), std::back_inserter(limits));
    return limits;
  }

  Amount need_of_each(const LimitUse& use, const Demand& demand, bool with_firmware) const {
    const Amount need = need_at(use, demand);
    return need && with_firmware ? Amount(*need + firmware_.bytes_for(demand)) : need;
  }

  // The most processes for which `fits(their number, what each of so many takes)` holds.
  uint64_t most_processes(const LimitUse& use,
                          const std::function<bool(uint64_t, const Demand&)>& fits) const {
    const auto all_fit = [&](uint64_t count) {
      return fits(count, ranks_.among(count, use.kind == LimitKind::Uar));
    };
    uint64_t most = 0;
    uint64_t too_many = 1;
    while (most < kMostProcesses && all_fit(too_many)) most = std::exchange(too_many, 2 * too_many);
    while (most < kMostProcesses && too_many - most > 1) {
      const uint64_t middle = most + (too_many - most) / 2;
      (all_fit(middle) ? most : too_many) = middle;
    }
    return most;
  }

  void add_shared(const LimitUse& use) {
    const auto processes = static_cast<double>(fit_.request.processes);
    // If the processes alone do not fit, the "no" is certain. Adding an upper bound on the firmware's memory
    // would turn it into "cannot tell".
    const Amount alone = need_at(use, demand_);
    const bool is_settled = alone && use.room() && round_up(*alone * processes) > use.room();
    const bool firmware_is_bound = firmware_.is_upper_bound_for(demand_);
    const bool with_firmware =
        use.kind == LimitKind::Memory && use.cgroup.empty() && !(is_settled && firmware_is_bound);
    const Amount each = need_of_each(use, demand_, with_firmware);
    if (each && *each <= 0) return;

    FitLimit& limit = fit_.limits.emplace_back(FitLimit{.use = use, .room = use.room()});
    mark_doubts(limit);
    if (!each) return;
    limit.need = round_up(*each * processes);
    limit.need_is_upper_bound =
        demand_.upper_bounds.contains(use.kind) || (with_firmware && firmware_is_bound);
    limit.is_too_close = is_too_close(limit);
    if (!limit.room || (limit.need > limit.room && limit.need_is_upper_bound)) return;
    if (!basis_.smaller) {
      limit.max_processes =
          static_cast<uint64_t>(std::min(std::floor(static_cast<double>(*limit.room) / *each + 1e-9), 1e18));
      return;
    }
    limit.max_processes = most_processes(use, [&](uint64_t count, const Demand& demand) {
      return round_up(need_of_each(use, demand, with_firmware).value_or(0) * static_cast<double>(count)) <=
             limit.room;
    });
  }

  // A refusal casts no doubt on a limit that was configured, or that was learnt from a refusal.
  void mark_doubts(FitLimit& limit) const {
    const DeviceReport* device = find_by(now_.devices, &DeviceReport::name, limit.use.device);
    if (device == nullptr || !limit.use.resource) return;
    const Figure& figure = device->resources[*limit.use.resource];
    limit.has_refused =
        figure.refusals > 0U && figure.basis != Basis::Configured && figure.basis != Basis::Observed;
    limit.room_is_upper_bound =
        limit.room &&
        (limit.has_refused || (limit.use.kind == LimitKind::Uar && device->uar_room_is_upper_bound));
  }

  // Of UARs whose number is an upper bound, half are counted on, or as many as were seen in use.
  bool is_too_close(const FitLimit& limit) const {
    if (!limit.room_is_upper_bound || limit.has_refused || !limit.use.quota || limit.need > limit.room)
      return false;
    const DeviceReport& device = *find_by(now_.devices, &DeviceReport::name, limit.use.device);
    const Quota& quota = *limit.use.quota;
    return quota.used + limit.need.value_or(0) >
           std::max(quota.limit / 2, device.resources[Resource::Uar].peak.value_or(0));
  }

  void add_own(const LimitUse& use) {
    FitLimit& limit = fit_.limits.emplace_back(FitLimit{.use = use, .is_per_process = true});
    if (const Amount need = need_at(use, demand_)) limit.need = round_up(*need);
    limit.need_is_upper_bound = limit.need && demand_.upper_bounds.contains(use.kind);
    if (use.quota) limit.room = use.quota->limit;
    if (!limit.is_known()) return;
    if (!basis_.smaller) {
      if (limit.need > limit.room) limit.max_processes = 0;
      return;
    }
    const uint64_t most = most_processes(use, [&](uint64_t /*count*/, const Demand& demand) {
      return round_up(need_at(use, demand).value_or(0)) <= limit.room;
    });
    if (most < kMostProcesses) limit.max_processes = most;
  }

  void add_totals() {
    const auto of_all = [this](Amount each) {
      return each ? Count(round_up(*each * static_cast<double>(fit_.request.processes))) : std::nullopt;
    };
    const auto objects = [&](Resource resource) {
      Amount each = 0;
      for (const auto& [name, device] : demand_.devices)
        each = each && device.objects[resource] ? Amount(*each + *device.objects[resource]) : std::nullopt;
      return of_all(each);
    };
    const double firmware_bytes = firmware_.bytes_for(demand_);
    fit_.totals = {.qps = objects(Resource::Qp),
                   .mrs = objects(Resource::Mr),
                   .uars = objects(Resource::Uar),
                   .queue_bytes = of_all(demand_.queue_bytes),
                   .memory_bytes = of_all(demand_.memory_bytes),
                   .firmware_memory_bytes = firmware_bytes > 0 ? of_all(firmware_bytes) : std::nullopt,
                   .firmware_memory_is_upper_bound = firmware_.is_upper_bound_for(demand_)};
  }

  const FitBasis& basis_;
  const ProcessReport& like_;
  const Report& then_;
  const Report& now_;
  FirmwareCost firmware_;
  RankDemand ranks_;
  Demand demand_;  // Of each, at the number that was asked for.
  Fit fit_;
};

template <class T>
void add_once(std::vector<T>& all, T one) {
  if (one != T() && std::ranges::count(all, one) == 0) all.push_back(std::move(one));
}

// Why a known limit's figures may be off.
std::string doubt_about(const FitLimit& limit, const Fit& fit, const Report& now) {
  const LimitUse& use = limit.use;
  if (limit.need_is_upper_bound && use.kind == LimitKind::Uar) {
    return "The need for UARs is an upper bound: with so few QPs, nothing tells whether the program takes a "
           "doorbell for each. Two snapshots of different size do.";
  }
  if (limit.need_is_upper_bound && fit.totals.firmware_memory_is_upper_bound &&
      use.kind == LimitKind::Memory && use.cgroup.empty()) {
    return "The need for host memory is an upper bound: what the firmware took at its start is counted as "
           "the QPs'. Two snapshots of different size tell them apart.";
  }
  if (limit.need_is_upper_bound && use.kind == LimitKind::CgroupObjects)
    return "The need for the cgroup's objects is an upper bound: other jobs may have shared that cgroup.";
  if (limit.need_is_upper_bound)
    return "The need in bytes is an upper bound: the bytes of the process's QPs cannot be told from its "
           "other pinned memory.";
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, use.device);
  if (device == nullptr || !use.resource) return {};
  const Figure& figure = device->resources[*use.resource];
  if (limit.has_refused) {
    return fmt::format(
        "The firmware of {} has refused {}, so there may be less room than this. `verbscope calibrate` "
        "measures the real limit.",
        device->name, count_text(figure.refusals.value_or(0), *use.resource));
  }
  if (limit.is_too_close) {
    return fmt::format(
        "They would bring {} past half of the UARs that its BAR has room for, and the firmware or the kernel "
        "may keep some. `verbscope calibrate` measures the real limit.",
        device->name);
  }
  const auto is_refusal = [&](const Event& failure) {
    return tells_of_exhausted(failure, use.device, *use.resource);
  };
  if (figure.limit &&
      (figure.basis == Basis::Observed || std::ranges::any_of(now.recent.events, is_refusal))) {
    return fmt::format(
        "{} has refused {} before, and the room is counted from a limit of {}. `verbscope why` has the "
        "failures.",
        device->name, plural_of(*use.resource), *figure.limit);
  }
  const bool is_bound = &limit == fit.tightest() && limit.room_is_upper_bound;
  return is_bound ? "The room for UARs is an upper bound: the firmware or the kernel may keep some." : "";
}

bool has_no_qp(const ProcessReport& process) {
  return std::ranges::all_of(process.shares,
                             [](const auto& named) { return named.second.usage.used[Resource::Qp] == 0U; });
}

std::string why_missing(const FitLimit& limit, const Fit& fit, const Workload& like, const Report& now) {
  const LimitUse& use = limit.use;
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, use.device);
  if (!use.device.empty() && device == nullptr)
    return fmt::format(
        "This host has no device {}. Use a process that ran on one of this host's devices as the template.",
        use.device);
  if (device != nullptr && use.resource && device->resources[*use.resource].is_refusing) {
    return fmt::format(
        "{} has lately refused {} although its limit leaves room. `verbscope why` has the failures.",
        use.device, plural_of(*use.resource));
  }
  if (!limit.need && use.resource == Resource::Context && device != nullptr) {
    if (auto why = device->driver->why_context_cost_is_unknown(use.device); !why.empty()) return why;
  }
  if (!limit.need && fit.is_from_peaks) return "A figure marked ? is not among the job's peaks.";
  const auto may_have_any = [](const auto& named) {
    return !named.second.untracked.qps || !named.second.untracked.cqs;
  };
  if (!limit.need && std::ranges::any_of(like.process.shares, may_have_any))
    return "The process seems to make queues through DEVX, which only BPF, or debugfs from Linux 5.18 on, "
           "can count. Run as root.";
  if (!limit.need && fit.request.qps_per_process && has_no_qp(like.process))
    return "The process has no QP, so the cost of one is not known. Choose a process that has made its QPs.";
  if (!limit.need && &like.report != &now && !like.report.problems.empty())
    return "`verbscope status --replay SNAPSHOT` lists what could not be read when it was saved, and why.";
  if (!now.problems.empty()) return "`verbscope status` lists what could not be read, and why.";
  return "A figure marked ? is missing because its collector is or was off, or because it cannot be read for "
         "this driver or process.";
}

// The limit as it would stand with the processes started.
LimitUse with_need(const FitLimit& limit) {
  LimitUse use = limit.use;
  if (use.quota) use.quota->used = (limit.is_per_process ? 0 : use.quota->used) + limit.need.value_or(0);
  return use;
}

}  // namespace

Fit check_fit(const FitBasis& basis, const Report& now, const FitRequest& request) {
  return FitCheck(basis, now, request).run();
}

FitAdvice advice_for(const Fit& fit, const FitBasis& basis, const Report& now) {
  const Workload like{basis.job.largest(), *basis.job.report};
  FitAdvice advice;
  if (basis.smaller) {
    advice.caveats.push_back(
        fmt::format("This is an extrapolation from {} and {} processes. It takes each to grow in a straight "
                    "line with their number, and the job to span as many nodes as it did.",
                    basis.smaller->ranks.size(), basis.job.ranks.size()));
  }
  if (basis.past != nullptr) {
    advice.caveats.push_back(
        fmt::format("The job has no process now, so this goes by its peaks, shared evenly among its {}. Of "
                    "their memory, only the QP and CQ buffers are counted.",
                    count_text(basis.past->processes, "process")));
    if (basis.past->met_a_limit)
      advice.caveats.emplace_back(
          "The job failed at a limit, so it needs more than its peaks. `verbscope why` has the failure.");
  }
  if (fit.needs_own_memory_limit && fit.totals.memory_bytes) {
    advice.caveats.push_back(fmt::format(
        "The new job's memory limit comes from its own request, so the old job's is not held against it. Its "
        "processes need about {} on this node.",
        bytes_text(*fit.totals.memory_bytes)));
  }
  for (const FitLimit& limit : fit.limits) {
    add_once(advice.caveats, doubt_about(limit, fit, now));
    if (!fit.fits && (!limit.need || !limit.room))
      add_once(advice.caveats, why_missing(limit, fit, like, now));
    if (limit.max_processes && *limit.max_processes < fit.request.processes)
      add_once(advice.fixes,
               limit_fix(with_need(limit), now, like.process.owner, launcher_of(like.process.facts.cgroups)));
  }
  return advice;
}

}  // namespace verbscope
