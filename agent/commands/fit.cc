// `verbscope fit`
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "agent/answer/why_answer.h"
#include "agent/commands/filter_flags.h"
#include "agent/node/current_state.h"
#include "agent/render/json.h"
#include "agent/render/text.h"
#include "analysis/analyze.h"
#include "analysis/fit/fit.h"
#include "base/files.h"
#include "base/text.h"
#include "collectors/procfs/process.h"
#include "config/values.h"
#include "model/fix.h"
#include "store/snapshot_file.h"

namespace verbscope {
namespace {

std::string describe(const JobSelector& like) {
  std::vector<std::string> parts;
  parts.reserve(like.pids.size() + like.jobs.size() + like.pods.size());
  for (const Pid pid : like.pids) parts.push_back(fmt::format("with pid {}", pid));
  for (const std::string& job : like.jobs) parts.push_back("of job " + printable(job));
  for (const std::string& pod : like.pods) parts.push_back("of pod " + printable(pod));
  return fmt::format("no process{}{}", parts.empty() ? "" : " ", fmt::join(parts, " or "));
}

// `file` is empty for the host itself.
Unexpected none_found(const JobSelector& like, const std::string& file, bool may_be_hidden = false) {
  const std::string_view elsewhere =
      !file.empty()        ? ""
      : !like.jobs.empty() ? " `fit` looks at this node alone, so run it on one of the job's compute nodes."
      : !like.pods.empty() ? " `fit` looks at this node alone, so run it on the pod's node."
                           : "";
  return fail(
      may_be_hidden ? ErrorKind::Denied : ErrorKind::Absent,
      fmt::format("{}{} is seen to use an RDMA device{}. `verbscope status{} --json` lists those that do.{}",
                  may_be_hidden ? "cannot tell, for want of a privilege: " : "", describe(like),
                  file.empty() ? "" : " in " + file, file.empty() ? "" : " --replay " + shell_word(file),
                  elsewhere));
}

// With no flag to go by, a snapshot that has one job or pod means that one, whatever services run beside it.
Result<Job> only_job_in(const Report& report, const std::string& file) {
  auto owners = owners_picked(report, [](const ProcessReport& process) {
    return !process.owner.job_id().empty() || !process.owner.pod_uid.empty();
  });
  if (owners.empty()) owners = owners_picked(report, [](const ProcessReport&) { return true; });
  if (owners.size() > 1) {
    return fail(ErrorKind::Malformed,
                fmt::format("{} has {} owners, such as {} and {}. Name one with --job, --pod or --like.",
                            file, owners.size(), owners.begin()->describe(), owners.rbegin()->describe()));
  }
  const auto job = job_of(report, owners);
  return job ? Result<Job>(*job) : none_found({}, file);
}

// A pid stands for that process alone, unless the ranks have to be counted.
std::optional<Job> job_picked(const Report& report, const JobSelector& like, bool counts_ranks) {
  const auto picks = [&like](const ProcessReport& process) { return like.picks(process); };
  if (like.pids.empty() || counts_ranks) return job_of(report, owners_picked(report, picks));
  const auto process = std::ranges::find_if(report.processes, picks);
  return process == report.processes.end() ? std::nullopt : std::optional(Job{&report, {&*process}});
}

// Two runs have different ids. One flag is still enough if, in the other snapshot, only one owner runs the
// program that the flag has picked.
std::optional<Job> same_program_in(const Report& report, const Job& known) {
  const auto owners = owners_picked(
      report, [&](const ProcessReport& process) { return process.facts.comm == known.largest().facts.comm; });
  return owners.size() == 1 ? job_of(report, owners) : std::nullopt;
}

Result<FitBasis> basis_of_two(const JobSelector& like, const std::vector<std::string>& files,
                              const std::vector<Report>& saved) {
  const bool has_one_flag = like.pids.size() + like.jobs.size() + like.pods.size() == 1;
  std::vector<Job> jobs;
  for (size_t index = 0; index < 2; ++index) {
    const std::string& file = files[index];
    auto job = job_picked(saved[index], like, true);
    const auto other = has_one_flag && !job ? job_picked(saved[1 - index], like, true) : std::nullopt;
    if (other) job = same_program_in(saved[index], *other);
    const Result<Job> found = like.empty() ? only_job_in(saved[index], file)
                              : job        ? Result<Job>(*job)
                                           : none_found(like, file);
    if (!found) return fail(found.error());
    jobs.push_back(*found);
  }
  std::ranges::sort(jobs, {}, [](const Job& job) { return job.ranks.size(); });
  if (jobs[0].ranks.size() == jobs[1].ranks.size()) {
    return fail(
        ErrorKind::Malformed,
        fmt::format("the job has as many processes in one snapshot as in the other ({}), so they do not "
                    "show how it grows. Save one of a run with more ranks on this node.",
                    jobs[0].ranks.size()));
  }
  return FitBasis{.job = jobs[1], .smaller = jobs[0], .is_new_job = true};
}

// Whether the processes may use a device in a way that this user is not allowed to see.
bool may_be_hidden(const JobSelector& like, const Invocation& invocation, const Report& report) {
  const auto is_refusal = [](const Problem& problem) {
    return problem.collector == Collector::Procfs && problem.kind == ErrorKind::Denied;
  };
  const auto exists_here = [&](Pid pid) {
    return exists(process_folder(invocation.settings.sampler.paths.procfs, pid));
  };
  return invocation.replay.empty() && std::ranges::any_of(report.problems, is_refusal) &&
         std::ranges::all_of(like.pids, exists_here);
}

// `saved` has a report for each of `files`.
Result<FitBasis> basis_in_files(const JobSelector& like, const std::vector<std::string>& files,
                                const std::vector<Report>& saved) {
  if (saved.size() == 2) return basis_of_two(like, files, saved);
  const std::string& file = files.front();
  if (like.empty())
    return only_job_in(saved.front(), file).map([](Job job) {
      return FitBasis{.job = std::move(job), .is_new_job = true};
    });
  const auto job = job_picked(saved.front(), like, false);
  if (!job) return none_found(like, file);
  return FitBasis{.job = *job, .is_new_job = like.pids.empty()};
}

// The error is Denied if the processes may only be hidden from this user.
Result<FitBasis> basis_on_node(const JobSelector& like, const Invocation& invocation, const Report& now) {
  const auto job = job_picked(now, like, false);
  if (!job) return none_found(like, invocation.replay, may_be_hidden(like, invocation, now));
  return FitBasis{.job = *job, .is_new_job = like.pids.empty()};
}

std::optional<PastJob> past_job_on_node(const JobSelector& like, const Invocation& invocation,
                                        const Report& now) {
  if (like.jobs.empty() || !invocation.replay.empty()) return std::nullopt;
  const std::string& jobs = like.jobs.front();
  const CurrentHistory current = current_history(invocation.settings, {.job = jobs});
  return current.stored ? past_job_in(current.stored->history, jobs, now) : std::nullopt;
}

ExitCode exit_code_of(const Fit& answer) {
  if (!answer.fits) return kCannotTell;
  return *answer.fits ? kSuccess : kFailure;
}

ExitCode refuse_basis(const Error& error) {
  return complain(error, error.kind == ErrorKind::Denied ? kCannotTell : kBadUsage);
}

template <class Number, uint64_t kLeast>
Result<Number> parse_int32(std::string_view text) {
  const auto count = parse_count(text, kLeast);
  if (!count) return fail(count.error());
  if (*count > INT32_MAX) return bad_usage("write a number below 2147483648");
  return static_cast<Number>(*count);
}

class FitCommand final : public Command {
  CommandHelp help() const override {
    return {.name = "fit",
            .operands = "[JOB | pod/NAME]",
            .summary = "Tell whether more processes like a job's would fit on this node",
            .example = "fit 4200 --processes 128",
            .details =
                "It goes by the job's processes, or by its peaks if it has ended. --processes is the number "
                "to add on this node, "
                "not the size of the whole job. It exits with 0 for yes, 1 for no, and 3 if it cannot tell."};
  }

