// `verbscope status`
#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/cli/take_snapshot.h"
#include "agent/daemon/pattern_warnings.h"
#include "agent/daemon/peak_keeper.h"
#include "agent/render/json.h"
#include "agent/render/terminal.h"
#include "agent/render/text.h"
#include "analysis/analyze.h"
#include "collectors/base/text.h"

namespace verbscope {
namespace {

std::optional<Replay> replay_of(const Invocation& invocation, const Report& report) {
  if (invocation.replay.empty()) return std::nullopt;
  Replay replay{.age_seconds = unix_time() - report.taken_at};
  if (invocation.replay != invocation.settings.peak_file) return replay;
  for (const std::string& path : IncidentFolder(invocation.replay).paths())
    replay.incident_files.insert(replay.incident_files.begin(), printable(path));
  return replay;
}

}  // namespace

// The snapshot's problems are not logged, because the report shows them.
ExitCode run_status(const Invocation& invocation) {
  auto snapshot = take_snapshot(invocation);
  if (!snapshot) return complain(snapshot.error(), kBadUsage);
  PatternWarnings(invocation.settings, !invocation.replay.empty()).update(snapshot->devices);
  if (invocation.replay.empty()) add_kept_peaks(*snapshot, invocation.settings);
  const Report report = analyze(*snapshot, invocation.settings.policy);
  if (!invocation.json) return print(status_text(report, wants_colour(), replay_of(invocation, report)));
  ExitCode code = kSuccess;
  write_report_json(report, [&code](std::string_view piece) {
    if (code == kSuccess) code = print(std::string(piece));
  });
  return code;
}

}  // namespace verbscope
