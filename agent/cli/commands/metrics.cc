// `verbscope metrics`
#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/cli/take_snapshot.h"
#include "agent/daemon/log.h"
#include "agent/daemon/pattern_warnings.h"
#include "agent/metrics/exposition.h"
#include "analysis/analyze.h"

namespace verbscope {

ExitCode run_metrics(const Invocation& invocation) {
  const auto snapshot = take_snapshot(invocation);
  if (!snapshot) return complain(snapshot.error(), kBadUsage);
  PatternWarnings(invocation.settings, !invocation.replay.empty()).update(snapshot->devices);
  FaultLog().update(*snapshot);
  const Report report = analyze(*snapshot, invocation.settings.policy);
  const double age_seconds = std::max(unix_time() - report.taken_at, 0.0);
  return print(report_metrics(report) + agent_metrics(age_seconds, std::nullopt));
}

}  // namespace verbscope
