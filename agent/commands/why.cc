// `verbscope why`

#include <fmt/core.h>

#include "agent/commands/filter_flags.h"
#include "agent/commands/node_choice.h"
#include "agent/node/current_state.h"
#include "agent/render/json.h"
#include "analysis/wording.h"

namespace verbscope {

namespace {

Result<WhyAnswer> answer_from_replay(const std::string& file, const Filter& filter) {
  // With no settings, so that no warning is given of patterns of devices, which `why` does not use.
  return current_state({.replay = file}).and_then([&](CurrentState saved) -> Result<WhyAnswer> {
    if (const auto known = refuse_unknown_devices(filter, saved.report.devices, saved.report.recent); !known)
      return fail(known.error());
    const double taken_at = saved.report.taken_at;
    fill_in_node(saved.state.recent.events, saved.report.host.name);
    WhyAnswer answer = answer_from({StoredHistory{std::move(saved.state.recent)}, taken_at}, filter);
    answer.notes.push_back(
        fmt::format("This is from a saved moment, {} old, which has the failures of the {} before it.",
                    duration_text(unix_time() - taken_at), duration_text(kRecentSeconds)));
    return answer;
  });
}

// The devices are the agent's and not those in /sys, since it may have been told to leave some out.
Result<void> refuse_unwatched_devices(const OwnNode& own, const Invocation& invocation) {
  if (own.filter.devices.empty() || !own.current.stored) return {};
  return current_state(invocation).and_then([&](const CurrentState& now) {
    return refuse_unknown_devices(own.filter, now.report.devices, own.current.stored->history);
  });
}

class WhyCommand final : public FilteredCommand {
  CommandHelp help() const override {
    return {.name = "why",
            .operands = kOperands,
            .summary = "List the RDMA calls and connections that failed, with cause and fix",
            .example = "why 4200",
            .details =
                "It asks the running agent, so it works for any user, also after the job has gone. Where no "
                "agent has seen the job, as on a login node, it asks those of all the job's nodes, and tells "
                "where the trouble began. It exits with 0 if it found failures, 1 if every agent watched "
                "throughout and saw none, and 3 if it cannot tell."};
  }

  void add_flags(CLI::App& app) override {
    FilteredCommand::add_flags(app);
    nodes_.add_flags(app);
    output_.add_flags(app);
  }

  Result<void> validate(const Invocation& invocation) const override {
    const auto accepted = nodes_.validate(invocation, filter());
    return accepted && !invocation.replay.empty() ? FilteredCommand::validate(invocation) : accepted;
  }

  ExitCode run(const Invocation& invocation) const override {
    if (!invocation.replay.empty()) {
      auto answer = answer_from_replay(invocation.replay, filter());
      return answer ? print_answer(std::move(*answer)) : complain(answer.error(), kBadUsage);
    }
    const auto asked = nodes_.ask(invocation, filter(), {.keeps_json = output_.is_json});
    if (!asked) return complain_of_asking(asked.error());
    if (const auto* job = std::get_if<WholeJob>(&*asked))
      return print_whole_job(*job, std::nullopt, output_.is_json, output_.style(),
                             exit_code_of_answer(!job->faults.empty(), job->is_all_clear()));
    const auto& own = std::get<OwnNode>(*asked);
    if (const auto known = refuse_unwatched_devices(own, invocation); !known)
      return complain(known.error(), kBadUsage);
    WhyAnswer answer = answer_from(own.current, own.filter);
    std::ranges::copy(own.notes, std::back_inserter(answer.notes));
    return print_answer(std::move(answer));
  }

  ExitCode print_answer(WhyAnswer answer) const {
    const ExitCode code = exit_code_of_answer(!answer.failures.empty(), answer.is_all_clear);
    if (output_.is_json) return print(why_json(answer), code, kCannotTell);
    add_user_names(answer);
    return print(why_text(answer, output_.style()), code, kCannotTell);
  }

  NodeChoice nodes_;
  OutputChoice output_;
};

}  // namespace

std::unique_ptr<Command> why_command() { return std::make_unique<WhyCommand>(); }

}  // namespace verbscope
