// `verbscope why`

#include "agent/commands/why.h"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>
#include <thread>

#include "agent/commands/why_notes.h"
#include "agent/node/current_state.h"
#include "agent/node/socket.h"
#include "agent/render/json.h"
#include "agent/render/terminal.h"
#include "analysis/wording.h"
#include "base/text.h"
#include "collectors/host/host.h"

namespace verbscope {

namespace {

Result<WhyAnswer> answer_from_replay(const std::string& file, const Filter& filter) {
  // With no settings, so that no warning is given of patterns of devices, which `why` does not use.
  return current_state({.replay = file}).map([&](CurrentState saved) {
    const double taken_at = saved.report.taken_at;
    fill_in_node(saved.state.recent.events, saved.report.host.name);
    WhyAnswer answer = answer_from({StoredHistory{std::move(saved.state.recent)}, taken_at}, filter);
    answer.notes.push_back(
        fmt::format("This is from a saved moment, {} old, which has the failures of the {} before it.",
                    duration_text(unix_time() - taken_at), duration_text(kRecentSeconds)));
    return answer;
  });
}

class WhyCommand final : public FilteredCommand {
  CommandHelp help() const override {
    return {
        .name = "why",
        .summary = "List the RDMA calls and connections that failed, with cause and fix",
        .example = "why --job 4200",
        .details =
            "It asks the running agent, so it works for any user, also after the job has gone. It exits with "
            "0 if it found failures, 1 if the agent watched throughout and saw none, and 3 if it cannot "
            "tell."};
  }

  void add_flags(CLI::App& app) override {
    FilteredCommand::add_flags(app);
    add_json_flag(app, json_);
  }

  ExitCode run(const Invocation& invocation) const override {
    Result<WhyAnswer> answer = invocation.replay.empty()
                                   ? answer_from(current_history(invocation.settings, filter()), filter())
                                   : answer_from_replay(invocation.replay, filter());
    if (!answer) return complain(answer.error(), kBadUsage);
    const ExitCode code = !answer->failures.empty() ? kSuccess
                          : answer->is_all_clear    ? kFailure
                                                    : kCannotTell;
    if (json_) return print(why_json(*answer), code, kCannotTell);
    add_user_names(*answer);
    return print(why_text(*answer, wants_colour()), code, kCannotTell);
  }

  bool json_ = false;
};

}  // namespace

CurrentHistory current_history(const Settings& settings, const Filter& filter) {
  const double asked_at = unix_time();
  const auto is_settled = [&](const History& history) {
    const bool is_watching = history.watched && history.is_recording();
    const auto is_pending = [&](const Event& event) {
      return event.outcome == EventOutcome::Pending && filter.matches(event);
    };
    return !is_watching ||
           (history.watched->until >= asked_at && std::ranges::none_of(history.events, is_pending));
  };
  const Budget patience(std::chrono::round<Duration>(Seconds(kPendingSeconds + 1)));
  auto stored = ask_for_history(settings);
  while (stored && !is_settled(stored->history) && !patience.spent()) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    stored = ask_for_history(settings);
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
  answer.is_all_clear = answer.failures.empty() && !doubts.record_is_incomplete && !doubts.had_device_trouble;
  answer.notes = notes_on(answer, doubts, current, filter);
  return answer;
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

std::unique_ptr<Command> why_command() { return std::make_unique<WhyCommand>(); }

}  // namespace verbscope
