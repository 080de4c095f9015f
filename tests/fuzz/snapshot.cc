#include "agent/metrics/exposition.h"
#include "agent/render/html.h"
#include "agent/render/json.h"
#include "agent/render/text.h"
#include "analysis/analyze.h"
#include "analysis/fit/calibration.h"
#include "analysis/usage/planning.h"
#include "base/text.h"
#include "store/snapshot_file.h"
#include "tests/fuzz/input.h"

// Whatever loads must also get through the analysis and every renderer.
void verbscope::fuzz(std::string_view input) {
  const auto state = decode_snapshot(input);
  if (!state) return;
  require(decode_snapshot(encode_snapshot(*state)).has_value());
  const Report report = analyze(state->snapshot, {}, state->recent);
  report_metrics(report);
  report_json(report);
  require(!contains(status_page(report, true), "<script"));
  require(!contains(status_text(selection_of(report), {}), "\x1b"));
  for (const ProcessReport& like : report.processes) {
    const FitBasis basis{.job = {&report, {&like}}};
    const Fit fit = check_fit(basis, report, {100, 100});
    fit_json(fit, basis, report);
    fit_text(fit, basis, report, {});
  }
  plan_follow_up(state->snapshot, {});
  for (const DeviceReport& device : report.devices) why_device_is_in_use(device, report);

  // As if its largest rank had been a run of its own.
  const auto job = job_of(report, owners_picked(report, [](const ProcessReport&) { return true; }));
  if (!job || job->ranks.size() < 2) return;
  const FitBasis basis{*job, Job{&report, {job->ranks.front()}}, true};
  const Fit fit = check_fit(basis, report, {100});
  fit_json(fit, basis, report);
  fit_text(fit, basis, report, {});
}
