// Merges an event with its repeats, and settles whether it is a failure or something that its process got
// past.

#include "analysis/causes/exhaustion.h"
#include "analysis/history/history.h"

namespace verbscope {

namespace {

// An inferred cause may differ between two repeats, as the figures do. A process that goes on failing gets a
// new entry every quarter of an hour, so that the count of the recent failures stays near the truth.
bool is_repeat_of(const Event& known, const Event& next) {
  const auto kind_of = [](const Event& it) {
    return std::tie(it.source, it.device, it.call, it.resource, it.error, it.status, it.owner, it.uid);
  };
  // Every process of a container lacks the same files.
  const bool is_of_one_process =
      known.pid == next.pid || (next.call == kListDevicesCall && known.facts == next.facts);
  const bool may_differ =
      known.evidence != Evidence::Proven && next.evidence != Evidence::Proven && !next.is_of_a_connection();
  return kind_of(known) == kind_of(next) && is_of_one_process && (may_differ || known.cause == next.cause) &&
         known.outcome != EventOutcome::Probe && std::abs(next.time - known.time) < kRecentSeconds;
}

void add_connections(Event& known, const Event& repeat) {
  constexpr size_t kMostKept = 16;
  for (const Connection& connection : repeat.connections) {
    const auto same = std::ranges::find(known.connections, connection.peer, &Connection::peer);
    if (same != known.connections.end()) {
      same->failures += connection.failures;
    } else if (known.connections.size() < kMostKept) {
      known.connections.push_back(connection);
    }
  }
}

// The other peers of the entry stay failures. Returns whether that was the last one, which is kept for its
// name.
bool withdraw_peer(Event& event, const Recovery& recovery) {
  uint64_t of_unlisted_peers = event.count;
  for (const Connection& connection : event.connections)
    of_unlisted_peers = minus(of_unlisted_peers, connection.failures);
  const auto reached = std::ranges::find(event.connections, recovery.peer, &Connection::peer);
  const bool is_listed = reached != event.connections.end();
  const uint64_t withdrawn =
      is_listed ? std::exchange(reached->failures, 0) : std::min(recovery.failures, of_unlisted_peers);
  if (withdrawn >= event.count) return true;
  event.count -= withdrawn;
  if (is_listed && event.connections.size() > 1) event.connections.erase(reached);
  return false;
}

void add_to_totals(History& history, const Event& event, uint64_t count) {
  if (!history.recorder || event.source != EventSource::Call) return;
  auto& totals = history.recorder->totals;
  const auto same = std::ranges::find_if(totals, [&](const FailureTotal& total) {
    return total.device == event.device && total.resource == event.resource;
  });
  (same != totals.end() ? *same : totals.emplace_back(FailureTotal{event.device, event.resource})).count +=
      count;
}

// Any later success shows that a call which nothing explains was a probe. But a call that met a limit, a
// connection and any registration count as got past only if the very same request went through. A rank that
// is refused 1 GiB of a GPU's memory, and then registers a page for its last message, has still failed.
bool withdraw_probes(History& history, const CallWatch& calls, double now) {
  bool has_withdrawn = false;
  for (const Recovery& recovery : calls.recoveries) {
    for (Event& event : history.events) {
      const bool is_its_failure = event.pid == recovery.pid && event.is_recent(now) &&
                                  (recovery.device.empty() || event.device == recovery.device) &&
                                  std::tie(event.call, event.resource, event.error) ==
                                      std::tie(recovery.call, recovery.resource, recovery.error);
      const bool takes_a_retry = !event.cause.empty() || event.requested_bytes ||
                                 (!recovery.peer.empty() && event.call != kCreateAhCall);
      if (!is_its_failure || (takes_a_retry && !recovery.is_retry)) continue;
      if (recovery.is_retry && event.is_of_a_connection() && !withdraw_peer(event, recovery)) continue;
      has_withdrawn |= std::exchange(event.outcome, EventOutcome::Probe) == EventOutcome::Failure;
    }
  }
  return has_withdrawn;
}

// A rejection by the peer's program is held as a probe, and becomes a failure if its process soon ends in an
// error. Returns whether a failure has proved fatal.
bool note_ends(History& history, const CallWatch& calls, double now) {
  bool is_any_fatal = false;
  for (Event& event : history.events) {
    const ProcessEnd* end = event.pid ? find_by(calls.ends, &ProcessEnd::pid, *event.pid) : nullptr;
    if (end == nullptr || event.end || !event.is_recent(now) ||
        (!event.is_of_a_connection() && event.source != EventSource::Exit))
      continue;
    event.end = *end;
    const bool is_held = event.source == EventSource::Call && event.vendor_error == kRejectedByProgram &&
                         event.connections.front().failures > 0 && is_near_in_time(event, now);
    if (is_held && event.outcome == EventOutcome::Probe && event.was_fatal())
      event.outcome = EventOutcome::Pending;
    is_any_fatal |= event.was_fatal();
  }
  return is_any_fatal;
}

// Returns the events that have now become failures.
std::vector<Event> settle_pending(History& history, double now) {
  std::vector<Event> settled;
  for (Event& event : history.events) {
    const bool may_be_got_past = event.source == EventSource::Call && !event.end &&
                                 (event.cause.empty() || event.is_of_a_connection());
    if (event.outcome != EventOutcome::Pending ||
        (may_be_got_past && std::abs(now - event.time) < kPendingSeconds))
      continue;
    event.outcome = EventOutcome::Failure;
    add_to_totals(history, event, event.count);
    settled.push_back(event);
  }
  return settled;
}

}  // namespace

Event& add_event(History& history, Event event) {
  auto& events = history.events;
  const auto known = std::find_if(events.rbegin(), events.rend(),
                                  [&](const Event& each) { return is_repeat_of(each, event); });
  if (known == events.rend())
    return *events.insert(std::ranges::upper_bound(events, event.time, {}, &Event::time), std::move(event));

  const auto merged =
      std::tuple(known->count + event.count, known->time, std::max(known->last_time, event.last_time),
                 known->outcome, event.kept_seconds);
  add_connections(*known, event);
  if (known->cause.empty() && !event.cause.empty()) *known = std::move(event);
  std::tie(known->count, known->time, known->last_time, known->outcome, known->kept_seconds) = merged;
  return *known;
}

Settled record_events(History& history, const std::vector<Event>& events, const Snapshot& snapshot) {
  for (const Event& event : events) {
    const Event* entry = &add_event(history, event);  // GCC 14 takes a reference here to be dangling.
    if (entry->outcome == EventOutcome::Failure) add_to_totals(history, *entry, event.count);
  }
  fill_in_node(history.events, snapshot.host.name);
  const bool has_withdrawn = snapshot.calls && withdraw_probes(history, *snapshot.calls, snapshot.taken_at);
  const bool is_any_fatal = snapshot.calls && note_ends(history, *snapshot.calls, snapshot.taken_at);
  return {settle_pending(history, snapshot.taken_at), has_withdrawn || is_any_fatal};
}

}  // namespace verbscope
