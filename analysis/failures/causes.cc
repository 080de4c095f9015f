#include "analysis/failures/causes.h"

#include <cmath>

#include "analysis/failures/exhaustion.h"
#include "analysis/limits/process_limits.h"

namespace verbscope {
namespace {

// Two traces of failures of one kind that are this close are taken to be of the same incident.
constexpr double kSameIncidentSeconds = 60;

// A sample that comes later than this after a failure no longer shows its moment.
constexpr double kLongestLagSeconds = 5;

bool reaches(uint64_t used, Count limit, double ratio) {
  return limit && static_cast<double>(used) >= ratio * static_cast<double>(*limit);
}

bool is_near_in_time(const RecordedFailure& failure, double time) {
  return time >= failure.time - kSameIncidentSeconds && time <= failure.last_time + kSameIncidentSeconds;
}

void blame(RecordedFailure& failure, LimitKind wall, Evidence evidence, Count used, Count limit) {
  failure.wall = wall;
  failure.evidence = evidence;
  failure.used = used;
  failure.limit = limit;
}

class Explainer {
 public:
  Explainer(const Snapshot& snapshot, const Report& now, std::span<const Refusal> refusals,
            const EarlierSample& earlier)
      : snapshot_(snapshot), now_(now), refusals_(refusals), earlier_(earlier) {
    for (const ProcessReport& process : now.processes) processes_[process.facts.pid] = &process;
    if (!snapshot.calls) return;
    for (const FailedCall& call : snapshot.calls->failed) {
      const Owner owner = owner_of({.comm = call.comm, .cgroups = call.cgroups}, snapshot.pods);
      victims_.push_back({&call, owner, process_with(call.pid)});
    }
  }

  Explanations run() && {
    for (const Victim& victim : victims_) {
      if (!follows_a_refused_uar(*victim.call)) found_.failures.push_back(explain(victim));
    }
    for (const Refusal& refusal : refusals_) {
      if (!is_known(refusal)) found_.failures.push_back(explain(refusal));
    }
    return std::move(found_);
  }

 private:
  const ProcessReport* process_with(Pid pid) const {
    const auto process = processes_.find(pid);
    return process == processes_.end() ? nullptr : process->second;
  }

  const DeviceReport* device_named(const std::string& name) const {
    return find_by(now_.devices, &DeviceReport::name, name);
  }

  bool any_failure(const auto& holds) const {
    return std::ranges::any_of(found_.failures, holds) ||
           std::ranges::any_of(snapshot_.record.failures, holds);
  }

  // libmlx5 goes on without the UAR that it wanted at the open, and the kernel then refuses every CQ of that
  // context with EINVAL.
  bool follows_a_refused_uar(const FailedCall& call) const {
    return call.resource == name_of(Resource::Cq) && call.error == "EINVAL" &&
           any_failure([&](const RecordedFailure& failure) {
             return failure.pid == call.pid && failure.device == call.device && failure.call == kAllocUarCall;
           });
  }

  // --- A failed call.

  RecordedFailure explain(const Victim& victim) {
    const FailedCall& call = *victim.call;
    RecordedFailure failure{.time = call.time,
                            .last_time = call.time,
                            .count = call.count,
                            .pid = call.pid,
                            .uid = call.uid,
                            .comm = call.comm,
                            .owner = victim.owner,
                            .launcher = launcher_of(call.cgroups),
                            .device = call.device,
                            .call = call.call,
                            .resource = call.resource,
                            .error = call.error,
                            .requested_bytes = call.requested_bytes};
    const DeviceReport* device = device_named(call.device);
    blame_own_limit(failure, call);
    if (!failure.wall && device != nullptr) blame_device(failure, call, *device);
    if (!failure.wall) blame_memory(failure, call);
    if (!failure.wall && device != nullptr) blame_registration_table(failure, *device);
    if (!failure.wall) failure.ruled_out = limits_ruled_out(call, device);
    return failure;
  }

