// Turns what a sample saw fail into events with causes.

#include "analysis/causes/causes.h"
#include "analysis/history/history.h"
#include "analysis/usage/owner.h"
#include "base/text.h"

namespace verbscope {

namespace {

// A call that met a limit of its own process, or had a bad argument, used up nothing on the device.
bool may_be_the_devices(const Event& event) {
  if (const auto kind = event.limit_kind()) return is_shared(*kind);
  return event.cause.empty() && (event.source != EventSource::Call || ran_out(event.error));
}

// A refusal that is the other side of a failed call is evidence about that call, and no event of its own.
class NewEvents {
 public:
  NewEvents(const Snapshot& snapshot, const Measurement& now, const EarlierSample& earlier,
            std::span<const Refusal> refusals, const History& history)
      : snapshot_(snapshot),
        now_(now),
        known_(history.events),
        device_events_(history.device_events),
        last_sample_time_(history.watched ? history.watched->until : now.taken_at),
        is_first_sample_(earlier.refusals.empty()),
        victims_(victims_of_sample()),
        shared_({snapshot, now, earlier, victims_, refusals, history.limits}) {}

  void add_calls() {
    for (const Victim& victim : victims_) {
      const std::optional<FailedCall> placed = with_device_of_its_address(*victim.call);
      const FailedCall& call = placed ? *placed : *victim.call;
      const bool is_calibrates = is_being_calibrated(call.device) && call.uid == 0 && call.comm == kOwnComm;
      if (is_calibrates || follows_a_refused_uar(call) || tells_nothing_new(victim)) continue;
      // An address handle that met a limit says nothing of the way to its peer.
      std::vector<Connection> connections;
      if (call.connection && !ran_out(call.error))
        connections.emplace_back(*call.connection).failures = call.count;
      add({.time = call.time,
           .count = call.count,
           .source = call.source,
           .pid = call.pid,
           .uid = call.uid,
           .comm = call.comm,
           .owner = victim.owner,
           .launcher = launcher_of(call.cgroups),
           .device = call.device,
           .call = call.call,
           .resource = call.resource,
           .error = call.error,
           .requested_bytes = call.requested_bytes,
           .status = call.status,
           .vendor_error = call.vendor_error,
           .connections = std::move(connections)},
          call, nullptr, victim.process);
    }
  }

  void add_refusal(const Refusal& refusal) {
    if (is_being_calibrated(refusal.device) || is_known(refusal)) return;
    Event event{.time = refusal.time,
                .count = refusal.count,
                .source = refusal.source,
                .owner = {.scope = refusal.caller_is_kernel ? Scope::Kernel : Scope::Unknown},
                .device = refusal.device,
                .resource = refusal.resource,
                .log_line = refusal.log_line};
    const ProcessReport* process = refusal.thread ? process_with(*refusal.thread) : nullptr;
    if (process != nullptr) {
      event.pid = process->facts.pid;
      event.comm = process->facts.comm;
      event.owner = process->owner;
    }
    add(std::move(event), FailedCall(), &refusal, process);
  }

  std::vector<Event> take_events() { return std::move(found_); }
  std::vector<ObservedLimit> take_limits() { return std::move(shared_.learnt); }

 private:
  const ProcessReport* process_with(Pid pid) const {
    return find_by(
        now_.processes, [](const ProcessReport& process) { return process.facts.pid; }, pid);
  }

  std::vector<Victim> victims_of_sample() const {
    std::vector<Victim> victims;
    if (!snapshot_.calls) return victims;
    for (const FailedCall& call : snapshot_.calls->failed) {
      Owner owner =
          owner_of({.comm = call.comm, .cgroups = call.cgroups}, {snapshot_.pods, now_.job_patterns});
      // The outer parts of a path are those that name a job or a pod.
      if (call.cgroups_are_cut && !is_workload(owner)) owner = {.scope = Scope::Unknown};
      victims.push_back({&call, std::move(owner), process_with(call.pid)});
    }
    return victims;
  }

  void add(Event event, const FailedCall& call, const Refusal* refusal, const ProcessReport* process) {
    event.last_time = event.time;
    event.outcome = EventOutcome::Pending;
    const DeviceReport* device =
        call.device_was_removed ? nullptr : find_by(now_.devices, &DeviceReport::name, event.device);
    found_.push_back(
        explain(event, {call, refusal, device, process, now_, shared_, device_events_, last_sample_time_}));
  }

