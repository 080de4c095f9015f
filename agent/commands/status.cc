// `verbscope status`
#include <fmt/core.h>

#include "agent/commands/filter_flags.h"
#include "agent/daemon/peak_keeper.h"
#include "agent/node/current_state.h"
#include "agent/render/json.h"
#include "agent/render/text.h"
#include "analysis/wording.h"
#include "base/text.h"

namespace verbscope {
namespace {

Provenance provenance_of_replay(const Invocation& invocation, double age_seconds) {
  Provenance provenance{
      age_seconds < -1
          ? fmt::format("This is a saved moment, dated {} ahead of this clock.", duration_text(-age_seconds))
          : fmt::format("This is a saved moment, {} old.", duration_text(age_seconds))};
  if (invocation.replay != invocation.settings.peak_file) return provenance;
  for (const std::string& path : IncidentFolder(invocation.replay).paths())
    provenance.incident_files.insert(provenance.incident_files.begin(), printable(path));
  return provenance;
}

class StatusCommand final : public FilteredCommand {
  CommandHelp help() const override {
    return {.name = "status",
            .operands = kOperands,
            .summary = "Show what is wrong on this node now, and who holds what",
            .example = "status --user alice",
            .details =
                "It shows the running agent's figures, if there is one. With --replay and no file, it shows "
                "the moment of the latest incident."};
  }

  void add_flags(CLI::App& app) override {
    FilteredCommand::add_flags(app);
    output_.add_flags(app);
  }

  // The snapshot's problems are not logged, because the report shows them.
  ExitCode run(const Invocation& invocation) const override {
    auto current = current_state(invocation);
    if (!current) return complain(current.error(), kBadUsage);
    if (const auto known = refuse_unknown_devices(filter(), current->report.devices, current->report.recent);
        !known)
      return complain(known.error(), kBadUsage);
    current->state = {};  // On a very large node it is as large as the peak file's.
    Report& report = current->report;
    if (current->origin != Origin::Replay) add_kept_peaks(report, invocation.settings);
    if (output_.is_json) {
      ExitCode code = kSuccess;
      write_report_json(selection_of(report, filter()), [&code](std::string_view piece) {
        if (code == kSuccess) code = print(std::string(piece));
      });
      return code;
    }

    const double age_seconds = unix_time() - report.taken_at;
    Provenance provenance;
    if (current->origin == Origin::Replay) {
      provenance = provenance_of_replay(invocation, age_seconds);
    } else if (current->origin == Origin::Agent) {
      provenance = {
          fmt::format("These are the running agent's figures, {} old.", duration_text(age_seconds))};
    } else if (drop_denials_of_ordinary_user(report)) {
      provenance = {
          "Some figures are missing, such as those of other users' processes, because you are not root and "
          "no running agent's figures were used. `verbscope status --json` lists what could not be read."};
    }
    return print(status_text(selection_of(report, filter()), output_.style(), provenance));
  }

  OutputChoice output_;
};

}  // namespace

std::unique_ptr<Command> status_command() { return std::make_unique<StatusCommand>(); }

}  // namespace verbscope
