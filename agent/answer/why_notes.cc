#include "agent/answer/why_notes.h"

#include <fmt/core.h>

#include "analysis/causes/causes.h"
#include "analysis/wording.h"
#include "base/text.h"

namespace verbscope {
namespace {

constexpr std::string_view kStartAnAgent =
    "`verbscope serve` records failures while it runs, from when the node has an RDMA device.";

std::string why_unreadable(const Error& error) {
  if (error.kind == ErrorKind::Absent)
    return fmt::format("No agent has kept a record here: {}. {}", printable(error.message), kStartAnAgent);
  return fmt::format("The record cannot be read: {}.{}", printable(error.message),
                     error.kind == ErrorKind::Denied
                         ? " This site restricts it; ask an administrator, or run as root."
                         : "");
}

std::string gap_text(const Gap& gap) {
  const std::string from = local_time_text(gap.from);
  const std::string until = local_time_text(gap.until);
  const std::string when = gap.from <= 0   ? "Before " + until
                           : from == until ? "At " + from
                                           : fmt::format("From {} to {}", from, until);
  switch (gap.reason.value_or(GapReason::Unwatched)) {
    case GapReason::Unwatched:
      return when + ", no agent is known to have watched.";
    case GapReason::Lost:
      return when +
             ", failed calls may have been missed, because too many came at once or the kernel skipped a "
             "hook.";
    case GapReason::Ownerless:
      return when + ", something failed whose owner is not known. `verbscope why` without a filter shows it.";
    case GapReason::PushedOut:
      return when + ", there were failures that have had to make room for newer ones.";
    case GapReason::Damaged:
      return when + ", there may have been failures in lines of the record that could not be read.";
    case GapReason::NotCaughtUp:
      return fmt::format(
          "The agent is busy, and has not caught up with what failed after {}. Ask again in a moment.", from);
  }
  return {};
}

// The newest are the likeliest to matter.
void add_gaps(std::vector<std::string>& notes, const Coverage& coverage) {
  constexpr size_t kMostShown = 3;
  const std::span<const Gap> gaps = coverage.gaps;
  for (const Gap& gap : gaps.last(std::min(gaps.size(), kMostShown))) notes.push_back(gap_text(gap));
  if (gaps.size() > kMostShown)
    notes.push_back(
        fmt::format("`--json` also lists {}.", count_text(gaps.size() - kMostShown, "earlier gap")));
}

std::string all_clear_scope(const Coverage& coverage, const Filter& filter) {
  const std::string time =
      fmt::format("from {} to {}", local_time_text(coverage.since), local_time_text(coverage.until));
  if (coverage.is_of_a_workload && !filter.since)
    return "The agent watched for all of its life on this node, which lay within the time " + time + ".";
  return "The agent watched " + time + ".";
}

std::string what_is_watched(const RecorderStatus& recorder) {
  return fmt::format(
      "That covers the calls that create or register something, connection set-up{}, and failed work "
      "requests on the mlx5, mlx4 and Soft-RoCE queues that were made while the agent ran{}.",
      recorder.sees_rdma_cm ? " (also by rdma_cm)" : "",
      recorder.sees_running_rings ? "" : ", once their queue or process has ended");
}

std::string what_is_not_watched(const RecorderStatus& recorder) {
  std::vector<std::string> parts{"work requests on other queues"};
  if (!recorder.sees_rdma_cm) parts.emplace_back("rdma_cm's own errors");
  if (recorder.leaves_devices_out) parts.emplace_back("the devices that the config leaves out");
  parts.emplace_back("other nodes");
  return fmt::format("Not watched are {}.", list_text(parts));
}

// " for Slurm job 42", by the name that the history has if the filter picks one workload and nothing else.
std::string whose_text(const History& history, const Filter& filter) {
  if (!filter.picks_a_part()) return {};
  std::set<std::string> names;
  for (const WorkloadHistory& workload : history.workloads) {
    if (filter.matches(workload.owner)) names.insert(workload.owner.describe());
  }
  const bool is_one =
      filter.names_workload() && !filter.uid && !filter.pid && filter.devices.empty() && names.size() == 1;
  return " for " + (is_one ? *names.begin() : filter_text(filter));
}

// What it means that no failure was found.
std::vector<std::string> verdict_without_failures(const WhyAnswer& answer, const Doubts& doubts,
                                                  const History& history, const Filter& filter) {
  if (doubts.record_is_incomplete)
    return {"Cannot tell. The record has no such failure, but it is not complete."};
  const std::string whose = whose_text(history, filter);
  if (doubts.had_device_trouble) {
    return {
        fmt::format("Cannot tell. No failure is recorded{}, but what happened to a device that was in use "
                    "may have done harm that the agent cannot see.",
                    whose)};
  }
  const RecorderStatus recorder = history.recorder.value_or(RecorderStatus());
  return {fmt::format("No failure is recorded{}.", whose), all_clear_scope(answer.coverage, filter),
          what_is_watched(recorder) + " " + what_is_not_watched(recorder)};
}

void add_notes_on_recorder(std::vector<std::string>& notes, const CurrentHistory& current) {
  const auto& recorder = current.stored->history.recorder;
  if (current.why_no_agent && current.why_no_agent->kind != ErrorKind::Absent) {
    notes.push_back(
        fmt::format("This is from the stored record, as {}.", printable(current.why_no_agent->message)));
  } else if (!recorder) {
    notes.push_back(fmt::format("No agent is recording. {}", kStartAnAgent));
  } else if (!recorder->why_blind.empty()) {
    notes.push_back(
        fmt::format("The agent cannot see calls fail: {}. That takes the failures collector, Linux 5.12 or "
                    "5.10.28 with BTF, CAP_BPF and CAP_PERFMON. The agent records only the refusals that the "
                    "firmware and the kernel log tell of.",
                    recorder->why_blind));
  }
  if (recorder && !recorder->why_unsaved.empty())
    notes.push_back(fmt::format("The agent cannot save its record, so a restart would lose failures: {}.",
                                recorder->why_unsaved));
}

}  // namespace

std::vector<std::string> notes_on(const WhyAnswer& answer, const Doubts& doubts,
                                  const CurrentHistory& current, const Filter& filter) {
  const auto& [history, unreadable_lines] = *current.stored;
  const bool found_none = answer.failures.empty();
  std::vector<std::string> notes;
  if (found_none) notes = verdict_without_failures(answer, doubts, history, filter);
  add_notes_on_recorder(notes, current);
  // Beside failures that were found, only a gap in the life of the very job is worth the reader's time.
  if (found_none || (answer.is_recording && answer.coverage.is_of_a_workload))
    add_gaps(notes, answer.coverage);
  const bool is_unseen = filter.names_workload() && !answer.coverage.is_of_a_workload;
  if (is_unseen && answer.is_recording && found_none && !filter.since && !doubts.may_be_hidden)
    notes.emplace_back(
        "The record does not say when that workload ran here, if it did. Give its start with `verbscope why "
        "--since`.");
  if (doubts.pending != nullptr)
    notes.push_back(fmt::format("{} at {}, and it is not known whether its program went on.",
                                what_failed(*doubts.pending), local_time_text(doubts.pending->time)));
  if (doubts.may_be_hidden)
    notes.emplace_back(
        "This site hides the processes of other users, so only your own jobs and failures are known to you.");
  if (!answer.probes.empty() && found_none) {
    notes.emplace_back(
        "Some calls were refused and their programs went on, as libraries do that try out a device. "
        "`--json` lists them.");
  }
  if (unreadable_lines > 0)
    notes.push_back(fmt::format(
        "Lines of the record that are damaged, or of a newer format, are left out: {}.", unreadable_lines));
  return notes;
}

std::string why_no_record(const CurrentHistory& current) {
  const bool is_silent = current.why_no_agent && current.why_no_agent->kind == ErrorKind::Stuck;
  return "Cannot tell. " + why_unreadable(is_silent ? *current.why_no_agent : current.stored.error());
}

}  // namespace verbscope