  void blame_own_limit(RecordedFailure& failure, const FailedCall& call) const {
    constexpr size_t kLongestPathKept = 1024;
    if (call.refused_by) {
      blame(failure, *call.refused_by, Evidence::Proven, call.quota ? Count(call.quota->used) : std::nullopt,
            call.quota ? Count(call.quota->limit) : std::nullopt);
      if (call.limiting_cgroup.size() <= kLongestPathKept) failure.cgroup = call.limiting_cgroup;
    } else if (call.error == "EMFILE") {  // The kernel has no other reason for that errno.
      blame(failure, LimitKind::OpenFiles, Evidence::Proven, call.open_files_limit, call.open_files_limit);
    } else if (call.call == kMapCall && call.error == "ENOMEM" &&
               reaches(call.mappings.value_or(0), now_.host.max_map_count, 1)) {
      blame(failure, LimitKind::MapCount, Evidence::Inferred, call.mappings, now_.host.max_map_count);
    }
  }

  bool was_refused_by_device(const FailedCall& call) const {
    const auto is_its_refusal = [&](const Refusal& refusal) {
      return refusal.source != FailureSource::Cgroup && refusal.device == call.device &&
             refusal.resource == call.resource;
    };
    if (call.firmware_status) return means_exhaustion(*call.firmware_status);
    return ran_out(call.error) && std::ranges::any_of(refusals_, is_its_refusal);
  }

  void blame_device(RecordedFailure& failure, const FailedCall& call, const DeviceReport& device) {
    const bool was_refused = was_refused_by_device(call);
    // An open takes a UAR, and little else that could run out.
    const bool wanted_uar = call.call == kAllocUarCall ||
                            (call.call == kOpenDeviceCall && device.driver->uar_bar && !was_refused);
    if (wanted_uar && ran_out(call.error))
      return blame_shared_limit(failure, device, Resource::Uar, !call.is_repeat);
    const auto resource = resource_named(call.resource);
    if (was_refused) return blame_shared_limit(failure, device, resource, !call.is_repeat);

    const Moment* moment = resource && !wanted_uar ? moment_at(device, *resource, call.time) : nullptr;
    if (moment == nullptr) return;
    // Soft-RoCE says EINVAL at its maxima, and so has mlx5 some 300 short of max_qp. As that is also the
    // errno of a bad argument, it counts only at the very top.
    constexpr double kTopRatio = 0.995;
    const Count limit = device.resources[*resource].limit;
    const bool may_be_exhaustion = call.error == "EINVAL" || call.error == "EREMOTEIO";
    if (ran_out(call.error) ? reaches(moment->used_with_earlier, limit, kFullRatio)
                            : may_be_exhaustion && reaches(moment->used, limit, kTopRatio)) {
      blame_shared_limit(failure, device, resource, !call.is_repeat && ran_out(call.error));
    }
  }

  // Registering makes every page resident.
  void blame_memory(RecordedFailure& failure, const FailedCall& call) const {
    if (call.call != kRegisterCall || call.error != "ENOMEM") return;
    for (const LimitUse& use :
         memory_limits({.memory_cgroup = call.memory_cgroup}, now_.cgroups, now_.host)) {
      if (!use.quota || call.requested_bytes <= use.room()) continue;
      blame(failure, LimitKind::Memory, Evidence::Inferred, use.quota->used, use.quota->limit);
      failure.cgroup = use.cgroup;
    }
  }

  // The table's size cannot be read, so it gets the blame when all else has been ruled out.
  void blame_registration_table(RecordedFailure& failure, const DeviceReport& device) const {
    if (failure.call != kRegisterCall || failure.error != "ENOMEM") return;
    const Count configured = device.registered_limit_bytes;
    const uint64_t wanted = device.registered_bytes.value_or(0) + failure.requested_bytes.value_or(0);
    if (configured ? !reaches(wanted, configured, kFullRatio) : !device.driver->registration_table_fix())
      return;
    blame(failure, LimitKind::Device, Evidence::Inferred, device.registered_bytes, configured);
    failure.is_of_registered_bytes = true;
    failure.limit_is_configured = configured.has_value();
    failure.holders = holders_of_registered_bytes(device.name, now_);
    failure.identity = device.identity;
  }

  std::vector<LimitKind> limits_ruled_out(const FailedCall& call, const DeviceReport* device) {
    // The hooks would have seen these refuse.
    std::vector<LimitKind> kinds{LimitKind::Memlock, LimitKind::CgroupHandles, LimitKind::CgroupObjects,
                                 LimitKind::OpenFiles};
    if (call.mappings && call.mappings < now_.host.max_map_count) kinds.push_back(LimitKind::MapCount);
    const auto had_room = [&](std::optional<Resource> resource) {
      const Moment* moment =
          device != nullptr && resource ? moment_at(*device, *resource, call.time) : nullptr;
      return moment != nullptr && moment->is_exact && device->resources[*resource].limit &&
             !reaches(moment->used_with_earlier, device->resources[*resource].limit, kFullRatio);
    };
    if (had_room(Resource::Uar)) kinds.push_back(LimitKind::Uar);
    if (had_room(resource_named(call.resource))) kinds.push_back(LimitKind::Device);
    return kinds;
  }

