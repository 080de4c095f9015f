#include "agent/render/status_view.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "analysis/advice/failure_advice.h"
#include "analysis/advice/wording.h"
#include "analysis/attribution/owner_table.h"
#include "analysis/limits/fullness.h"
#include "analysis/limits/headroom.h"
#include "analysis/limits/process_limits.h"

namespace verbscope {
namespace {

// It is to be read in ten seconds. The JSON has the rest.
constexpr size_t kMostDevices = 16;
constexpr size_t kMostHolders = 8;
constexpr size_t kMostLimits = 4;
constexpr size_t kMostProcesses = 4;
constexpr size_t kMostOfOneFinding = 5;

Tone tone_of(double ratio, const Report& report) {
  return ratio < report.near ? Tone::Good : ratio < kCriticalRatio ? Tone::Warning : Tone::Critical;
}

std::string or_unknown(Count count) { return count ? std::to_string(*count) : "?"; }
std::string bytes_or_unknown(Count bytes) { return bytes ? bytes_text(*bytes) : "?"; }

std::string joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += text.empty() || part.empty() ? part : ", " + part;
  return text;
}

Meter meter_of(const DeviceReport& device, Resource resource, const Report& report) {
  const Figure& figure = device.resources[resource];
  Meter meter{.label = std::string(plural_of(resource)), .figures = or_unknown(figure.used)};
  if (figure.limit) meter.figures += fmt::format(" of {}", *figure.limit);
  if (figure.limit && figure.used) {
    meter.ratio = LimitUse{.quota = Quota{*figure.used, *figure.limit}}.ratio();
    meter.tone = device.driver->is_meant_to_be_used_up(resource) ? Tone::Good : tone_of(*meter.ratio, report);
  }
  std::vector<std::string> notes;
  if (resource == Resource::Context && figure.headroom)
    notes.push_back(fmt::format("room for {} more", *figure.headroom));
  if (figure.is_refusing) {
    notes.emplace_back("being refused");
    meter.tone = Tone::Critical;
  }
  if (figure.limit && figure.basis != Basis::Reported) {
    const bool is_bound = resource == Resource::Uar && device.uar_room_is_upper_bound;
    notes.emplace_back(is_bound ? "upper bound" : name_of(figure.basis));
  }
  if (figure.peak > figure.used) notes.push_back("peak " + or_unknown(figure.peak));
  meter.note = joined(notes);
  return meter;
}

DeviceView view_of(const DeviceReport& device, const Report& report) {
  const Identity& identity = device.identity;
  std::vector<std::string> facts{
      identity.driver, identity.model, identity.firmware.empty() ? "" : "firmware " + identity.firmware,
      identity.pci_address, identity.is_physical_function() ? "" : identity.function};
  for (const Port& port : device.ports) {
    if (port.state)
      facts.push_back(fmt::format("port {} {}", port.number, port.state == kPortActive ? "up" : "down"));
  }
  DeviceView view{.name = device.name, .description = joined(facts)};
  std::vector<std::string> rest;
  for (const Resource resource : kResources) {
    const Figure& figure = device.resources[resource];
    if (!figure.used && !figure.limit) continue;
    Meter meter = meter_of(device, resource, report);
    const bool always =
        resource == Resource::Context || resource == Resource::Uar || resource == Resource::Qp;
    if (always || meter.ratio >= 0.1 || figure.is_refusing) {
      view.meters.push_back(std::move(meter));
    } else if (figure.used > 0U) {
      rest.push_back(count_text(figure.used.value_or(0), resource));
    }
  }
  for (const auto& [bytes, name] : {std::pair(device.qp_bytes, "QP buffers"),
                                    {device.cq_bytes, "CQ buffers"},
                                    {device.registered_bytes, "registered"}}) {
    if (bytes > 0U) rest.push_back(bytes_or_unknown(bytes) + " " + name);
  }
  if (device.firmware_memory_bytes > 0U)
    rest.push_back(bytes_or_unknown(device.firmware_memory_bytes) + " for the firmware");
  view.summary = joined(rest);
  if (device.qp_bytes > 0U || device.cq_bytes > 0U) {
    const Method method = method_of_both(device.methods.qp_bytes, device.methods.cq_bytes);
    view.summary +=
        fmt::format(". Buffer sizes by {}.", method == Method::Mixed ? "several methods" : name_of(method));
  }
  return view;
}

double fullest(const std::vector<LimitUse>& limits) {
  double ratio = 0;
  for (const LimitUse& limit : limits) ratio = std::max(ratio, limit.ratio());
  return ratio;
}

void add_devices(StatusView& view, const Report& report) {
  std::vector<const DeviceReport*> shown;
  for (const DeviceReport& device : report.devices) shown.push_back(&device);
  if (shown.size() > kMostDevices) {
    std::ranges::stable_sort(shown, std::greater(), [](const DeviceReport* device) {
      return std::pair(device->resources[Resource::Context].used > 0U, fullest(device->limits));
    });
    view.other_devices = fmt::format("{} more devices are less full.", shown.size() - kMostDevices);
    shown.resize(kMostDevices);
  }
  for (const DeviceReport* device : shown) view.devices.push_back(view_of(*device, report));
}

void add_holders(StatusView& view, const Report& report) {
  struct Row {
    const Owner* owner;
    const std::string* device;
    const Usage* usage;
  };
  std::vector<Row> rows;
  for (const OwnerReport& owner : report.owners) {
    for (const auto& [device, usage] : owner.usage) {
      const bool comes_with_the_device = owner.owner.scope == Scope::Kernel && owner.owner.comm.empty();
      if (!comes_with_the_device) rows.push_back({&owner.owner, &device, &usage});
    }
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, std::greater(), [](const Row& row) { return weight_of(*row.usage); });
  view.holders = {2, {{"Owner", "Device", "Ctx", "UARs", "QPs", "MRs", "QP mem", "CQ mem"}}, ""};
  if (rows.size() > kMostHolders)
    view.holders.footer = fmt::format("and {} more", rows.size() - kMostHolders);
  rows.resize(std::min(rows.size(), kMostHolders));
  for (const auto& [owner, device, usage] : rows) {
    const auto& used = usage->used;
    const bool has_uars = find_by(report.devices, &DeviceReport::name, *device)->driver->uar_bar.has_value();
    view.holders.rows.push_back({owner->describe(), *device, or_unknown(used[Resource::Context]),
                                 has_uars ? or_unknown(used[Resource::Uar]) : "-",
                                 or_unknown(used[Resource::Qp]), or_unknown(used[Resource::Mr]),
                                 bytes_or_unknown(usage->qp_bytes), bytes_or_unknown(usage->cq_bytes)});
  }
}

void add_limits(StatusView& view, const Report& report) {
  const auto add = [&](const LimitUse& limit, const std::string& whose) {
    constexpr double kWorthShowing = 0.05;
    if (limit.ratio() < kWorthShowing) return;
    view.limits.push_back({std::string(name_of(limit.kind)), limit.ratio(), tone_of(limit.ratio(), report),
                           use_text(limit), whose});
  };
  for (const DeviceReport& device : report.devices) {
    for (const LimitUse& limit : device.limits) {
      if (!is_by_design(limit, device)) add(limit, "");
    }
  }
  for (const OwnerReport& owner : report.owners) {
    for (const LimitUse& limit : owner.limits) add(limit, owner.owner.describe());
  }
  std::ranges::stable_sort(view.limits, std::greater(), &Meter::ratio);
  view.limits.resize(std::min(view.limits.size(), kMostLimits));
}

// The tightest process of each owner.
void add_headroom(StatusView& view, const Report& report, bool with_pids) {
  std::multimap<double, const ProcessReport*, std::greater<>> by_fullness;
  for (const ProcessReport& process : report.processes)
    by_fullness.emplace(fullest(own_limits_of(process, report)), &process);
  std::vector<const Owner*> shown;
  Table table{5, {{"Process", "Device", "Contexts", "QPs", "MRs"}}, ""};
  for (const auto& ranked : by_fullness) {
    const ProcessReport* process = ranked.second;
    if (std::ranges::any_of(shown, [&](const Owner* owner) { return *owner == process->owner; })) continue;
    if (shown.size() == kMostProcesses) break;
    shown.push_back(&process->owner);
    const std::string name =
        with_pids ? fmt::format("{} {}", process->facts.pid, process->facts.comm) : process->owner.describe();
    std::string device;
    for (const Headroom& headroom : headroom_of(*process, report)) {
      if (std::exchange(device, headroom.device) != headroom.device)
        table.rows.push_back({name, device, "?", "?", "?"});
      const size_t column = headroom.resource == Resource::Context ? 2
                            : headroom.resource == Resource::Qp    ? 3
                                                                   : 4;
      const bool is_bound = !headroom.unchecked.empty() && headroom.count > 0;
      table.rows.back()[column] =
          fmt::format("{}{} {}", headroom.count, is_bound ? "*" : "", name_of(headroom.limit.kind));
      if (is_bound) table.footer = "* at most: some wall could not be checked";
    }
  }
  if (table.rows.size() > 1) view.headroom = std::move(table);
}

void add_findings(StatusView& view, const Report& report) {
  std::map<FindingId, size_t> seen;
  size_t hidden = 0;
  for (Finding& finding : findings_of(report)) {
    if (++seen[finding.id] > kMostOfOneFinding * (finding.id == FindingId::SourceUnreadable ? 2 : 1)) {
      ++hidden;
    } else {
      view.findings.push_back(std::move(finding));
    }
  }
  if (hidden > 0)
    view.more_findings = fmt::format("{} more like these are in `verbscope status --json`. ", hidden);
  if (report.record.recording && !report.record.failures.empty())
    view.more_findings += "`verbscope why` lists the failures with their processes.";
}

// The newest that was at a limit, or else the newest. Null if none is recent.
const RecordedFailure* foremost_failure(const Report& report) {
  const auto& failures = report.record.failures;
  const auto foremost = std::ranges::max_element(failures, {}, [](const RecordedFailure& failure) {
    return std::pair(failure.wall.has_value(), failure.last_time);
  });
  return foremost == failures.end() ? nullptr : &*foremost;
}

void add_verdict(StatusView& view, const Report& report) {
  view.tone = report.devices.empty() ? Tone::Plain : Tone::Good;
  if (!view.findings.empty() && view.findings.front().severity != Severity::Info) view.tone = Tone::Warning;
  if (!view.limits.empty() && view.limits.front().tone != Tone::Good) {
    const Meter& nearest = view.limits.front();
    view.verdict =
        fmt::format("The {} wall is {}: {}.", nearest.label, nearest.ratio >= 1.0 ? "reached" : "near",
                    joined({nearest.figures, nearest.note}));
    view.tone = nearest.tone;
  }
  if (const RecordedFailure* failure = foremost_failure(report)) {
    view.verdict = fmt::format("{} {} ago{}: {}.{}{}", what_failed(*failure),
                               duration_text(report.taken_at - failure->last_time),
                               failure->wall ? fmt::format(", at the {} wall", name_of(*failure->wall)) : "",
                               failure->owner.describe(), view.verdict.empty() ? "" : " ", view.verdict);
    if (failure->wall) view.tone = Tone::Critical;
  }
  for (const DeviceReport& device : report.devices) {
    for (const LimitUse& limit : device.limits) {
      if (view.verdict.empty() && is_by_design(limit, device) && limit.ratio() >= report.near)
        view.verdict = use_text(limit) + " are in use, as is usual under a job that fills the node.";
    }
  }
  if (view.verdict.empty())
    view.verdict =
        report.devices.empty() ? no_device_text(report.all_devices_excluded) : "No known wall is near.";
}

}  // namespace

StatusView view_of(const Report& report, bool with_pids) {
  StatusView view{
      .host = report.host.name,
      .time = fmt::format("{:%Y-%m-%d %H:%M:%S} UTC", fmt::gmtime(static_cast<time_t>(report.taken_at)))};
  add_findings(view, report);
  add_devices(view, report);
  add_holders(view, report);
  add_limits(view, report);
  add_headroom(view, report, with_pids);
  add_verdict(view, report);
  return view;
}

}  // namespace verbscope
