#include "analysis/failures/causes.h"

#include "analysis/failures/exhaustion.h"
#include "analysis/failures/shared_limits.h"
#include "analysis/limits/process_limits.h"

namespace verbscope {
namespace {

void blame(RecordedFailure& failure, LimitKind wall, Evidence evidence, Count used, Count limit) {
  failure.wall = wall;
  failure.evidence = evidence;
  failure.used = used;
  failure.limit = limit;
}

// A call that met a limit of its own process, or had a bad argument, used up nothing on the device.
bool may_be_the_devices(const RecordedFailure& failure) {
  if (failure.wall) return is_shared(*failure.wall);
  return failure.source != FailureSource::Call || ran_out(failure.error);
}

class Explainer {
 public:
  Explainer(const Snapshot& snapshot, const Report& now, std::span<const Refusal> refusals,
            const EarlierSample& earlier)
      : snapshot_(snapshot), now_(now), refusals_(refusals), earlier_(earlier) {
    for (const ProcessReport& process : now.processes) processes_[process.facts.pid] = &process;
    if (!snapshot.calls) return;
    for (const FailedCall& call : snapshot.calls->failed) {
      const Owner owner =
          owner_of({.comm = call.comm, .cgroups = call.cgroups}, {snapshot.pods, now.job_patterns});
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
    found_.limits = shared_.learnt();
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

  // libmlx5 goes on if it cannot get or map the UAR that it wants at the open, and the kernel then refuses
  // every CQ of that context with EINVAL.
  bool follows_a_refused_uar(const FailedCall& call) const {
    return call.resource == name_of(Resource::Cq) && call.error == "EINVAL" &&
           any_failure([&](const RecordedFailure& failure) {
             return failure.pid == call.pid && failure.device == call.device &&
                    (failure.call == kAllocUarCall || failure.call == kMapCall);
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
    if (!failure.wall) blame_memory(failure, victim);
    if (!failure.wall && device != nullptr) blame_registration_table(failure, victim, *device);
    if (!failure.wall) failure.ruled_out = limits_ruled_out(call, device);
    if (!failure.wall && device != nullptr) note_use(failure, *device);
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
               reaches(call.mappings, now_.host.max_map_count, 1)) {
      blame(failure, LimitKind::MapCount, Evidence::Inferred, call.mappings, now_.host.max_map_count);
    }
  }

  bool was_refused_by_device(const FailedCall& call) const {
    const auto is_its_refusal = [&](const Refusal& refusal) {
      return refusal.source != FailureSource::Cgroup && refusal.device == call.device &&
             refusal.resource == call.resource;
    };
    if (call.firmware_status) return means_exhaustion(*call.firmware_status);
    // Before Linux 5.18, DEVX turns those statuses into ENOMEM and EAGAIN, and nothing counts them.
    return ran_out(call.error) &&
           (call.call == kDevxCreateCall || std::ranges::any_of(refusals_, is_its_refusal));
  }

  void blame_device(RecordedFailure& failure, const FailedCall& call, const DeviceReport& device) {
    const bool was_refused = was_refused_by_device(call);
    // An open takes a UAR, and little else that could run out.
    const bool wanted_uar = call.call == kAllocUarCall ||
                            (call.call == kOpenDeviceCall && device.driver->uar_bar && !was_refused);
    if (wanted_uar && ran_out(call.error))
      return shared_.blame(failure, device, Resource::Uar, !call.is_repeat);
    const auto resource = resource_named(call.resource);
    if (was_refused) return shared_.blame(failure, device, resource, !call.is_repeat);

    const Moment* moment =
        resource && !wanted_uar ? shared_.moment_at(device, *resource, call.time) : nullptr;
    if (moment == nullptr) return;
    // Soft-RoCE says EINVAL at its maxima, and so has mlx5 some 300 short of max_qp. As that is also the
    // errno of a bad argument, it counts only at the very top.
    constexpr double kTopRatio = 0.995;
    const Count limit = device.resources[*resource].limit;
    const bool may_be_exhaustion = call.error == "EINVAL" || call.error == "EREMOTEIO";
    if (ran_out(call.error) ? reaches(moment->used_with_earlier, limit, kFullRatio)
                            : may_be_exhaustion && reaches(moment->used, limit, kTopRatio)) {
      shared_.blame(failure, device, resource, !call.is_repeat && ran_out(call.error));
    }
  }

  // Registering makes every page resident. What the process has resident already may be that very buffer, so
  // 40 GiB that it has filled need nothing of the 20 GiB that are free.
  void blame_memory(RecordedFailure& failure, const Victim& victim) const {
    const FailedCall& call = *victim.call;
    if (call.call != kRegisterCall || call.error != "ENOMEM" || !call.requested_bytes) return;
    const uint64_t resident =
        victim.process == nullptr ? 0 : victim.process->facts.anonymous_bytes.value_or(0);
    const uint64_t needed = minus(*call.requested_bytes, resident);
    for (const LimitUse& use :
         memory_limits({.memory_cgroup = call.memory_cgroup}, now_.cgroups, now_.host)) {
      if (!use.quota || needed <= use.room()) continue;
      blame(failure, LimitKind::Memory, Evidence::Inferred, use.quota->used, use.quota->limit);
      failure.cgroup = use.cgroup;
    }
  }

  // The table's size cannot be read, so it gets the blame when all else has been ruled out and much may have
  // been registered. How much a process had registered is not known once it has exited.
  void blame_registration_table(RecordedFailure& failure, const Victim& victim,
                                const DeviceReport& device) const {
    if (failure.call != kRegisterCall || failure.error != "ENOMEM") return;
    // An entry covers a page at least, so these are 1 GiB with pages of 4 KiB, and 16 GiB with those of 64.
    constexpr uint64_t kFewerEntriesThanAnyTableHas = uint64_t{1} << 18;
    const uint64_t surely_covered = kFewerEntriesThanAnyTableHas * now_.host.page_bytes;
    const bool has_freed_some =
        victim.call->held[Resource::Mr] > still_held_by(victim, device.name, Resource::Mr);
    const Count registered = has_freed_some ? std::nullopt : device.registered_bytes;
    const Count wanted = plus(registered, failure.requested_bytes);
    const Count configured = device.registered_limit_bytes;
    if (!configured && !device.driver->registration_table_fix()) return;
    const bool had_room =
        wanted && (configured ? !reaches(wanted, configured, kFullRatio) : wanted < surely_covered);
    if (had_room) return;
    blame(failure, LimitKind::Device, Evidence::Inferred, registered, configured);
    failure.is_of_registered_bytes = true;
    failure.limit_is_configured = configured.has_value();
    if (registered) failure.holders = holders_of_registered_bytes(device.name, now_);
    failure.identity = device.identity;
  }

  // By this it can later be told that the device has been relieved.
  void note_use(RecordedFailure& failure, const DeviceReport& device) {
    const auto resource = exhausted_resource(failure);
    const Moment* moment = resource ? shared_.moment_at(device, *resource, failure.time) : nullptr;
    if (moment != nullptr && moment->is_exact) failure.used = moment->used;
  }

  std::vector<LimitKind> limits_ruled_out(const FailedCall& call, const DeviceReport* device) {
    // The hooks would have seen these refuse.
    std::vector<LimitKind> kinds{LimitKind::Memlock, LimitKind::CgroupHandles, LimitKind::CgroupObjects,
                                 LimitKind::OpenFiles};
    if (call.mappings && call.mappings < now_.host.max_map_count) kinds.push_back(LimitKind::MapCount);
    const auto had_room = [&](std::optional<Resource> resource) {
      const Moment* moment =
          device != nullptr && resource ? shared_.moment_at(*device, *resource, call.time) : nullptr;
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
              : may_be_the_devices(failure) &&
                    (failure.resource == refusal.resource ||
                     (failure.wall == LimitKind::Uar && refusal.wall == LimitKind::Uar));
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
      shared_.blame(failure, *device, resource_named(refusal.resource), true);
      return failure;
    }
    blame(failure, *refusal.wall, Evidence::Proven, std::nullopt, std::nullopt);
    // Of several limits above the cgroup, rdma.events does not tell which one was met.
    const ProcessReport member{.facts = {.rdma_cgroup = refusal.cgroup}, .shares = {{refusal.device, {}}}};
    auto limits = cgroup_limits(member, now_.cgroups, true);
    std::erase_if(limits, [&](const LimitUse& use) { return use.kind != refusal.wall; });
    if (const auto quota = limits.size() == 1 ? limits.front().quota : std::nullopt) {
      failure.used = failure.limit = quota->limit;
      failure.cgroup = limits.front().cgroup;
    }
    failure.owner = owner_of({.cgroups = {refusal.cgroup}}, {snapshot_.pods, now_.job_patterns});
    if (failure.owner == Owner()) failure.owner.scope = Scope::Unknown;
    failure.launcher = launcher_of({refusal.cgroup});
    return failure;
  }

  const Snapshot& snapshot_;
  const Report& now_;
  std::span<const Refusal> refusals_;
  const EarlierSample& earlier_;
  std::map<Pid, const ProcessReport*> processes_;
  std::vector<Victim> victims_;
  SharedLimits shared_{now_, earlier_, snapshot_.record, victims_};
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
