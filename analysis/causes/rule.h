// What a cause is made of. Each has a file of its own in this folder, and a line in causes.cc.
#pragma once

#include <fmt/format.h>

#include "analysis/causes/exhaustion.h"
#include "analysis/causes/moment.h"
#include "analysis/wording.h"

namespace verbscope {

// All that is known about one new event.
struct Inquiry {
  const FailedCall& call;        // Blank if only a log line or a counter told of the event.
  const Refusal* refusal;        // That line or counter. Null for a call.
  const DeviceReport* device;    // Null if the event names none, or if the device has gone.
  const ProcessReport* process;  // Null if it has exited.
  const Measurement& now;
  SharedLimits& shared;
  std::span<const DeviceEvent> device_events;
  double last_sample_time = 0;

  // Whether one of the process's own limits gives this errno, and the kernel skipped that limit's hook. A
  // cause that is inferred from the figures needs those limits to have had room, which only their hooks'
  // silence shows.
  bool may_have_met_unwatched_limit() const {
    return is_unwatched_suspect(LimitKind::Memlock) || is_unwatched_suspect(LimitKind::CgroupObjects) ||
           is_unwatched_suspect(LimitKind::CgroupHandles);
  }
  bool is_unwatched_suspect(LimitKind kind) const;

  // The limit on the host's or the cgroup's memory that had no room for the registration.
  std::optional<LimitUse> memory_limit_in_the_way() const;
};

enum class Ruling {
  NoSign,
  RuledOut,
  ByElimination,  // Inferred, unless a later rule fits.
  Inferred,       // The figures of that moment point to it.
  Proven,         // The kernel was seen to refuse the call for this reason.
};

// The fact that names what may be behind a cause, but was not seen to be.
inline constexpr std::string_view kSuspectFact = "suspect";

struct CauseRule {
  std::string_view name;  // As `cause` in the JSON and the metrics.
  Severity severity = Severity::Critical;

  // It adds to `event` the figures and facts that the other two need. They are dropped unless the cause is
  // taken.
  Ruling (*test)(const Inquiry&, Event& event);

  // Whole sentences. They name owners and never pids, and must do with an event of an earlier release.
  std::string (*text)(const Event&);

  // For a limit it is also asked while the limit is only near, with an event whose `count` is 0.
  Fix (*fix)(const Event&);

  // For a limit that a device's users share: what keeps it from running out, with no advice to free anything.
  Fix (*lasting_fix)(const Event&) = nullptr;
};

// A value to raise the event's limit to: twice the limit, or all that is used if that is more.
inline uint64_t raised_limit(const Event& event) {
  return std::max<uint64_t>({2 * event.limit.value_or(0), event.used.value_or(0), 1});
}

// --- For the limits that all users of a device share.

// "QPs", or "objects" if the event names no resource.
std::string_view objects_of(const Event& event);

// "mlx5_0 had run out of QPs: 256 of 256 were in use."
std::string run_out_text(const Event& event, std::string_view what);

// " The largest holder was Slurm job 7, with 250." Empty if none is known.
std::string holders_text(const Event& event);

Fix configured_limit_fix();
Fix lasting_configured_limit_fix();

}  // namespace verbscope
