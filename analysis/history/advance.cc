#include "analysis/history/device_events.h"
#include "analysis/history/history.h"
#include "analysis/history/watched.h"
#include "analysis/history/workloads.h"

namespace verbscope {

namespace {

// Those that the firmware's counters show between two samples.
void add_firmware_refusals(std::vector<Refusal>& refusals, const Measurement& now,
                           const EarlierSample& earlier) {
  for (const DeviceReport& device : now.devices) {
    const auto before = earlier.refusals.find(device.name);
    if (before == earlier.refusals.end()) continue;
    for (const Resource resource : kResources) {
      const Count then = before->second[resource];
      const Count refused = device.resources[resource].refusals;
      if (!then || refused <= then) continue;
      refusals.push_back({.source = EventSource::Firmware,
                          .time = now.taken_at,
                          .count = *refused - *then,
                          .device = device.name,
                          .resource = std::string(name_of(resource)),
                          .limit = resource == Resource::Uar ? LimitKind::Uar : LimitKind::Device});
    }
  }
}

// Returns whether a reader would be told something new.
bool note_recorder(History& history, RecorderStatus status, const Snapshot& snapshot) {
  const std::optional<RecorderStatus> before = std::move(history.recorder);
  const bool is_unchanged = before && before->why_blind == status.why_blind;
  status.since = is_unchanged ? before->since : snapshot.taken_at;
  status.dropped = snapshot.calls ? snapshot.calls->dropped : 0;
  if (before) status.totals = before->totals;
  std::erase_if(status.totals, [&](const FailureTotal& total) {
    return find_by(snapshot.devices, &Device::name, total.device) == nullptr;
  });
  history.recorder = std::move(status);
  return !is_unchanged;
}

}  // namespace

Advanced advance(History history, const Snapshot& snapshot, const Measurement& now,
                 const EarlierSample& earlier, const Step& step) {
  Advanced next{.earlier = earlier_sample_of(now, earlier)};
  const auto note = [&next](bool has_changed, Urgency urgency) {
    if (has_changed) next.urgency = std::max(next.urgency, urgency);
  };
  if (step.recorder) note(note_recorder(history, *step.recorder, snapshot), Urgency::Now);

  // First, since what has happened to a device may be the cause of a failure.
  FollowedDevices devices = follow_devices(history, snapshot, now, step);
  next.new_device_events = std::move(devices.new_events);
  note(devices.has_changed, Urgency::Now);

  std::vector<Refusal> refusals = earlier.held_back;
  std::ranges::copy(snapshot.refusals, std::back_inserter(refusals));
  add_firmware_refusals(refusals, now, earlier);
  // A counter or a log line may have been read ahead of its call, which then comes with the next sample.
  const bool holds_back = earlier.held_back.empty() && snapshot.calls && snapshot.calls->has_more;
  if (holds_back) next.earlier.held_back = refusals;
  auto [events, limits] = find_events(history, snapshot, now, earlier, refusals, holds_back);

  for (ObservedLimit& limit : limits) {
    std::erase_if(history.limits, [&](const ObservedLimit& known) {
      return known.device == limit.device && known.resource == limit.resource;
    });
    history.limits.push_back(std::move(limit));
    note(true, Urgency::Now);
  }
  if (step.recorder) {
    note(extend_watch(history, snapshot, earlier.lost_calls, events), Urgency::Now);
    if (snapshot.calls) next.earlier.lost_calls = snapshot.calls->lost;
    note(follow_workloads(history, snapshot, now, events), Urgency::Later);
  }
  Settled settled = record_events(history, events, snapshot);
  next.new_failures = std::move(settled.new_failures);
  note(!events.empty(), Urgency::Later);
  note(settled.has_revised || !next.new_failures.empty(), Urgency::Now);

  note(prune(history, now, step), Urgency::Later);
  next.history = std::move(history);
  return next;
}

}  // namespace verbscope
