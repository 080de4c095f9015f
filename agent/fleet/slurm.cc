#include "agent/fleet/slurm.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "agent/fleet/slurm_command.h"
#include "agent/fleet/slurm_names.h"
#include "base/environment.h"
#include "base/hostlist.h"
#include "base/text.h"

namespace verbscope {
namespace {

// One row of sacct or squeue.
struct SlurmRun {
  std::string raw_id;
  std::string id;  // As people write it.
  std::string uid;
  uint64_t submitted = 0;  // Slurm sets it anew when it requeues the job.
  Count start;
  Count end;
  std::string state;
  std::string nodes;  // Empty if it has not started.
  std::string sluid;
  uint64_t restarts = 0;  // Only the controller tells.
};

std::vector<SlurmRun> parse_slurm_runs(std::string_view output) {
  std::vector<SlurmRun> runs;
  for (std::string_view line : split(output, '\n')) {
    const auto next = [&] { return std::string(trim(take_until(line, '|'))); };
    SlurmRun run{
        next(), next(), next(), parse_number(next()).value_or(0), parse_number(next()), parse_number(next()),
        next(), next(), next()};
    if (const Count restarts = parse_number(run.sluid)) {
      run.restarts = *restarts;
      run.sluid = next();
    }
    if (!parse_number(run.raw_id) || run.state.empty()) continue;
    if (!run.start || run.state == "PENDING" || run.nodes.starts_with("None ") || run.nodes.starts_with('('))
      run.nodes.clear();
    if (!is_sluid(run.sluid)) run.sluid.clear();
    runs.push_back(std::move(run));
  }
  return runs;
}

// The accounting or the controller. After one has failed it is not asked again.
struct SlurmSource {
  std::vector<std::string> command;  // Its last word lists the fields.
  std::string sluid_field;           // Empty once Slurm has refused it.
  TimePoint deadline;
  std::optional<Error> fault;
  bool has_answered = false;

