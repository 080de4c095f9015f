// What the agent remembers. It holds figures and names but no sentences, so that the words can improve later,
// and so that a file can never put a command before the reader. A new field also goes into fields.h.
#pragma once

#include "model/device_event.h"
#include "model/event.h"
#include "model/snapshot.h"

namespace verbscope {

// --- Learnt limits.

// The count at which a device refused.
struct ObservedLimit {
  std::string device;
  Identity identity;
  std::string resource;
  uint64_t count = 0;
  double time = 0;
  bool is_proven = false;  // By the firmware's statistics. Without that it may be too low, and is not used.
  double kept_seconds = 0;
};

// --- Jobs.

inline constexpr std::string_view kProcessesFigure = "processes";
inline constexpr std::string_view kBufferBytesFigure = "buffer_bytes";
inline constexpr std::string_view kRegisteredBytesFigure = "registered_bytes";

struct JobPeak {
  std::string device;  // Empty for a figure of the whole job, or of its fullest process.
  std::string figure;  // The name of a Resource, of one of the job's own limits, or one of the three above.
  uint64_t most = 0;
  Count limit;  // For a resource, that of the whole device.
  bool operator==(const JobPeak&) const = default;
};

// A batch job or a pod, from when its cgroup may have been made until it was found to be gone.
struct WorkloadHistory {
  Owner owner;                  // Without a container's name.
  std::optional<uint32_t> uid;  // Empty until one of its processes has used a device.
  double since = 0;             // 0 if it may be older than the history.
  std::optional<double> until;
  std::vector<JobPeak> peaks;      // Only of a batch job.
  std::vector<std::string> peers;  // The first that its QPs were connected to.
  std::vector<LikeEnds> ends;      // The latest of its RDMA processes', the oldest first.
  bool has_lost_failures = false;  // Some had to make room for newer ones.
};

// --- The times that were watched.

enum class GapReason {
  Unwatched,    // No agent is known to have had its hooks attached.
  Lost,         // Too many calls failed at once, or the kernel skipped a hook.
  Ownerless,    // Something failed whose owner is not known.
  PushedOut,    // Events of that time had to make room for newer ones.
  Damaged,      // Lines of the stored history could not be read.
  NotCaughtUp,  // Only in an answer: the time since the agent's last sample.
};
inline constexpr std::array kGapReasonNames{"unwatched",  "lost",    "ownerless",
                                            "pushed_out", "damaged", "not_caught_up"};
constexpr std::string_view name_of(GapReason reason) {
  return kGapReasonNames.at(static_cast<size_t>(reason));
}

struct Gap {
  double from = 0;  // 0 if it has no known beginning.
  double until = 0;
  // Empty for the reason of a later release, which must not take the gap with it.
  std::optional<GapReason> reason;
  double kept_seconds = 0;
};

// Every call that failed from `since` to `until` is among the events, except in the gaps.
struct Watched {
  double since = 0;
  double until = 0;
  std::vector<Gap> gaps;
};

// --- The whole.

struct FailureTotal {
  std::string device;
  std::string resource;
  uint64_t count = 0;
};

// The running agent that keeps a history.
struct RecorderStatus {
  double since = 0;
  std::string why_blind;      // Empty if it sees calls fail.
  std::string why_unsaved;    // Empty unless the history is in its memory only.
  bool sees_rdma_cm = false;  // These two are as in CallWatch.
  bool sees_running_rings = false;
  bool leaves_devices_out = false;
  std::vector<FailureTotal> totals;
  uint64_t dropped = 0;
  // Where processes are hidden, a user's copy has only what is that user's own.
  std::optional<uint32_t> only_uid;
};

struct History {
  std::vector<Event> events;               // The oldest first.
  std::vector<DeviceEvent> device_events;  // Likewise.
  // At the last sample, since what befalls a device may end its users before the next. Never stored.
  std::vector<DeviceUser> device_users;
  std::vector<ObservedLimit> limits;
  std::vector<WorkloadHistory> workloads;  // Those that have ended come first, in the order of their ends.
  double cgroups_listed_at = 0;            // A workload that is not among them is newer than this.
  std::optional<Watched> watched;          // Empty if no agent has ever had its hooks attached.
  std::optional<RecorderStatus> recorder;

  // Whether a call that failed now would be among the events.
  bool is_recording() const { return recorder && recorder->why_blind.empty(); }
};

// The one document that an agent publishes, that commands read, and that `snapshot` saves.
struct NodeState {
  Snapshot snapshot;
  History recent;
  std::optional<double> next_in_seconds;  // Set when its writer promises a newer one.
};

// Whether an agent's state is too old to be shown as the present. A saved one never is.
inline bool is_stale(double age_seconds, std::optional<double> next_in_seconds) {
  constexpr double kLeastPatience = 30;
  return next_in_seconds && age_seconds > std::max(3 * *next_in_seconds, kLeastPatience);
}

}  // namespace verbscope