  void add_flags(CLI::App& app) override {
    add_value(app, "--processes,--ntasks-per-node", "N", request_.processes, parse_int32<uint64_t, 1>,
              "How many more are to start on this node")
        ->required();
    add_values(app, "-j,--job", "ID", like_.jobs, parse_jobs,
               "They are like the processes of this batch job");
    add_values(app, "--pod", "NAMESPACE/NAME", like_.pods, parse_typed_pods,
               "They are like those of this pod");
    add_values(app, "--like,--pid", "PID", like_.pids, parse_int32<Pid, 1>, "They are like this process");
    app.add_option("--like-from", files_,
                   "Look for those in a saved snapshot. Two, of runs of different size, show how they grow")
        ->type_name("SNAPSHOT")
        ->allow_extra_args(false)
        ->check(refuse_empty_name);
    add_value(app, "--qps-per-process", "Q", request_.qps_per_process, parse_int32<uint64_t, 0>,
              "The QPs that each will have, if not as many as now");
    output_.add_flags(app);
    add_workload_operands(app, operands_, "The same as --job or --pod: 4200, pod/NAME or NAMESPACE/NAME");
    app.callback([this] {
      for (const std::string_view job : split(operands_.job, ',')) like_.jobs.emplace_back(job);
      for (const std::string_view pod : split(operands_.pod, ',')) like_.pods.emplace_back(pod);
    });
  }

