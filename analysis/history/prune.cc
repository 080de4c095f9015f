// Keeps the history within its bounds of age and size.

#include "analysis/causes/exhaustion.h"
#include "analysis/history/device_events.h"
#include "analysis/history/history.h"
#include "analysis/history/watched.h"
#include "analysis/history/workloads.h"

namespace verbscope {

namespace {

bool is_probe(const Event& event) { return event.outcome == EventOutcome::Probe; }

// Entries age by the time that an agent has kept them, since the time of day can jump by any amount.
template <class Entry>
std::vector<Entry> take_expired(std::vector<Entry>& entries, const Step& step) {
  std::vector<Entry> expired;
  for (Entry& entry : entries) entry.kept_seconds += step.elapsed_seconds;
  const auto is_expired = [&](const Entry& entry) { return entry.kept_seconds > step.keep_seconds; };
  std::ranges::copy_if(entries, std::back_inserter(expired), is_expired);
  std::erase_if(entries, is_expired);
  return expired;
}

// Once a failure or a gap is forgotten, nothing can be said of the time up to its end.
void forget_until(History& history, double time) {
  if (history.watched)
    history.watched->since = std::max(history.watched->since, std::min(time, history.watched->until));
}

// The oldest entries of the largest owner of the user who has the most go first. So whoever floods the
// history, with however many processes or jobs, pushes out only their own entries.
void push_out_excess_failures(History& history) {
  std::vector<Event>& events = history.events;
  const auto failures = static_cast<size_t>(std::ranges::count_if(events, std::not_fn(is_probe)));
  if (failures <= kMostFailures) return;
  struct User {
    size_t entries = 0;
    std::map<Owner, std::vector<size_t>> by_owner;  // Indexes, the newest first.
  };
  std::map<std::optional<uint32_t>, User> users;
  for (size_t index = events.size(); index-- > 0;) {
    if (is_probe(events[index])) continue;
    User& user = users[events[index].uid];
    ++user.entries;
    user.by_owner[events[index].owner].push_back(index);
  }
  const auto size_then_age = [](const auto& owned) {
    return std::pair(owned.second.size(), ~owned.second.back());
  };
  for (size_t excess = failures - kMostFailures; excess > 0; --excess) {
    User& user =
        std::ranges::max_element(users, {}, [](const auto& each) { return each.second.entries; })->second;
    const auto owned = std::ranges::max_element(user.by_owner, {}, size_then_age);
    Event& event = events[owned->second.back()];
    add_gap(history, {event.time, event.last_time, GapReason::PushedOut});
    note_lost_failure(history, event.owner);
    event.count = 0;
    owned->second.pop_back();
    if (owned->second.empty()) user.by_owner.erase(owned);
    --user.entries;
  }
  std::erase_if(events, [](const Event& event) { return event.count == 0; });
}

void drop_oldest_probes(std::vector<Event>& events) {
  uint64_t excess = minus(static_cast<uint64_t>(std::ranges::count_if(events, is_probe)), kMostProbes);
  for (Event& event : events) {
    if (excess == 0 || !is_probe(event)) continue;
    event.count = 0;
    --excess;
  }
  std::erase_if(events, [](const Event& event) { return event.count == 0; });
}

void prune_device_events(History& history, const Step& step) {
  for (DeviceEvent& event : history.device_events) {
    if (event.is_lasting_fault()) event.kept_seconds = -step.elapsed_seconds;  // It ages from its end on.
  }
  for (const DeviceEvent& event : take_expired(history.device_events, step)) {
    if (event.may_have_harmed_jobs()) forget_until(history, std::nextafter(event.last_time, HUGE_VAL));
  }
  for (const DeviceEvent& event : take_excess(history.device_events)) {
    if (!event.may_have_harmed_jobs()) continue;
    add_gap(history, {event.since, event.last_time, GapReason::PushedOut});
    for (const DeviceUser& user : event.users) note_lost_failure(history, user.owner);
  }
}

bool is_disproved(const ObservedLimit& limit, const Measurement& now) {
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, limit.device);
  const auto resource = resource_named(limit.resource);
  return device != nullptr && resource && applies_to(limit, *device) &&
         highest_use(*device, *resource) > limit.count;
}

}  // namespace

bool prune(History& history, const Measurement& now, const Step& step) {
  const auto count_entries = [&] {
    return history.events.size() + history.device_events.size() + history.limits.size();
  };
  const size_t entries = count_entries();
  for (const Event& event : take_expired(history.events, step)) {
    if (!is_probe(event)) forget_until(history, std::nextafter(event.last_time, HUGE_VAL));
  }
  if (history.watched) {
    for (const Gap& gap : take_expired(history.watched->gaps, step)) forget_until(history, gap.until);
  }
  take_expired(history.limits, step);
  std::erase_if(history.limits,
                [&](const ObservedLimit& limit) { return !limit.is_proven || is_disproved(limit, now); });
  push_out_excess_failures(history);
  drop_oldest_probes(history.events);
  prune_device_events(history, step);
  return count_entries() < entries;
}

}  // namespace verbscope
