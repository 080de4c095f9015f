// How the history grows, stays bounded and is handed on. Like all of the analysis it has no I/O and no clock.
#pragma once

#include <functional>

#include "analysis/causes/moment.h"

namespace verbscope {

// --- advance.cc

// What a step needs to know besides its sample.
struct Step {
  double elapsed_seconds = 0;  // Since the last one, on the steady clock.
  double keep_seconds = 0;
  // Of the agent that takes the samples. Empty for a command that only looks at an agent's history.
  std::optional<RecorderStatus> recorder;
  std::function<bool(const std::string&)> wants_device;  // By the settings. Empty stands for all.
};

// How soon a change should reach the disk.
enum class Urgency {
  None,   // Only time has passed.
  Later,  // A count or a peak has risen.
  Now,
};

struct Advanced {
  History history;
  EarlierSample earlier;  // For the next step.
  std::vector<Event> new_failures;
  std::vector<DeviceEvent> new_device_events;
  Urgency urgency = Urgency::None;
};

// Takes in one sample: follows the devices, explains and settles its events, learns limits, follows the jobs,
// extends the times that were watched, and prunes.
Advanced advance(History history, const Snapshot& snapshot, const Measurement& now,
                 const EarlierSample& earlier, const Step& step);

// --- new_events.cc

struct FoundEvents {
  std::vector<Event> events;
  std::vector<ObservedLimit> limits;
};

// Refusals that are held back are evidence about the sample's calls, but no events yet.
FoundEvents find_events(const History& history, const Snapshot& snapshot, const Measurement& now,
                        const EarlierSample& earlier, std::span<const Refusal> refusals,
                        bool holds_refusals_back);

// --- outcomes.cc

// How long a failure that nothing explains is held back, in case its process gets past it.
inline constexpr double kPendingSeconds = 3;

struct Settled {
  std::vector<Event> new_failures;
  bool has_revised = false;  // An earlier failure was withdrawn, or has proved fatal.
};

// Adds a sample's events, and applies what its processes did next.
Settled record_events(History& history, const std::vector<Event>& events, const Snapshot& snapshot);

// Adds an event, or merges it with the one that it repeats. Returns the entry that has it.
Event& add_event(History& history, Event event);

// --- prune.cc

inline constexpr size_t kMostFailures = 1000;
inline constexpr size_t kMostProbes = 200;

// Ages the entries, and removes those that are too old or too many, and the limits that are disproved. The
// times of failures that it removes no longer count as watched. Returns whether it removed anything.
bool prune(History& history, const Measurement& now, const Step& step);

// --- copies.cc

// For a NodeState: the learnt limits, and of the rest only what is recent. It has no probes and no workloads.
History recent_part_of(const History& history, double now);

// For a user from whom the processes of others are hidden.
History own_part_of(const History& history, uint32_t uid);

// Takes the names from those of a limit's holders that are other workloads. Returns whether there was one.
bool hide_other_holders(Event& event);

// The same for a reader who may be anybody, and so is given no process or user either.
void anonymize(Event& event);

// The history of an agent that has only now got the state folder, after the one that it found there.
History continued(History stored, History own, double now);

}  // namespace verbscope