  Result<void> validate(const Invocation& invocation) const override {
    if (files_.size() > 2)
      return bad_usage("--like-from is given more than twice; give the two largest runs.");
    if (files_.size() == 2 && request_.qps_per_process)
      return bad_usage(
          "--qps-per-process is not needed, as the two snapshots tell it; leave out one or the other.");
    for (const std::string& job : like_.jobs) {
      if (auto accepted = refuse_array_task(job, invocation.settings); !accepted) return accepted;
    }
    const size_t templates = like_.pids.size() + like_.jobs.size() + like_.pods.size();
    if (templates == 0 && files_.empty())
      return bad_usage(
          "name the processes to compare with: --job, --pod or --like is required. See `verbscope help "
          "fit`.");
    if (templates > std::max<size_t>(files_.size(), 1))
      return bad_usage("give only one of --job, --pod and --like, or one for each --like-from.");
    return {};
  }

  ExitCode run(const Invocation& invocation) const override {
    const Policy& policy = invocation.settings.policy;
    std::vector<Report> saved;
    for (const std::string& file : files_) {
      const auto state = load_snapshot(file);
      if (!state) return complain(state.error(), kBadUsage);
      saved.push_back(analyze(state->snapshot, policy, state->recent));
    }
    std::optional<FitBasis> basis;
    std::set<std::string> cgroups;
    if (!saved.empty()) {
      const auto found = basis_in_files(like_, files_, saved);
      if (!found) return refuse_basis(found.error());
      basis = *found;
      cgroups = {basis->job.largest().facts.rdma_cgroup, basis->job.largest().facts.memory_cgroup};
    }

    const auto current = current_state(invocation, cgroups);
    if (!current) return complain(current.error(), kBadUsage);
    const Report& now = current->report;
    if (basis) return print_fit(*basis, now);
    const auto running = basis_on_node(like_, invocation, now);
    if (running) return print_fit(*running, now);

    const std::optional<PastJob> past = past_job_on_node(like_, invocation, now);
    if (!past) return refuse_basis(running.error());
    if (request_.qps_per_process) {
      return complain({ErrorKind::Malformed,
                       "the job has no process now, and its peaks do not tell what one QP costs; leave out "
                       "--qps-per-process, or give --like-from a snapshot of a run."},
                      kBadUsage);
    }
    return print_fit(basis_of(*past), now);
  }

  ExitCode print_fit(const FitBasis& basis, const Report& now) const {
    const Fit answer = check_fit(basis, now, request_);
    return print(
        output_.is_json ? fit_json(answer, basis, now) : fit_text(answer, basis, now, output_.style()),
        exit_code_of(answer));
  }

  FitRequest request_;
  JobSelector like_;
  Filter operands_;
  std::vector<std::string> files_;
  OutputChoice output_;
};

}  // namespace

std::unique_ptr<Command> fit_command() { return std::make_unique<FitCommand>(); }

}  // namespace verbscope
