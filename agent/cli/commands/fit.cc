// `verbscope fit`
#include <fmt/core.h>

#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/cli/take_snapshot.h"
#include "agent/daemon/pattern_warnings.h"
#include "agent/render/json.h"
#include "agent/render/terminal.h"
#include "agent/render/text.h"
#include "analysis/analyze.h"
#include "collectors/base/files.h"
#include "collectors/procfs/process.h"
#include "collectors/snapshot/file/file.h"

namespace verbscope {
namespace {

const ProcessReport* find_process(const Report& report, Pid pid) {
  return find_by(
      report.processes, [](const ProcessReport& process) { return process.facts.pid; }, pid);
}

// Whether the process exists, and may use a device in a way that this user is not allowed to see.
bool may_be_hidden(const Invocation& invocation, const Report& report) {
  const auto is_refusal = [](const Problem& problem) {
    return problem.collector == Collector::Procfs && problem.cause == Cause::Denied;
  };
  return std::ranges::any_of(report.problems, is_refusal) &&
         exists(process_folder(invocation.settings.sampler.paths.procfs, invocation.like));
}

ExitCode no_such_process(const Invocation& invocation, const Report& report) {
  const std::string& file = invocation.like_from.empty() ? invocation.replay : invocation.like_from;
  const bool is_blind = file.empty() && may_be_hidden(invocation, report);
  return complain({Cause::Absent,
                   fmt::format("{}no process with pid {} is seen to use an RDMA device{}. `verbscope "
                               "status{} --json` lists those that do.",
                               is_blind ? "cannot tell, for want of a privilege: " : "", invocation.like,
                               file.empty() ? "" : " in " + file, file.empty() ? "" : " --replay " + file)},
                  is_blind ? kCannotTell : kBadUsage);
}

ExitCode exit_code_of(const Fit& answer) {
  if (!answer.fits) return kCannotTell;
  return *answer.fits ? kSuccess : kFailure;
}

}  // namespace

ExitCode run_fit(const Invocation& invocation) {
  const Policy& policy = invocation.settings.policy;
  std::optional<Report> then;
  std::set<std::string> cgroups;
  if (!invocation.like_from.empty()) {
    const auto saved = load_snapshot(invocation.like_from);
    if (!saved) return complain(saved.error(), kBadUsage);
    then = analyze(*saved, policy);
    const ProcessReport* like = find_process(*then, invocation.like);
    if (like == nullptr) return no_such_process(invocation, *then);
    cgroups = {like->facts.rdma_cgroup, like->facts.memory_cgroup};
  }
  const auto snapshot = take_snapshot(invocation, cgroups);
  if (!snapshot) return complain(snapshot.error(), kBadUsage);
  PatternWarnings(invocation.settings, !invocation.replay.empty()).update(snapshot->devices);
  const Report now = analyze(*snapshot, policy);
  const Report& source = then ? *then : now;
  const ProcessReport* like = find_process(source, invocation.like);
  if (like == nullptr) return no_such_process(invocation, now);

  const Workload workload{*like, source};
  const Fit answer = check_fit(workload, now, invocation.fit);
  return print(invocation.json ? fit_json(answer) : fit_text(answer, workload, now, wants_colour()),
               exit_code_of(answer));
}

}  // namespace verbscope
