// `verbscope job`
#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "agent/commands/why.h"
#include "agent/render/json.h"
#include "agent/render/terminal.h"
#include "analysis/history/history.h"
#include "analysis/history/workloads.h"
#include "base/text.h"

namespace verbscope {
namespace {

void hide_others(WhyAnswer& answer, const std::string& job) {
  bool had_others = false;
  for (Event& failure : answer.failures) had_others |= hide_other_holders(failure);
  if (had_others) {
    answer.notes.push_back(
        fmt::format("Other programs held a part of the device too. An administrator can see which, with "
                    "`verbscope why --job {}` on this node.",
                    printable(job)));
  }
}

class JobCommand final : public Command {
  CommandHelp help() const override {
    return {.name = "job",
            .operands = "ID",
            .summary = "Show a batch job's peaks and failures, also after it has ended",
            .example = "job 4200",
            .details =
                "It reads what the running agent has kept. It exits with 0 if the job used RDMA on this "
                "node, 1 if it was not seen to, and 3 if it cannot tell."};
  }

  void add_flags(CLI::App& app) override {
    add_value(app, "ID", "", filter_.job, parse_jobs, "The job's id")->required();
    app.add_flag("--hide-others", hides_others_,
                 "Name no other job or program, for a report that goes to the job's user");
    add_json_flag(app, json_);
  }

  Result<void> validate(const Invocation& invocation) const override {
    if (!invocation.replay.empty())
      return bad_usage(
          "a snapshot has no peaks of jobs; leave out --replay, or use `verbscope status --job`.");
    return refuse_array_task("ID", filter_.job, invocation.settings);
  }

  ExitCode run(const Invocation& invocation) const override {
    const std::string& id = filter_.job;
    const CurrentHistory current = current_history(invocation.settings, filter_);
    JobSummary summary{.host = host_name(), .job = printable(id), .why = answer_from(current, filter_)};
    if (hides_others_) hide_others(summary.why, id);
    if (current.stored) {
      summary.peaks = peaks_of_job(current.stored->history, id);
      summary.peers = peers_of(current.stored->history, filter_);
    }
    summary.came_near_limit = std::ranges::any_of(
        summary.peaks, [&](const JobPeak& peak) { return came_near(peak, invocation.settings.policy.near); });
    const bool has_used_a_device = !summary.peaks.empty() || !summary.peers.empty();
    if (current.stored && !has_used_a_device)
      summary.why.notes.emplace_back("No sample that is still kept shows this job using an RDMA device.");

    const auto has_users = [](const DeviceEvent& event) { return !event.users.empty(); };
    const bool is_known = has_used_a_device || !summary.why.failures.empty() ||
                          std::ranges::any_of(summary.why.device_events, has_users);
    const ExitCode code = is_known ? kSuccess : summary.why.is_all_clear ? kFailure : kCannotTell;
    if (json_) return print(job_json(summary), code, kCannotTell);
    add_user_names(summary.why);
    return print(job_text(summary, wants_colour()), code, kCannotTell);
  }

  Filter filter_;
  bool hides_others_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> job_command() { return std::make_unique<JobCommand>(); }

}  // namespace verbscope