  // --- A refusal whose call was not seen.

  bool is_known(const Refusal& refusal) const {
    const auto is_the_same = [&](const RecordedFailure& failure) {
      if (failure.device != refusal.device || !is_near_in_time(failure, refusal.time)) return false;
      const bool is_of_its_kind =
          refusal.source == FailureSource::Cgroup
              ? failure.wall == refusal.wall
              : failure.resource == refusal.resource ||
                    (failure.wall == LimitKind::Uar && refusal.wall == LimitKind::Uar);
      if (!is_of_its_kind || failure.source != refusal.source) return is_of_its_kind;
      // The log is read again from its start by a new agent, and by each command.
      return refusal.source == FailureSource::KernelLog && earlier_.refusals.empty() &&
             refusal.time <= failure.last_time + 1;
    };
    const auto is_of_another_source = [&](const RecordedFailure& failure) {
      return failure.source != refusal.source && is_the_same(failure);
    };
    return std::ranges::any_of(snapshot_.record.failures, is_the_same) ||
           std::ranges::any_of(found_.failures, is_of_another_source);
  }

  RecordedFailure explain(const Refusal& refusal) {
    RecordedFailure failure{.time = refusal.time,
                            .last_time = refusal.time,
                            .count = refusal.count,
                            .source = refusal.source,
                            .owner = {.scope = refusal.is_kernels ? Scope::Kernel : Scope::Unknown},
                            .device = refusal.device,
                            .resource = refusal.resource,
                            .log_line = refusal.log_line};
    if (const ProcessReport* process = refusal.thread ? process_with(*refusal.thread) : nullptr) {
      failure.pid = process->facts.pid;
      failure.comm = process->facts.comm;
      failure.owner = process->owner;
    }
    const DeviceReport* device = device_named(refusal.device);
    if (!refusal.wall || device == nullptr) return failure;
    if (is_shared(*refusal.wall)) {
      blame_shared_limit(failure, *device, resource_named(refusal.resource), true);
      return failure;
    }
    blame(failure, *refusal.wall, Evidence::Proven, std::nullopt, std::nullopt);
    failure.owner = owner_of({.cgroups = {refusal.cgroup}}, snapshot_.pods);
    if (failure.owner == Owner()) failure.owner.scope = Scope::Unknown;
    failure.launcher = launcher_of({refusal.cgroup});
    return failure;
  }

  // --- A limit of the device.

  // Null if the resource is not counted, or if nothing is left of that time.
  const Moment* moment_at(const DeviceReport& device, Resource resource, double time) {
    const double second = std::floor(time);
    const auto [cached, is_new] = moments_.try_emplace({&device, resource, second});
    if (is_new) {
      std::vector<const Victim*> at_once;
      for (const Victim& victim : victims_) {
        const FailedCall& call = *victim.call;
        if (!call.is_repeat && call.device == device.name && std::abs(std::floor(call.time) - second) <= 1)
          at_once.push_back(&victim);
      }
      const bool is_late = now_.taken_at - time > kLongestLagSeconds;
      if (!is_late || !at_once.empty()) cached->second = moment_of(device, resource, at_once, now_, earlier_);
      if (is_late && cached->second) cached->second->is_exact = false;
    }
    return cached->second ? &*cached->second : nullptr;
  }

