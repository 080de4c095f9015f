// A failure as the history remembers it. A new field also goes into failure_fields.h.
#pragma once

#include <cmath>

#include "base/find_by.h"
#include "model/failures.h"

namespace verbscope {

// How long an event counts as recent: it is in every saved state, in `status` and in the metrics.
inline constexpr double kRecentSeconds = 15 * 60;

enum class Evidence { Proven, Inferred };
inline constexpr std::array kEvidenceNames{"proven", "inferred"};
constexpr std::string_view name_of(Evidence evidence) {
  return kEvidenceNames.at(static_cast<size_t>(evidence));
}

enum class EventOutcome {
  Failure,
  Pending,  // Nothing explains it, and its process has had too little time to show whether it can go on.
  Probe,    // Its process got past it, as a library does that tries one size after another.
};
inline constexpr std::array kOutcomeNames{"failure", "pending", "probe"};
constexpr std::string_view name_of(EventOutcome outcome) {
  return kOutcomeNames.at(static_cast<size_t>(outcome));
}

struct OwnerUse {
  Owner owner;
  uint64_t used = 0;
  Count contexts;          // Of a holder of UARs, if known.
  std::optional<Pid> pid;  // Of the holder of a port of rdma_cm.
};

// A value that only some causes have. The outputs show it under its name, without knowing what it means.
struct Fact {
  std::string name;
  Count number;
  std::string text;  // Where there is no number.
  bool operator==(const Fact&) const = default;
};

// A call or a work request that failed, a line in the kernel's log or a counter's rise, with its repeats.
struct Event {
  double time = 0;  // Of the first.
  double last_time = 0;
  uint64_t count = 1;
  EventSource source = EventSource::Call;
  EventOutcome outcome = EventOutcome::Failure;
  std::string node;

  std::optional<Pid> pid;
  std::optional<uint32_t> uid;
  std::string comm;
  Owner owner;
  std::optional<Launcher> launcher;

  std::string device;
  std::string call;
  std::string resource;
  std::string error;
  std::string log_line;
  Count requested_bytes;
  std::string status;  // As in a FailedCall.
  Count vendor_error;
  std::vector<Connection> connections;  // The first few. `count` may be of more.
  std::optional<ProcessEnd> end;        // Only where it tells whether the failure was fatal.

  // The name of a rule in analysis/causes/, perhaps of a later release. Empty if none fits.
  std::string cause;
  std::optional<Evidence> evidence;
  Count used;
  Count limit;
  std::string cgroup;              // The one that sets the limit.
  bool limit_is_in_bytes = false;  // The device's limit is on registered bytes, not on a number of objects.
  bool limit_is_configured = false;
  std::vector<OwnerUse> holders;     // Of a shared limit, the largest first.
  std::optional<Identity> identity;  // For the advice on a shared limit.
  std::vector<Fact> facts;
  std::vector<LimitKind> ruled_out;  // Where there is no cause.

  double kept_seconds = 0;  // Since the last, on the steady clock of the agents that have kept it.

  // Empty unless the cause is a limit.
  std::optional<LimitKind> limit_kind() const { return limit_kind_named(cause); }
  const Fact* fact(std::string_view name) const { return find_by(facts, &Fact::name, name); }
  std::string fact_text(std::string_view name) const {
    const Fact* known = fact(name);
    return known == nullptr ? "" : known->number ? std::to_string(*known->number) : known->text;
  }

  // An empty text is not known, and is left out.
  void add_fact(std::string_view name, std::string_view text) {
    if (!text.empty()) facts.push_back({.name = std::string(name), .text = std::string(text)});
  }
  void add_fact(std::string_view name, uint64_t number) { facts.push_back({std::string(name), number}); }

  // A connection could not be set up, or broke. That says nothing against the node.
  bool is_of_a_connection() const { return !connections.empty(); }
  // Its process then ended in an error, and not because somebody cancelled it.
  bool was_fatal() const { return end && end->is_failure(); }

  // Under a clock that is behind, as at boot before NTP has set it, an event seems to be from the future.
  bool is_recent(double now) const { return std::abs(now - last_time) < kRecentSeconds; }
};

// A new event has no node yet, and an earlier release stored none.
inline void fill_in_node(std::vector<Event>& events, const std::string& node) {
  for (Event& event : events) {
    if (event.node.empty()) event.node = node;
  }
}

}  // namespace verbscope
