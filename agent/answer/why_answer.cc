#include "agent/answer/why_answer.h"

#include <unistd.h>

#include <climits>
#include <thread>

#include "agent/answer/why_notes.h"
#include "analysis/history/history.h"
#include "analysis/history/workloads.h"
#include "base/text.h"
#include "collectors/host/host.h"

namespace verbscope {

bool has_trace_of_an_agent(const Settings& settings) {
  const std::string& folder = settings.state_dir;
  return exists(socket_beside(settings.peak_file)) ||
         (!folder.empty() && (exists(socket_in(folder)) || exists(history_files_in(folder).front())));
}

CurrentHistory current_history(const Settings& settings, const Filter& filter, Question question) {
  const double asked_at = unix_time();
  const auto is_settled = [&](const History& history) {
    const bool is_watching = history.watched && history.is_recording();
    const auto is_pending = [&](const Event& event) {
      return event.outcome == EventOutcome::Pending && filter.matches(event);
    };
    return !is_watching ||
           (history.watched->until >= asked_at && std::ranges::none_of(history.events, is_pending));
  };
  // Another machine waits for all its nodes under one deadline, and "not yet" tells it more than silence.
  const double seconds = question == Question::History ? kPendingSeconds + 1 : 1;
  const Budget patience(std::chrono::round<Duration>(Seconds(seconds)));
  auto stored = ask_for_history(settings, question);
  while (stored && !is_settled(stored->history) && !patience.spent()) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    stored = ask_for_history(settings, question);
  }
  if (stored) return {std::move(stored), asked_at};
  if (settings.state_dir.empty())
    return {fail(ErrorKind::Absent, "state.dir is empty"), asked_at, stored.error()};
  return {load_history(settings.state_dir, settings.peak_file), asked_at, stored.error()};
}

WhyAnswer answer_from(const CurrentHistory& current, const Filter& filter) {
  if (!current.stored)
    return {.coverage = coverage_of({}, filter, current.asked_at), .notes = {why_no_record(current)}};
  const auto& [history, unreadable_lines] = *current.stored;
  WhyAnswer answer{.is_recording = history.is_recording(),
                   .coverage = coverage_of(history, filter, current.asked_at)};
  Doubts doubts;
  for (const Event& event : history.events) {
    if (!filter.matches(event)) continue;
    if (event.outcome == EventOutcome::Pending) {
      doubts.pending = &event;
      continue;
    }
    (event.outcome == EventOutcome::Probe ? answer.probes : answer.failures).push_back(event);
  }
  for (auto* events : {&answer.failures, &answer.probes}) fill_in_node(*events, host_name());
  answer.device_events = device_events_for(filter, history.device_events, answer.failures);
  // A lasting fault, and an event with too many users to list, is set beside every job of its time.
  std::erase_if(answer.device_events, [&](const DeviceEvent& event) {
    return answer.coverage.is_of_a_workload && event.users.empty() &&
           !event.overlaps(answer.coverage.since, answer.coverage.until);
  });

  const auto& recorder = history.recorder;
  doubts.may_be_hidden =
      recorder && recorder->only_uid && filter.uid != recorder->only_uid && !answer.coverage.is_of_a_workload;
  doubts.had_device_trouble = std::ranges::any_of(answer.device_events, &DeviceEvent::may_have_harmed_jobs);
  doubts.record_is_incomplete = !answer.coverage.gaps.empty() || doubts.pending != nullptr ||
                                doubts.may_be_hidden || unreadable_lines > 0;
  answer.ends = ends_of(history, filter);
  answer.is_complete = !doubts.record_is_incomplete;
  answer.is_all_clear = answer.failures.empty() && !doubts.record_is_incomplete && !doubts.had_device_trouble;
  answer.notes = notes_on(answer, doubts, current, filter);
  return answer;
}

JobSummary summary_from(const CurrentHistory& current, const Filter& filter, double near) {
  JobSummary summary{.host = host_name(), .job = printable(filter.job), .why = answer_from(current, filter)};
  if (!current.stored) return summary;
  summary.peaks = peaks_of_job(current.stored->history, filter.job);
  summary.peers = peers_of(current.stored->history, filter);
  summary.came_near_limit =
      std::ranges::any_of(summary.peaks, [&](const JobPeak& peak) { return came_near(peak, near); });
  return summary;
}

void add_user_names(WhyAnswer& answer) {
  std::set<uint32_t> looked_up;
  for (const Event& failure : answer.failures) {
    if (!failure.uid || !looked_up.insert(*failure.uid).second) continue;
    if (const auto name = name_of_user(*failure.uid); !name.empty())
      answer.user_names[*failure.uid] = printable(name);
  }
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return printable(name.data());
}

}  // namespace verbscope
