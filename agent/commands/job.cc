// `verbscope job`
#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "agent/commands/filter_flags.h"
#include "agent/commands/node_choice.h"
#include "agent/render/json.h"
#include "analysis/history/history.h"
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
                "It reads what the running agent has kept, and where no agent has seen the job, what those "
                "of all its nodes have. It exits with 0 if the job used RDMA, 1 if it was not seen to, and 3 "
                "if it cannot tell."};
  }

  void add_flags(CLI::App& app) override {
    const auto take = [this](const std::string& text) { return add_jobs(filter_, text); };
    add_checked(app, "ID", "", "The job's id, an array's id or task, a list, or a name", true, take)
        ->expected(1, -1)
        ->allow_extra_args();
    add_checked(app, "-j,--job,--jobs", "ID", "The same", true, take);
    app.add_flag("--hide-others", hides_others_,
                 "Name no other job or program, for a report that goes to the job's user");
    nodes_.add_flags(app);
    output_.add_flags(app);
  }

  Result<void> validate(const Invocation& invocation) const override {
    if (filter_.job.empty()) return bad_usage("the job's ID is required, as in `verbscope job 4200`.");
    if (filter_.job.starts_with("pod/"))
      return bad_usage("no peaks are kept of pods; `verbscope why pod/NAME` has their failures.");
    if (!invocation.replay.empty())
      return bad_usage(
          "a snapshot has no peaks of jobs; leave out --replay, or use `verbscope status --job`.");
    return nodes_.validate(invocation, filter_);
  }

  ExitCode run(const Invocation& invocation) const override {
    const auto asked =
        nodes_.ask(invocation, filter_, {.keeps_json = output_.is_json, .hides_others = hides_others_});
    if (!asked) return complain_of_asking(asked.error());
    const auto* job = std::get_if<WholeJob>(&*asked);
    if (job == nullptr) return print_summary(std::get<OwnNode>(*asked), invocation.settings.policy.near);
    const auto has_used_a_device = [](const NodeAnswer& node) {
      return !node.peaks.empty() || !node.peers.empty() || !node.ends.empty() ||
             std::ranges::any_of(node.device_events, &ToldDeviceEvent::job_was_using_it);
    };
    const bool is_known = !job->faults.empty() || std::ranges::any_of(job->nodes, has_used_a_device);
    return print_whole_job(*job, printable(filter_.job), output_.is_json, style(),
                           exit_code_of_answer(is_known, job->is_all_clear()));
  }

  // The epilog runs as root, and writes for the job's user.
  Style style() const {
    Style style = output_.style();
    style.is_for_user |= hides_others_ && !output_.has_full_fixes;
    return style;
  }

  ExitCode print_summary(const OwnNode& own, double near) const {
    const CurrentHistory& current = own.current;
    JobSummary summary = summary_from(current, own.filter, near);
    summary.job = printable(filter_.job);
    std::ranges::copy(own.notes, std::back_inserter(summary.why.notes));
    if (hides_others_) hide_others(summary.why, filter_.job);
    const bool has_used_a_device =
        !summary.peaks.empty() || !summary.peers.empty() || !summary.why.ends.empty();
    if (current.stored && !has_used_a_device)
      summary.why.notes.emplace_back("No sample that is still kept shows this job using an RDMA device.");

    const auto has_users = [](const DeviceEvent& event) { return !event.users.empty(); };
    const bool is_known = has_used_a_device || !summary.why.failures.empty() ||
                          std::ranges::any_of(summary.why.device_events, has_users);
    const ExitCode code = exit_code_of_answer(is_known, summary.why.is_all_clear);
    if (output_.is_json) return print(job_json(summary), code, kCannotTell);
    add_user_names(summary.why);
    return print(job_text(summary, style()), code, kCannotTell);
  }

  Filter filter_;
  NodeChoice nodes_;
  bool hides_others_ = false;
  OutputChoice output_;
};

}  // namespace

std::unique_ptr<Command> job_command() { return std::make_unique<JobCommand>(); }

}  // namespace verbscope
