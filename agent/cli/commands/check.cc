// `verbscope check`
#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/cli/take_snapshot.h"
#include "agent/render/check_line.h"
#include "analysis/analyze.h"

namespace verbscope {

ExitCode refuse_check(const Error& error, bool pass_or_fail) {
  print(check_line(Health::Unknown, error.message));
  return pass_or_fail ? kSuccess : kCannotTell;
}

ExitCode run_check(const Invocation& invocation) {
  // It runs before every job, and the devices' totals need no BPF program.
  Invocation quick = invocation;
  quick.settings.sampler.collectors.erase(Collector::Objects);
  quick.settings.sampler.collectors.erase(Collector::Ports);
  quick.settings.sampler.collectors.erase(Collector::Counters);
  quick.settings.sampler.collectors.erase(Collector::QpStates);
  const auto taken = take_snapshot(quick);
  if (!taken) return refuse_check(taken.error(), invocation.pass_or_fail);

  const Report report = analyze(taken->snapshot, invocation.settings.policy);
  const NodeHealth node = health_of(report);
  print(check_line(node, report));
  if (invocation.pass_or_fail) return node.health == Health::Critical ? kFailure : kSuccess;
  return static_cast<ExitCode>(node.health);
}

}  // namespace verbscope
