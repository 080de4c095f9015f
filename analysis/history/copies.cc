// The parts of a history that are handed out, and the joining of two.

#include "analysis/history/device_events.h"
#include "analysis/history/history.h"
#include "analysis/history/watched.h"
#include "analysis/history/workloads.h"

namespace verbscope {

History recent_part_of(const History& history, double now) {
  History recent{.limits = history.limits, .watched = history.watched, .recorder = history.recorder};
  std::ranges::copy_if(history.events, std::back_inserter(recent.events), [&](const Event& event) {
    return event.outcome != EventOutcome::Probe && event.is_recent(now);
  });
  std::ranges::copy_if(history.device_events, std::back_inserter(recent.device_events),
                       [&](const DeviceEvent& event) { return event.is_recent(now); });
  if (auto& watched = recent.watched) {
    watched->since = std::max(watched->since, now - kRecentSeconds);
    std::erase_if(watched->gaps, [&](const Gap& gap) { return gap.until < watched->since; });
  }
  return recent;
}

bool hide_other_holders(Event& event) {
  bool had_others = false;
  for (OwnerUse& holder : event.holders) {
    const Owner& owner = holder.owner;
    if (owner.scope == Scope::Kernel || owner.scope == Scope::Unknown || owner == event.owner) continue;
    holder.owner = {.scope = Scope::Other};
    holder.pid.reset();
    had_others = true;
  }
  event.log_line.clear();  // A driver's line has a pid, and is matched with a call only by its time.
  return had_others;
}

void anonymize(Event& event) {
  hide_other_holders(event);
  event.pid.reset();
  event.uid.reset();
  event.comm.clear();
  if (event.end) event.end->pid = 0;
  for (OwnerUse& holder : event.holders) holder.pid.reset();
}

History own_part_of(const History& history, uint32_t uid) {
  History own{.limits = history.limits, .watched = history.watched, .recorder = history.recorder};
  const auto is_own = [uid](const auto& entry) { return entry.uid == uid; };
  std::ranges::copy_if(history.events, std::back_inserter(own.events), is_own);
  std::ranges::copy_if(history.workloads, std::back_inserter(own.workloads), is_own);
  for (Event& event : own.events) {
    // Such a site also hides what others hold. The first holder that remains must still be the largest.
    hide_other_holders(event);
    const auto scope_of = [](const OwnerUse& holder) { return holder.owner.scope; };
    event.holders.erase(std::ranges::find(event.holders, Scope::Other, scope_of), event.holders.end());
  }
  own.device_events = history.device_events;
  for (DeviceEvent& event : own.device_events) std::erase_if(event.users, std::not_fn(is_own));
  (own.recorder ? *own.recorder : own.recorder.emplace()).only_uid = uid;
  return own;
}

History continued(History stored, History own, double now) {
  // Beside the agent that it was to replace, this one has seen the same failures. An entry from a clock that
  // was ahead says nothing of how far the other had come.
  std::vector<Event> seen_by_both = stored.events;
  std::erase_if(seen_by_both, [now](const Event& event) { return event.time > now + 1; });
  for (Event& event : own.events) {
    const auto is_the_same = [&](const Event& known) {
      return std::tie(known.pid, known.device, known.resource, known.error) ==
                 std::tie(event.pid, event.device, event.resource, event.error) &&
             event.time >= known.time - 1 && event.time <= known.last_time + 1;
    };
    if (std::ranges::none_of(seen_by_both, is_the_same)) add_event(stored, std::move(event));
  }

  for (DeviceEvent& event : own.device_events) join_device_event(stored.device_events, std::move(event));
  stored.device_users = std::move(own.device_users);
  for (ObservedLimit& limit : own.limits) {
    std::erase_if(stored.limits, [&](const ObservedLimit& known) { return known.device == limit.device; });
    stored.limits.push_back(std::move(limit));
  }
  for (WorkloadHistory& workload : own.workloads) join_workload(stored, std::move(workload));
  stored.cgroups_listed_at = std::max(stored.cgroups_listed_at, own.cgroups_listed_at);

  if (own.watched && stored.watched) {
    if (stored.watched->until < own.watched->since)
      add_gap(stored, {stored.watched->until, own.watched->since, GapReason::Unwatched});
    for (const Gap& gap : own.watched->gaps) add_gap(stored, gap);
    stored.watched->until = own.watched->until;
  } else if (own.watched) {
    stored.watched = std::move(own.watched);
  }
  stored.recorder = std::move(own.recorder);
  return stored;
}

}  // namespace verbscope