  // A request of rdma_cm names no device. On RoCE it goes by the port that has its own address as a GID.
  std::optional<FailedCall> with_device_of_its_address(const FailedCall& call) const {
    if (call.resource != name_of(Resource::CmId) || !call.connection) return std::nullopt;
    const std::vector<Route>& routes = call.surroundings.routes;
    const std::string& address =
        call.own_address.empty() && !routes.empty() ? routes.front().source : call.own_address;
    for (const DeviceReport& device : now_.devices) {
      for (const Port& port : device.ports) {
        if (find_by(port.gids, &Gid::address, address) == nullptr) continue;
        FailedCall placed = call;
        placed.device = device.name;
        placed.connection.emplace(*call.connection).port = parse_number(port.number);
        return placed;
      }
    }
    return std::nullopt;
  }

  bool is_being_calibrated(const std::string& name) const {
    const Device* device = find_by(snapshot_.devices, &Device::name, name);
    return device != nullptr && device->is_being_calibrated();
  }

  // libmlx5 goes on if it cannot get or map the UAR that it wants at the open, and the kernel then refuses
  // every CQ of that context with EINVAL.
  bool follows_a_refused_uar(const FailedCall& call) const {
    const auto is_its_uar = [&](const Event& event) {
      return event.pid == call.pid && event.device == call.device && event.is_recent(call.time) &&
             event.outcome != EventOutcome::Probe && (event.call == kAllocUarCall || event.call == kMapCall);
    };
    return call.resource == name_of(Resource::Cq) && call.error == "EINVAL" &&
           (std::ranges::any_of(found_, is_its_uar) || std::ranges::any_of(known_, is_its_uar));
  }

  // These two are told of without a call that failed, and so only where nothing better explains the process.
  bool tells_nothing_new(const Victim& victim) const {
    const FailedCall& call = *victim.call;
    const auto met_the_limit = [&](const Event& event) {
      return event.pid == call.pid && event.is_recent(call.time) && event.error == "EMFILE";
    };
    if (call.source == EventSource::Exit)
      return std::ranges::any_of(found_, met_the_limit) || std::ranges::any_of(known_, met_the_limit);
    if (call.call != kListDevicesCall) return false;
    // A launcher may list the devices for ranks that open them. The hooks tell that only of its own children,
    // but also where those end before a sample.
    const OwnerReport* owner = find_by(now_.owners, &OwnerReport::owner, victim.owner);
    const bool has_device = owner != nullptr && is_workload(victim.owner) && !call.lacks_device_files;
    return call.comm == kOwnComm || has_device;
  }

  bool is_known(const Refusal& refusal) const {
    const auto is_the_same = [&](const Event& event) {
      if (event.device != refusal.device || !is_near_in_time(event, refusal.time) ||
          !may_be_the_devices(event))
        return false;
      const bool are_of_uars = event.limit_kind() == LimitKind::Uar && refusal.limit == LimitKind::Uar;
      if (event.resource != refusal.resource && !are_of_uars) return false;
      // The log is read again from its start by a new agent, and by each command.
      return event.source != refusal.source || (refusal.source == EventSource::KernelLog &&
                                                is_first_sample_ && refusal.time <= event.last_time + 1);
    };
    const auto is_of_another_source = [&](const Event& event) {
      return event.source != refusal.source && is_the_same(event);
    };
    return std::ranges::any_of(known_, is_the_same) || std::ranges::any_of(found_, is_of_another_source);
  }

  const Snapshot& snapshot_;
  const Measurement& now_;
  const std::vector<Event>& known_;
  std::span<const DeviceEvent> device_events_;
  double last_sample_time_;
  bool is_first_sample_;
  std::vector<Victim> victims_;
  SharedLimits shared_;
  std::vector<Event> found_;
};

}  // namespace

FoundEvents find_events(const History& history, const Snapshot& snapshot, const Measurement& now,
                        const EarlierSample& earlier, std::span<const Refusal> refusals,
                        bool holds_refusals_back) {
  NewEvents found(snapshot, now, earlier, refusals, history);
  found.add_calls();
  if (!holds_refusals_back) {
    for (const Refusal& refusal : refusals) found.add_refusal(refusal);
  }
  return {found.take_events(), found.take_limits()};
}

}  // namespace verbscope
