#include "analysis/history/watched.h"

#include "analysis/history/workloads.h"
#include "analysis/usage/owner.h"
#include "base/text.h"

namespace verbscope {

namespace {

void widen(Gap& gap, const Gap& other) {
  gap.from = std::min(gap.from, other.from);
  gap.until = std::max(gap.until, other.until);
  gap.kept_seconds = std::min(gap.kept_seconds, other.kept_seconds);
}

// Narrows the coverage to the lives of the workloads that the filter names.
void narrow_to_workloads(Coverage& coverage, const History& history, const Filter& filter) {
  if (!filter.names_workload()) return;
  coverage.since = 0;  // One that was never seen may have run before any agent did.
  const double asked_at = coverage.until;
  for (const WorkloadHistory& workload : history.workloads) {
    if (!filter.matches(workload.owner)) continue;
    // The next pod of a StatefulSet has the same name, and so has the next job in a slot of HTCondor. That
    // one may have come and gone within a gap.
    const bool may_have_successor =
        filter.pod.empty() ? is_slot(workload.owner) : filter.pod != workload.owner.pod_uid;
    const bool has_ended = workload.until >= workload.since && !may_have_successor;
    const double until = has_ended ? *workload.until : asked_at;
    const bool is_first = !std::exchange(coverage.is_of_a_workload, true);
    coverage.since = is_first ? workload.since : std::min(coverage.since, workload.since);
    coverage.until = is_first ? until : std::max(coverage.until, until);
  }
}

// Another user's flood says nothing of a job whose own failures are all there.
bool may_hide_its_failure(const Gap& gap, const History& history, const Filter& filter,
                          const Coverage& coverage) {
  const auto has_lost_some = [&](const WorkloadHistory& workload) {
    return workload.has_lost_failures && filter.matches(workload.owner);
  };
  if (gap.reason == GapReason::PushedOut && coverage.is_of_a_workload &&
      std::ranges::none_of(history.workloads, has_lost_some))
    return false;
  // A gap can be an instant, as that of one lost event is.
  return gap.from == gap.until ? gap.from >= coverage.since && gap.from <= coverage.until
                               : gap.until > coverage.since && gap.from < coverage.until;
}

// A pod is named by its log folder, which may be gone. Its failure may then be that of the pod in question.
void add_nameless_pods(std::vector<Gap>& gaps, const History& history, const Filter& filter) {
  const auto is_asked_by_uid = [&](const WorkloadHistory& it) { return it.owner.pod_uid == filter.pod; };
  const bool is_asked_by_name = filter.pod.empty() ? !filter.pod_namespace.empty()
                                                   : std::ranges::none_of(history.workloads, is_asked_by_uid);
  if (!is_asked_by_name) return;
  for (const Event& event : history.events) {
    if (event.outcome != EventOutcome::Probe && !event.owner.pod_uid.empty() && event.owner.pod_name.empty())
      gaps.push_back({event.time, event.last_time, GapReason::Ownerless});
  }
}

}  // namespace

void add_gap(History& history, Gap gap) {
  if (!history.watched) return;
  if (gap.from > gap.until) std::swap(gap.from, gap.until);  // The clock was set back within it.
  std::vector<Gap>& gaps = history.watched->gaps;
  // A flood pushes out an event with each sample, so all of that is one gap.
  const auto same = std::ranges::find_if(gaps, [&](const Gap& known) {
    return known.reason == gap.reason &&
           (gap.reason == GapReason::PushedOut || (gap.from <= known.until && known.from <= gap.until));
  });
  if (same != gaps.end()) return widen(*same, gap);
  gaps.push_back(gap);
  if (gaps.size() <= kMostGaps) return;
  widen(gaps[1], gaps[0]);
  gaps.erase(gaps.begin());
}

bool extend_watch(History& history, const Snapshot& snapshot, Count lost_before,
                  std::span<const Event> new_events) {
  if (!snapshot.calls) return false;
  const CallWatch& calls = *snapshot.calls;
  if (!history.watched) {
    history.watched = Watched{.since = calls.since, .until = calls.since};
  } else if (!lost_before) {
    add_gap(history, {history.watched->until, calls.since, GapReason::Unwatched});
    history.watched->until = calls.since;
  }

  // The hooks are attached in the course of the first sample, and so after its start.
  const double now = lost_before ? snapshot.taken_at : std::max(snapshot.taken_at, calls.since);
  const bool has_lost = calls.lost > lost_before.value_or(0);
  if (has_lost) add_gap(history, {history.watched->until, now, GapReason::Lost});
  for (const Event& event : new_events) {
    if (event.owner.scope == Scope::Unknown) add_gap(history, {event.time, event.time, GapReason::Ownerless});
  }
  history.watched->until = now;
  return !lost_before || has_lost;
}

static Coverage coverage_of_one(const History& history, const Filter& filter, double asked_at) {
  if (!history.watched) {
    const double since = filter.since.value_or(0);
    return {.since = since, .until = asked_at, .gaps = {{since, asked_at, GapReason::Unwatched}}};
  }
  const Watched& watched = *history.watched;
  Coverage coverage{.since = watched.since, .until = asked_at};
  narrow_to_workloads(coverage, history, filter);
  if (filter.since)
    coverage.since = coverage.is_of_a_workload ? std::max(coverage.since, *filter.since) : *filter.since;

  if (coverage.since < watched.since)
    coverage.gaps.push_back({coverage.since, watched.since, GapReason::Unwatched});
  std::vector<Gap> known = watched.gaps;
  add_nameless_pods(known, history, filter);
  std::ranges::copy_if(known, std::back_inserter(coverage.gaps),
                       [&](const Gap& gap) { return may_hide_its_failure(gap, history, filter, coverage); });
  // This counts for a job that has ended too, because a job that is requeued keeps its id.
  const bool is_watching = history.is_recording();
  if (!is_watching || watched.until < asked_at)
    coverage.gaps.push_back(
        {watched.until, asked_at, is_watching ? GapReason::NotCaughtUp : GapReason::Unwatched});
  return coverage;
}

// Each name of a list has a life of its own, and one that is known says nothing of one that is not.
Coverage coverage_of(const History& history, const Filter& filter, double asked_at) {
  std::string Filter::*const list = contains(filter.job, ",") ? &Filter::job : &Filter::pod;
  Coverage whole{.since = HUGE_VAL, .until = -HUGE_VAL, .is_of_a_workload = true};
  std::set<std::tuple<double, double, std::optional<GapReason>>> gaps;
  Filter of_one = filter;
  std::string_view names = filter.*list;
  do {
    of_one.*list = take_until(names, ',');
    const Coverage part = coverage_of_one(history, of_one, asked_at);
    whole.since = std::min(whole.since, part.since);
    whole.until = std::max(whole.until, part.until);
    whole.is_of_a_workload &= part.is_of_a_workload;
    for (const Gap& gap : part.gaps) {
      if (gaps.emplace(gap.from, gap.until, gap.reason).second) whole.gaps.push_back(gap);
    }
  } while (!names.empty());
  std::ranges::stable_sort(whole.gaps, {}, &Gap::from);
  return whole;
}

}  // namespace verbscope
