// Findings on what all users of a device share: its limits, its firmware's refusals, its BAR and its ports.

#include <fmt/format.h>

#include "analysis/causes/causes.h"
#include "analysis/drivers/driver.h"
#include "analysis/findings/device_event_text.h"
#include "analysis/findings/findings.h"
#include "analysis/findings/fullness.h"
#include "analysis/history/summary.h"
#include "analysis/usage/port_outages.h"

namespace verbscope {

namespace {

constexpr uint64_t kSmallUarLimit = 512;
constexpr uint64_t kUsualBarBytes = uint64_t{32} << 20;
constexpr double kFeltRatio = 0.5;  // Of a small BAR's UARs.

// What the user of a device notices: how often it can still be opened.
std::string consequence_of(const LimitUse& use, const DeviceReport& device) {
  const Count uars = device.resources[Resource::Uar].headroom;
  if (use.kind != LimitKind::Uar || !uars || device.uars_per_context == 0)
    return use.ratio() >= 1 ? "is full" : "is nearly full";
  const uint64_t contexts = minus(*uars, device.uncounted_uars) / device.uars_per_context;
  if (contexts == 0) return "has no room for another process";
  return fmt::format("can be opened {} {} more time{}", device.uar_room_is_upper_bound ? "at most" : "only",
                     contexts, contexts == 1 ? "" : "s");
}

std::string meaning_of_refusals(const DeviceReport& device, Resource resource, const Report& report) {
  const Figure& figure = device.resources[resource];
  if (figure.basis == Basis::Observed)
    return fmt::format(" It refused with {} in use, which is now taken as the limit.",
                       figure.limit.value_or(0));
  if (figure.basis == Basis::Configured) return {};
  const auto was_at_the_limit = [&](const Event& failure) {
    return tells_of_exhausted(failure, device.name, resource) && reaches(failure.used, figure.limit, 1);
  };
  if (std::ranges::any_of(report.recent.events, was_at_the_limit)) return {};
  return fmt::format(
      " The real limit may be below the one that {}. `verbscope calibrate` measures it, for `limits` in the "
      "config file.",
      resource == Resource::Uar ? "the BAR's size suggests" : "the device reports");
}

void add_shared_limits(Findings& findings, const Report& report, const DeviceReport& device) {
  for (const LimitUse& use : device.limits) {
    const bool is_critical = is_all_but_full(use, device);
    if ((use.ratio() < report.near && !is_critical) || device.seconds_since_calibration == 0.0) continue;
    const bool is_usual = is_full_by_design(use, device);
    const OwnerReport* largest = largest_holder(use, report);
    findings.push_back(
        {.id = FindingId::NearLimit,
         .severity = is_usual      ? Severity::Info
                     : is_critical ? Severity::Critical
                                   : Severity::Warning,
         .device = device.name,
         .limit = use.kind,
         .text = near_device_limit_text(use, device, report) +
                 (is_usual ? " That is usual under a job that fills the node." : ""),
         .fix = limit_fix(use, report),
         .brief = fmt::format("{} ({} of its {}{})", device.name, percent_text(use.ratio()), subject_of(use),
                              largest == nullptr ? "" : ", most by " + largest->owner.describe())});
  }
}

// A filter leaves out the failures of others, but a device that refuses them will refuse this job too.
void add_refusals_to_others(Findings& findings, const Selection& selection, const DeviceReport& device) {
  for (const Resource resource : kResources) {
    const auto tells_of_it = [&](const Event& failure) {
      return tells_of_exhausted(failure, device.name, resource);
    };
    if (!device.resources[resource].is_refusing || std::ranges::any_of(selection.failures, tells_of_it))
      continue;
    findings.push_back(
        {.id = FindingId::FailedCall,
         .device = device.name,
         .text = fmt::format("{} has lately refused {} below its known limit.", device.name,
                             explained_plural_of(resource)),
         .fix = {"For the calls that failed and their fixes, ask without a filter:", "verbscope why", "."},
         .brief = with_remark(device.name, plural_of(resource))});
  }
}

void add_recent_peaks(Findings& findings, const Report& report, const DeviceReport& device) {
  for (LimitUse use : device.limits) {
    if (!use.resource || !use.quota || use.ratio() >= report.near || is_full_by_design(use, device)) continue;
    use.quota->used = device.resources[*use.resource].peak.value_or(0);
    if (use.ratio() < report.near) continue;
    findings.push_back(
        {.id = FindingId::RecentPeak,
         .device = device.name,
         .limit = use.kind,
         .text = fmt::format("A short while ago, {} had {} in use. `verbscope status --replay` shows who "
                             "held them.",
                             device.name, share_of_device_text(use)),
         .fix = present_fix(use, report),
         .brief = fmt::format("{} ({})", device.name, count_text(use.quota->used, *use.resource))});
  }
}

// The real limit may be far below one that was not measured, so only a small part of that is surely free.
bool has_room_now(const DeviceReport& device, Resource resource, double near) {
  constexpr double kSmallRatio = 0.1;
  const Figure& figure = device.resources[resource];
  if (device.is_idle()) return !figure.is_refusing_kernel;
  const bool is_measured = figure.basis == Basis::Configured || figure.basis == Basis::Observed;
  return figure.headroom && !reaches(figure.used, figure.limit, is_measured ? near : kSmallRatio);
}

// The firmware's count stays until the driver is reloaded. A running agent records each rise as a failure,
// so beside one the count is no news. Nor is it after `calibrate`, which fills a device until it refuses, and
// which is where a configured limit comes from.
void add_refusals(Findings& findings, const Report& report, const DeviceReport& device) {
  if (device.seconds_since_calibration) return;
  for (const Resource resource : kResources) {
    const uint64_t refused = device.resources[resource].refusals.value_or(0);
    if (refused == 0) continue;
    const bool is_news = !report.recent.recorder && device.resources[resource].basis != Basis::Configured;
    const LimitUse use{
        resource == Resource::Uar ? LimitKind::Uar : LimitKind::Device, device.name, resource, "", {}};
    findings.push_back(
        {.id = FindingId::FirmwareRefusals,
         .severity = is_news ? Severity::Warning : Severity::Info,
         .device = device.name,
         .limit = use.kind,
         .text = fmt::format("The firmware of {} has refused {} since its driver was loaded.{}", device.name,
                             count_text(refused, resource), meaning_of_refusals(device, resource, report)),
         .fix = has_room_now(device, resource, report.near)
                    ? Fix{"None is needed now, as the device has room again."}
                    : limit_fix(use, report),
         .brief = with_remark(device.name, count_text(refused, resource))});
  }
}

// A VF's BAR is small by default, and is enough for the few processes that most pods have.
void add_small_bar(Findings& findings, const Report& report, const DeviceReport& device) {
  const Figure& uars = device.resources[Resource::Uar];
  if (!uars.limit || *uars.limit >= kSmallUarLimit || uars.basis == Basis::Configured || !device.bar_bytes)
    return;
  if (device.bar_bytes >= kUsualBarBytes) return;  // With 64 KiB pages that gives 508, on every such node.
  const bool is_felt =
      reaches(recent_peak_of(device, Resource::Uar, report.recent.events), uars.limit, kFeltRatio);
  Fix fix = present_fix(LimitUse{LimitKind::Uar, device.name, Resource::Uar, "", {}}, report);
  if (!is_felt && fix.command.empty()) return;
  if (!is_felt) {
    fix.text = "None is needed for now. For jobs with more processes, enlarge the BAR and reboot:";
    fix.for_user = {.own = "None is needed for now.",
                    .request = "For jobs with more processes, enlarge the adapter's BAR."};
  }
  findings.push_back(
      {.id = FindingId::SmallBar,
       .severity = is_felt ? Severity::Warning : Severity::Info,
       .device = device.name,
       .limit = LimitKind::Uar,
       .text = fmt::format("{} has only {} doorbell pages (UARs), because its BAR is only {}. A process that "
                           "opens it and creates a QP takes {}.",
                           device.name, *uars.limit, bytes_text(device.bar_bytes.value_or(0)),
                           std::max<uint64_t>(device.uars_per_context, 1)),
       .fix = fix,
       .brief = fmt::format("{} ({} UARs)", device.name, *uars.limit)});
}

bool awaits_subnet_manager(const Port& port) { return !port.is_ethernet() && port.state > kPortDown; }

std::string_view why_it_matters(PortNeed need) {
  switch (need) {
    case PortNeed::InUse:
      return " Programs were using the device, and cannot reach other nodes through this port.";
    case PortNeed::WasActive:
      return " It was active earlier, and jobs that need it will fail.";
    case PortNeed::Connected:
      return " Jobs that need it will fail.";
  }
  return {};
}

std::string next_step(const Port& port, const Identity& identity) {
  if (port.is_ethernet() && port.is_switched_off())
    return "Its network interface is switched off. `rdma link` names the interface; bring it up with `ip "
           "link`.";
  if (port.is_ethernet())
    return "Check the cable and the switch port. `rdma link` names the network interface.";
  if (awaits_subnet_manager(port)) return "Check that the fabric's subnet manager is running (`sminfo`).";
  if (!identity.is_physical_function() && port.physical_state == kPortLinkUp) {
    return "The physical link is up. On the host, check that this virtual function has a GUID and that its "
           "link state is not `disable` (`ip link show`).";
  }
  return "Check the cable and the switch port. `ibstat` shows the port's state.";
}

// Empty unless the link was seen to go in the last 15 minutes.
std::string onset_text(const Selection& selection, const std::string& device, const std::string& port) {
  for (const DeviceEvent& event : selection.device_events) {
    if (event.change == DeviceChange::LinkDown && !event.until && event.device == device &&
        event.port == port)
      return fmt::format(" It lost its link about {} ago.{}",
                         duration_text(selection.report.taken_at - event.since), users_text(event));
  }
  return {};
}

void add_port_outages(Findings& findings, const Selection& selection, const DeviceReport& device) {
  for (const PortOutage& outage : device.outages) {
    const Port& port = *find_by(device.ports, &Port::number, outage.port);
    findings.push_back(
        {.id = FindingId::PortDown,
         .device = device.name,
         .text = fmt::format("Port {} of {} {}.{}{}", port.number, device.name,
                             awaits_subnet_manager(port) ? "has a link but is not active" : "is down",
                             why_it_matters(outage.need), onset_text(selection, device.name, port.number)),
         .fix = privileged({next_step(port, device.identity)},
                           {.own = "Use another device or node.",
                            .request = fmt::format("Bring port {} of {} back up.", shell_word(port.number),
                                                   shell_word(device.name))}),
         .brief = fmt::format("port {} of {}", port.number, device.name)});
  }
}

}  // namespace

void add_device_findings(Findings& findings, const Selection& selection, const DeviceReport& device) {
  add_shared_limits(findings, selection.report, device);
  add_refusals_to_others(findings, selection, device);
  add_recent_peaks(findings, selection.report, device);
  add_refusals(findings, selection.report, device);
  add_small_bar(findings, selection.report, device);
  add_port_outages(findings, selection, device);
}

uint64_t held_by(const OwnerReport& owner, const LimitUse& use) {
  if (use.resource) return owner.count(use.device, *use.resource);
  const auto usage = owner.usage.find(use.device);
  return usage == owner.usage.end() ? 0 : usage->second.registered_bytes.value_or(0);
}

const OwnerReport* largest_holder(const LimitUse& use, const Report& report) {
  const auto held = [&use](const OwnerReport& owner) { return held_by(owner, use); };
  const auto largest = std::ranges::max_element(report.owners, {}, held);
  return largest == report.owners.end() || held(*largest) == 0 ? nullptr : &*largest;
}

std::string share_of_device_text(const LimitUse& use) {
  const Quota quota = use.quota.value_or(Quota());
  return fmt::format("{} of its {} {}", amount_text(use, quota.used), amount_text(use, quota.limit),
                     use.resource ? explained_plural_of(*use.resource) : "of registered memory");
}

std::string near_device_limit_text(const LimitUse& use, const DeviceReport& device, const Report& report) {
  std::string text = fmt::format("{} {}: {} are in use.", device.name, consequence_of(use, device),
                                 share_of_device_text(use));
  if (const OwnerReport* largest = largest_holder(use, report)) {
    text += fmt::format(" The largest holder is {}, with {}.", owner_text(*largest),
                        amount_text(use, held_by(*largest, use)));
  }
  const std::string_view what_fails = device.driver->what_fails_without_uars();
  if (use.kind == LimitKind::Uar && !what_fails.empty()) text.append(" ").append(what_fails);
  return text;
}

}  // namespace verbscope