  void blame_shared_limit(RecordedFailure& failure, const DeviceReport& device,
                          std::optional<Resource> resource, bool may_teach) {
    blame(failure, resource == Resource::Uar ? LimitKind::Uar : LimitKind::Device, Evidence::Inferred, {},
          {});
    failure.identity = device.identity;
    const Moment* moment = resource ? moment_at(device, *resource, failure.time) : nullptr;
    if (moment == nullptr) return;
    const Figure& figure = device.resources[*resource];
    failure.limit = figure.limit;
    failure.limit_is_configured = figure.basis == Basis::Configured;
    if (may_teach && is_a_new_limit(failure, device, *resource, *moment)) learn(device, *resource, *moment);
    for (const ObservedLimit& learnt : found_.limits) {
      if (learnt.device == device.name && learnt.resource == name_of(*resource)) failure.limit = learnt.count;
    }

    // The count is given only if it accounts for the refusal. Its parts are not of one instant, so it is
    // capped.
    const bool is_complete = reaches(moment->used, failure.limit, kFullRatio);
    const uint64_t used = is_complete ? moment->used : moment->used_with_earlier;
    failure.holders = is_complete ? moment->holders : moment->holders_with_earlier;
    if (reaches(used, failure.limit, kFullRatio) ||
        (moment->is_exact && failure.source == FailureSource::Call))
      failure.used = std::min(used, failure.limit.value_or(used));
  }

  bool is_a_new_limit(const RecordedFailure& failure, const DeviceReport& device, Resource resource,
                      const Moment& moment) const {
    const Figure& figure = device.resources[resource];
    const bool is_settled =
        figure.basis == Basis::Configured ||
        (figure.limit && figure.basis == Basis::Derived && !device.uar_room_is_upper_bound);
    // A device that refuses its fifth MR has run out of something other than MRs.
    constexpr uint64_t kFewestObjects = 100;
    const bool is_too_few =
        resource != Resource::Uar && resource != Resource::Context && moment.used < kFewestObjects;
    if (!moment.is_exact || is_settled || is_too_few || moment.used == 0) return false;

    // With no call to go by, only a rise shows that the job which was refused is still there.
    if (failure.source != FailureSource::Call) {
      uint64_t before = 0;
      for (const OwnerReport& owner : earlier_.owners) {
        const auto usage = owner.usage.find(device.name);
        if (usage != owner.usage.end()) before += usage->second.used[resource].value_or(0);
      }
      if (!earlier_.refusals.contains(device.name) || figure.used <= before || figure.used < figure.peak)
        return false;
    }
    // After an incident's first refusal, processes have begun to exit.
    return std::ranges::none_of(snapshot_.record.failures, [&](const RecordedFailure& known) {
      return known.device == device.name && exhausted_resource(known) == resource &&
             is_near_in_time(known, failure.time) && known.used > moment.used;
    });
  }

  void learn(const DeviceReport& device, Resource resource, const Moment& moment) {
    const Figure& figure = device.resources[resource];
    const uint64_t count = std::max(moment.used, highest_use(device, resource).value_or(0));
    const std::string name(name_of(resource));
    const auto is_the_same = [&](const ObservedLimit& limit) {
      return limit.device == device.name && limit.resource == name;
    };
    const bool is_lower = !figure.limit || count < *figure.limit || figure.basis == Basis::Observed;
    if (is_lower && std::ranges::none_of(found_.limits, is_the_same))
      found_.limits.push_back({device.name, device.identity, name, count, now_.taken_at});
  }

  const Snapshot& snapshot_;
  const Report& now_;
  std::span<const Refusal> refusals_;
  const EarlierSample& earlier_;
  std::map<Pid, const ProcessReport*> processes_;
  std::vector<Victim> victims_;
  std::map<std::tuple<const DeviceReport*, Resource, double>, std::optional<Moment>> moments_;
  Explanations found_;
};

}  // namespace

std::vector<Refusal> firmware_refusals(const Report& now, const EarlierSample& earlier) {
  std::vector<Refusal> refusals;
  for (const DeviceReport& device : now.devices) {
    const auto before = earlier.refusals.find(device.name);
    if (before == earlier.refusals.end()) continue;
    for (const Resource resource : kResources) {
      const Count then = before->second[resource];
      const Count refused = device.resources[resource].refusals;
      if (!then || refused <= then) continue;
      refusals.push_back({.source = FailureSource::Firmware,
                          .time = now.taken_at,
                          .count = *refused - *then,
                          .device = device.name,
                          .resource = std::string(name_of(resource)),
                          .wall = resource == Resource::Uar ? LimitKind::Uar : LimitKind::Device});
    }
  }
  return refusals;
}

Explanations explain_failures(const Snapshot& snapshot, const Report& now, std::span<const Refusal> refusals,
                              const EarlierSample& earlier) {
  return Explainer(snapshot, now, refusals, earlier).run();
}

}  // namespace verbscope
