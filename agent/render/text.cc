#include "agent/render/text.h"

#include <fmt/format.h>

#include <cmath>

#include "agent/render/status_view.h"
#include "agent/render/terminal.h"
#include "analysis/fit/fit.h"
#include "analysis/wording.h"

namespace verbscope {
namespace {

void write_meter(Terminal& out, const Meter& meter, size_t indent, size_t label_columns, size_t bar_columns) {
  std::string bar(bar_columns + 2, ' ');
  if (meter.ratio) {
    const auto filled =
        static_cast<size_t>(std::floor(std::min(*meter.ratio, 1.0) * static_cast<double>(bar_columns)));
    bar =
        "[" + out.paint(std::string(filled, '#'), meter.tone) + std::string(bar_columns - filled, '.') + "]";
  }
  out.paragraph(meter.figures + (meter.note.empty() ? "" : ", " + meter.note),
                indent + label_columns + bar_columns + 4,
                fmt::format("{:{}}{:{}} {} ", "", indent, meter.label, label_columns, bar));
}

void write_advice(Terminal& out, const Advice& advice) {
  constexpr size_t kIndent = 11;
  for (const auto& [severity, text] : advice.findings)
    out.paragraph(text, kIndent, "  " + out.paint(fmt::format("{:9}", name_of(severity)), tone_of(severity)));
  out.fix(advice.fix, kIndent);
}

void write_trouble(Terminal& out, const StatusView& view) {
  for (const Advice& advice : view.trouble) {
    out.line("");
    write_advice(out, advice);
  }
  if (!view.more_trouble.empty()) out.line("");
  out.paragraph(view.more_trouble, 2);
}

void write_devices(Terminal& out, const DevicesView& devices) {
  if (!devices.shown.empty() || !devices.others.empty()) out.heading("Devices");
  for (const DeviceView& device : devices.shown) {
    out.paragraph(device.name + ": " + device.description, 6, std::string(Terminal::kMargin, ' '));
    for (const Meter& meter : device.meters) write_meter(out, meter, 6, 8, 18);
    out.paragraph(device.summary, 6);
  }
  out.paragraph(devices.others, Terminal::kMargin);
}

void write_table(Terminal& out, std::string_view title, const Table& table) {
  if (table.rows.empty()) return;
  out.heading(title);
  out.table(table);
}

std::string limit_text(const FitLimit& limit) {
  const LimitUse& use = limit.use;
  if (use.kind == LimitKind::Memory) return use.cgroup.empty() ? "host, estimate" : "cgroup, estimate";
  return std::string(subject_of(use)) + (limit.is_per_process ? ", each" : " on " + use.device);
}

// "the adapter's doorbell pages (UARs) on mlx4_0"
std::string stopping_limit_text(const LimitUse& use) {
  std::string text(limit_name(use.kind));
  if (use.kind == LimitKind::Device)
    text += use.resource ? fmt::format(" of {}", subject_of(use)) : " of registered memory";
  if (use.kind == LimitKind::Memory) text += use.cgroup.empty() ? " on the host" : " in the cgroup";
  return use.device.empty() ? text : text + " on " + use.device;
}

std::string verdict_of(const Fit& fit, const FitBasis& basis) {
  const ProcessReport& like = basis.job.largest();
  const bool is_one_process = !basis.is_new_job && !basis.smaller;
  const uint64_t asked = fit.request.processes;
  const std::string model =
      fit.is_from_peaks
          ? "those of " + like.owner.describe()
          : fmt::format("{} ({})", like.facts.comm,
                        is_one_process ? fmt::format("pid {}", like.facts.pid) : like.owner.describe());
  std::string text = fmt::format("{} like {}", count_text(asked, "more process"), model);
  if (fit.request.qps_per_process)
    text += fmt::format(", with {} each,", count_text(*fit.request.qps_per_process, Resource::Qp));
  const char* doubt =
      std::ranges::any_of(fit.limits, &FitLimit::has_refused) ? "the device has refused short of its limit."
      : std::ranges::any_of(fit.limits, &FitLimit::is_too_close)
          ? "the number of UARs is only an upper bound."
      : basis.past != nullptr && basis.past->met_a_limit ? "the job did not get all that it needed."
                                                         : "a figure is missing.";
  text = !fit.fits   ? "Cannot tell whether " + text + " would fit, as " + doubt
         : *fit.fits ? "Yes: " + text + " would fit."
                     : "No: " + text + " would not fit.";
  const FitLimit* tightest = fit.tightest();
  if (tightest == nullptr) return text;
  return fmt::format("{} There is room for {}{}. The limit that stops the next is {}.", text,
                     fit.room_is_upper_bound() && tightest->max_processes > 0U ? "at most " : "",
                     tightest->max_processes.value_or(0), stopping_limit_text(tightest->use));
}

bool is_far_off(const FitLimit& limit) {
  return limit.is_known() && is_negligible({.quota = Quota{limit.need.value_or(0), limit.room.value_or(0)}});
}

std::string totals_text(const FitTotals& totals) {
  std::vector<std::string> parts;
  for (const auto& [count, resource] :
       {std::pair(totals.qps, Resource::Qp), {totals.mrs, Resource::Mr}, {totals.uars, Resource::Uar}}) {
    if (count > 0U) parts.push_back(count_text(*count, resource));
  }
  if (totals.queue_bytes > 0U) parts.push_back(bytes_text(*totals.queue_bytes) + " of queues");
  if (totals.firmware_memory_bytes) {
    parts.push_back(fmt::format("{}{} for the firmware",
                                totals.firmware_memory_is_upper_bound ? "at most " : "",
                                bytes_text(*totals.firmware_memory_bytes)));
  }
  return parts.empty() ? "" : fmt::format("Together they would hold {}. ", fmt::join(parts, ", "));
}

}  // namespace

std::string status_text(const Selection& selection, Style style, const Provenance& provenance) {
  const StatusView view = view_of(selection, true);
  Terminal out(style);
  out.paragraph(view.verdict.text, 0, "", view.verdict.tone);
  out.paragraph(fmt::format("{} {}{}.", view.host.empty() ? "At" : "On " + view.host + " at", view.time,
                            selection.filter.picks_a_part() ? ", for " + filter_text(selection.filter) : ""));
  out.paragraph(provenance.text);
  write_trouble(out, view);
  write_table(out, kHoldersTitle, view.holders);
  write_devices(out, view.devices);
  if (!view.limits.empty()) out.heading(kLimitsTitle);
  for (const Meter& limit : view.limits) write_meter(out, limit, Terminal::kMargin, 16, 10);
  write_table(out, kHeadroomTitle, view.headroom);
  if (!view.notes.empty()) out.heading(kNotesTitle);
  for (const Advice& advice : view.notes) write_advice(out, advice);
  if (!provenance.incident_files.empty()) {
    out.heading("Kept incidents, the newest first; give one to --replay");
    for (const std::string& path : provenance.incident_files)
      out.line(std::string(Terminal::kMargin, ' ') + shell_word(path));
  }
  return std::move(out).text();
}

std::string fit_text(const Fit& fit, const FitBasis& basis, const Report& now, Style style) {
  Terminal out(style);
  out.paragraph(verdict_of(fit, basis), 0, "",
                !fit.fits   ? Tone::Warning
                : *fit.fits ? Tone::Good
                            : Tone::Critical);
  Table table{2, {{"Limit", "Of", "They need", "Is free", "Room for"}}, ""};
  for (const FitLimit& limit : fit.limits) {
    if (&limit != fit.tightest() && is_far_off(limit)) continue;
    const auto amount = [&](Count count) { return count ? amount_text(limit.use, *count) : "?"; };
    table.rows.push_back({std::string(short_limit_name(limit.use.kind)), limit_text(limit),
                          amount(limit.need), amount(limit.room),
                          !limit.is_known()     ? "cannot tell"
                          : limit.max_processes ? std::to_string(*limit.max_processes)
                                                : "any"});
  }
  if (table.rows.size() > 1) {
    out.line("");
    out.table(table);
  }

  const FitAdvice advice = advice_for(fit, basis, now);
  out.line("");
  out.paragraph(fmt::format("{}This checks only this node{}, beside what runs on it now.",
                            totals_text(fit.totals),
                            now.host.name.empty() ? "" : " (" + now.host.name + ")"));
  for (const std::string& caveat : advice.caveats) out.paragraph(caveat);
  for (const Fix& fix : advice.fixes) out.fix(fix);
  return std::move(out).text();
}

}  // namespace verbscope
