#include "agent/events/failed_pods.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/causes/causes.h"
#include "base/text.h"

namespace verbscope {
namespace {

// An Event cannot be taken back, so a process gets this long to get past its failure.
constexpr double kStandingSeconds = 10;
// After this long, a pod that still fails is sent again, in case the API server has let its Event expire.
constexpr double kRememberedSeconds = 20 * 60;
// Enough for a job that has a pod for each of the node's GPUs.
constexpr size_t kMostOfFamily = 10;
constexpr size_t kMostOfNamespace = 30;

// What the pods of one controller share: "train" for train-0, train-x7k2p and train-29000160-x7k2p.
std::string family_of(const Owner& pod) {
  const auto stem = [](std::string_view name) { return name.substr(0, name.rfind('-')); };
  std::string_view family = stem(pod.pod_name);
  if (contains(family, "-") && parse_number(family.substr(family.rfind('-') + 1))) family = stem(family);
  return fmt::format("{}/{}", pod.pod_namespace, family);
}

bool deserves_warning(const Event& event, double now) {
  return !event.owner.pod_uid.empty() && event.outcome == EventOutcome::Failure &&
         severity_of(event) != Severity::Info && event.is_recent(now) &&
         (event.was_fatal() || std::abs(now - event.time) >= kStandingSeconds);
}

// For each pod its first failure that has a cause, or else its first. The newest come first.
std::vector<const Event*> failure_of_each_pod(const NodeState& state) {
  std::map<std::string_view, const Event*> by_pod;
  for (const Event& event : state.recent.events) {
    if (!deserves_warning(event, state.snapshot.taken_at)) continue;
    const Event*& chosen = by_pod[event.owner.pod_uid];
    if (chosen == nullptr || (chosen->cause.empty() && !event.cause.empty())) chosen = &event;
  }
  std::vector<const Event*> failures;
  failures.reserve(by_pod.size());
  for (const auto& [uid, failure] : by_pod) failures.push_back(failure);
  std::ranges::stable_sort(failures, std::greater(), &Event::time);
  return failures;
}

// The pod's log folder, which names it, may have been read only after its failure.
Owner with_pod_name(Owner owner, const Snapshot& snapshot) {
  if (const Pod* pod = find_by(snapshot.pods, &Pod::uid, owner.pod_uid);
      pod != nullptr && owner.pod_name.empty()) {
    owner.pod_namespace = pod->name_space;
    owner.pod_name = pod->name;
  }
  return owner;
}

}  // namespace

bool FailedPods::has_room_for(const Told& next) const {
  const auto like_it = [&](std::string Told::*part) {
    return static_cast<size_t>(std::ranges::count(told_, next.*part, part));
  };
  return told_.size() < kMostOfNode && like_it(&Told::pod_uid) == 0 &&
         like_it(&Told::family) < kMostOfFamily && like_it(&Told::name_space) < kMostOfNamespace;
}

std::vector<Event> FailedPods::take_new(const NodeState& state) {
  const double now = state.snapshot.taken_at;
  std::erase_if(told_, [now](const Told& it) { return std::abs(now - it.time) >= kRememberedSeconds; });
  std::vector<Event> taken;
  for (const Event* failure : failure_of_each_pod(state)) {
    const Owner pod = with_pod_name(failure->owner, state.snapshot);
    Told told{now, pod.pod_uid, pod.pod_namespace, family_of(pod)};
    if (pod.pod_name.empty() || pod.pod_namespace.empty() || !has_room_for(told)) continue;
    told_.push_back(std::move(told));
    taken.emplace_back(*failure).owner = pod;
  }
  fill_in_node(taken, state.snapshot.host.name);
  return taken;
}

}  // namespace verbscope