  std::vector<SlurmRun> runs(const std::vector<std::string>& filters) {
    if (fault) return {};
    std::vector<std::string> words = command;
    words.back() += sluid_field;
    words.insert(words.end(), filters.begin(), filters.end());
    const auto output = run_slurm_command(words, deadline);
    const std::string complaint = output ? "" : lower_case(output.error().message);
    if (!sluid_field.empty() && contains(complaint, "sluid")) {
      sluid_field.clear();
      return runs(filters);
    }
    if (output || contains(complaint, "invalid job id")) {
      has_answered = true;
    } else {
      fault = output.error();
    }
    return output ? parse_slurm_runs(*output) : std::vector<SlurmRun>();
  }
};

SlurmSource slurm_accounting(TimePoint deadline) {
  std::vector<std::string> command{"sacct", "--allocations", "--duplicates", "--noheader", "--parsable2"};
  // The other commands heed this variable by themselves.
  if (const auto clusters = environment_variable("SLURM_CLUSTERS"); !clusters.empty())
    command.push_back(fmt::format("--clusters={}", clusters));
  command.emplace_back("--format=JobIDRaw,JobID,UID,Submit,Start,End,State,NodeList");
  return {std::move(command), ",OriginalSLUID", deadline, {}};
}

SlurmSource slurm_controller(TimePoint deadline) {
  // A width of 0 cuts nothing off.
  const char* format =
      "--Format=JobID:0|,JobArrayID:0|,UserID:0|,SubmitTime:0|,StartTime:0|,EndTime:0|,State:0|,NodeList:0|,"
      "RestartCnt:0|";
  return {{"squeue", "--all", "--states=all", "--noheader", format}, ",Sluid:0|", deadline, {}};
}

// The id of the user's latest job of that name. One that waits, as after a second try was submitted, counts
// only if none has started.
std::string latest_job_named(const std::string& name, SlurmSource& accounting, SlurmSource& controller) {
  std::vector<std::string> filters{"--name=" + name};
  if (getuid() != 0) filters.push_back(fmt::format("--user={}", getuid()));
  const auto has_started = [](const SlurmRun& run) { return !run.nodes.empty(); };
  std::vector<SlurmRun> runs;
  // A long time is slow to search, and a site may forbid it, which must not end the questions by id.
  for (const int days : {1, 7, 90}) {
    SlurmSource attempt = accounting;
    filters.push_back(fmt::format("--starttime=now-{}days", days));
    std::ranges::move(attempt.runs(filters), std::back_inserter(runs));
    filters.pop_back();
    if (days == 1) accounting = attempt;
    if (attempt.fault || std::ranges::any_of(runs, has_started)) break;
  }
  std::ranges::move(controller.runs(filters), std::back_inserter(runs));
  const auto latest = std::ranges::max_element(runs, {}, [&](const SlurmRun& run) {
    return std::tuple(has_started(run), run.submitted, parse_number(leading_id(run.id)).value_or(0));
  });
  return latest == runs.end() ? "" : std::string(leading_id(latest->id));
}

// Ids take far longer than this to wrap, and a requeue or the submission of one array far less.
constexpr uint64_t kSameJobSeconds = 3600;

using RunsOfJob = std::vector<SlurmRun>;  // In their order, and never empty.

std::vector<RunsOfJob> group_runs_by_job(std::vector<SlurmRun> runs) {
  std::ranges::stable_sort(runs, {}, [](const SlurmRun& run) {
    return std::tuple(run.raw_id.size(), std::string_view(run.raw_id), run.submitted);
  });
  const auto continues = [](const SlurmRun& run, const SlurmRun& before) {
    return run.raw_id == before.raw_id && run.uid == before.uid &&
           (before.state == "REQUEUED" || before.state == "RESIZING" ||
            run.submitted <= std::max(before.end.value_or(0), before.submitted) + kSameJobSeconds ||
            (!before.end && run.id == before.id));
  };
  std::vector<RunsOfJob> jobs;
  for (SlurmRun& run : runs) {
    if (jobs.empty() || !continues(run, jobs.back().back())) jobs.emplace_back();
    jobs.back().push_back(std::move(run));
  }
  return jobs;
}

bool is_wanted_run(const SlurmRun& run, const WantedJob& wanted, bool is_raw) {
  const bool is_part = leading_id(run.id) == wanted.id;
  // The tasks that still wait share one row.
  if (!wanted.parts.empty()) return wanted.parts.contains(run.id) || (is_part && contains(run.id, "["));
  return run.raw_id == wanted.id || run.sluid == wanted.id || (is_part && !is_raw);
}

// Where the ids have wrapped, only the latest job of that id, with its tasks or parts.
std::vector<const RunsOfJob*> select_jobs(const std::vector<RunsOfJob>& jobs, const WantedJob& wanted,
                                          bool is_raw) {
  std::vector<const RunsOfJob*> selected;
  const SlurmRun* latest = nullptr;
  for (const RunsOfJob& job : jobs) {
    if (std::ranges::none_of(job, [&](const SlurmRun& run) { return is_wanted_run(run, wanted, is_raw); }))
      continue;
    selected.push_back(&job);
    if (latest == nullptr || job[0].submitted > latest->submitted) latest = job.data();
  }
  std::erase_if(selected, [&](const RunsOfJob* job) {
    const SlurmRun& first = job->front();
    return first.uid != latest->uid || first.submitted + kSameJobSeconds < latest->submitted;
  });
  return selected;
}

std::string jobs_filter(const std::vector<WantedJob>& jobs) {
  std::set<std::string> ids;
  for (const WantedJob& job : jobs) {
    // An array may have a million tasks.
    const bool is_one_task = job.parts.size() == 1 && contains(*job.parts.begin(), "_");
    ids.insert(is_one_task ? *job.parts.begin() : job.id);
  }
  return fmt::format("--jobs={}", fmt::join(ids, ","));
}

std::vector<RunsOfJob> ask_for_runs(const std::vector<WantedJob>& wanted, bool is_raw,
                                    SlurmSource& accounting, SlurmSource& controller) {
  std::vector<SlurmRun> runs = accounting.runs({jobs_filter(wanted)});
  std::vector<RunsOfJob> jobs = group_runs_by_job(runs);
  // The accounting lags behind the controller, so only what it knows to have ended is settled.
  const auto is_settled = [&](const WantedJob& job) {
    const auto selected = select_jobs(jobs, job, is_raw);
    return !selected.empty() && std::ranges::all_of(selected, [](const RunsOfJob* each) {
      return each->back().end && each->back().state != "REQUEUED";
    });
  };
  if (std::ranges::all_of(wanted, is_settled)) return jobs;
  std::ranges::move(controller.runs({jobs_filter(wanted)}), std::back_inserter(runs));
  return group_runs_by_job(std::move(runs));
}

// With no nodes if it has not started.
Result<SlurmJob> job_of_runs(const RunsOfJob& runs) {
  SlurmJob job;
  job.ids = {runs[0].raw_id};
  std::vector<std::string_view> lists;
  std::set<Count> starts;
  for (const SlurmRun& run : runs) {
    // The controller then names only the nodes that have yet to finish.
    if (run.state == "COMPLETING" && lists.empty()) {
      return fail(
          ErrorKind::Absent,
          fmt::format("job {} is completing, and until it has ended Slurm names only some of its nodes",
                      run.raw_id));
    }
    if (run.nodes.empty()) continue;
    if (lists.empty()) job.start = static_cast<double>(run.start.value_or(0));
    lists.emplace_back(run.nodes);
    starts.insert(run.start);
    for (const char* state : {"CANCELLED", "TIMEOUT", "DEADLINE", "PREEMPTED", "REQUEUED"}) {
      if (run.end && run.state.starts_with(state)) job.cancellations.push_back(static_cast<double>(*run.end));
    }
    job.has_state = !run.state.empty();
    job.last_start = static_cast<double>(run.start.value_or(0));
    job.lacks_earlier_runs = run.restarts >= starts.size();
    if (!run.sluid.empty() && std::ranges::count(job.ids, run.sluid) == 0) job.ids.push_back(run.sluid);
  }
  if (job.lacks_earlier_runs) job.start = 0;
  std::set<std::string> seen;
  for (const std::string_view list : lists) {
    const auto nodes = expand_hostlist(list);
    if (!nodes || !std::ranges::all_of(*nodes, is_host)) {
      return fail(ErrorKind::Absent,
                  fmt::format("Slurm's list of the nodes of job {} cannot be used: {}", job.ids[0],
                              nodes ? "it has a name that is no host's" : nodes.error().message));
    }
    std::ranges::copy_if(*nodes, std::back_inserter(job.nodes),
                         [&](const std::string& node) { return seen.insert(node).second; });
  }
  return job;
}

// An epilog is told of its job, which spares Slurm's database a query at the end of every job.
std::optional<SlurmRun> run_that_this_epilog_ends(const SlurmQuestion& question) {
  if (!question.is_raw || environment_variable("SLURM_SCRIPT_CONTEXT") != "epilog_slurmd" ||
      environment_variable("SLURM_JOB_ID") != question.text) {
    return std::nullopt;
  }
  SlurmRun run{.raw_id = question.text, .start = parse_number(environment_variable("SLURM_JOB_START_TIME"))};
  run.nodes = environment_variable("SLURM_JOB_NODELIST");
  if (run.nodes.empty()) run.nodes = environment_variable("SLURM_NODELIST");  // Its name in Slurm 22.05.
  run.sluid = environment_variable("SLURM_JOB_SLUID");
  return run.nodes.empty() ? std::nullopt : std::optional(run);
}

Unexpected no_such_job(const WantedJob& wanted, const SlurmSource& accounting,
                       const SlurmSource& controller) {
  if (accounting.fault && controller.fault && !accounting.has_answered && !controller.has_answered) {
    return fail(ErrorKind::Unavailable, fmt::format("Slurm cannot be asked: {}, and {}",
                                                    accounting.fault->message, controller.fault->message));
  }
  const std::string job = !wanted.id.empty() ? "job " + wanted.text
                          : getuid() == 0    ? fmt::format("recent job named \"{}\"", wanted.text)
                                             : fmt::format("recent job of yours named \"{}\"", wanted.text);
  if (!accounting.fault) return fail(ErrorKind::Absent, "Slurm knows no " + job);
  return fail(ErrorKind::Absent,
              fmt::format("Slurm's controller, which soon forgets a job that has ended, knows no {}, and {}",
                          job, accounting.fault->message));
}

}  // namespace

Result<std::vector<SlurmJob>> find_slurm_jobs(const SlurmQuestion& question) {
  auto wanted = parse_wanted_jobs(question.text);
  if (!wanted) return fail(wanted.error());
  if (const auto run = run_that_this_epilog_ends(question))
    return job_of_runs({*run}).map([](SlurmJob job) { return std::vector{std::move(job)}; });

  // A database that hangs must leave the controller some time.
  const TimePoint now = SteadyClock::now();
  SlurmSource accounting = slurm_accounting(now + question.patience * 2 / 3);
  SlurmSource controller = slurm_controller(now + question.patience);

  for (WantedJob& job : *wanted) {
    if (job.id.empty()) job.id = latest_job_named(job.text, accounting, controller);
    if (job.id.empty()) return no_such_job(job, accounting, controller);
  }
  const std::vector<RunsOfJob> known = ask_for_runs(*wanted, question.is_raw, accounting, controller);

  std::vector<SlurmJob> jobs;
  std::set<const RunsOfJob*> taken;
  for (const WantedJob& each : *wanted) {
    const auto selected = select_jobs(known, each, question.is_raw);
    if (selected.empty()) return no_such_job(each, accounting, controller);
    for (const RunsOfJob* runs : selected) {
      if (!taken.insert(runs).second) continue;
      auto job = job_of_runs(*runs);
      if (!job) return fail(job.error());
      if (!job->nodes.empty()) jobs.push_back(std::move(*job));
    }
  }
  if (jobs.empty())
    return fail(ErrorKind::Absent, fmt::format("job {} has not started", printable(question.text)));
  return jobs;
}

std::vector<Target> targets_of(const std::vector<SlurmJob>& jobs, Duration patience) {
  std::vector<Target> targets;
  std::vector<std::string> nodes;
  std::map<std::string, size_t, std::less<>> place_of_node;
  for (const SlurmJob& job : jobs) {
    for (const std::string& node : job.nodes) {
      const auto [place, is_new] = place_of_node.emplace(node, targets.size());
      if (is_new) {
        Target& target = targets.emplace_back();
        target.node = target.host = nodes.emplace_back(node);
      }
      std::ranges::copy(job.ids, std::back_inserter(targets[place->second].jobs));
    }
  }
  if (targets.empty()) return targets;

  std::vector<std::string> words{"sinfo", "--all", "--Node", "--noheader",
                                 "--Format=NodeList:0|,NodeHost:0|,NodeAddr:0|"};
  // The kernel takes no argument of 128 KiB. Without this one, sinfo lists all nodes.
  if (const std::string list = hostlist_text(std::move(nodes)); list.size() < 100'000)
    words.push_back("--nodes=" + list);
  const std::string output = run_slurm_command(words, SteadyClock::now() + patience).value_or("");
  for (std::string_view line : split(output, '\n')) {
    const auto place = place_of_node.find(trim(take_until(line, '|')));
    if (place == place_of_node.end()) continue;
    Target& target = targets[place->second];
    const std::string host(trim(take_until(line, '|')));
    const std::string address(trim(take_until(line, '|')));
    if (is_host(host)) target.host = host;
    if (is_host(address) && address != target.host) target.address = address;
  }
  return targets;
}

}  // namespace verbscope
