#include "analysis/findings/findings.h"

#include <fmt/format.h>

#include "analysis/causes/causes.h"
#include "analysis/findings/device_event_text.h"
#include "analysis/history/summary.h"

namespace verbscope {

namespace {

void add_failures(Findings& findings, const Selection& selection) {
  for (const FailureGroup& group : group_failures(selection.failures)) {
    const Event failure = group.example();
    const std::string ago = duration_text(selection.report.taken_at - group.last_time) + " ago";
    const std::string processes = group.entries > 1 ? fmt::format("{} processes of ", group.entries) : "";
    findings.push_back(
        {.id = FindingId::FailedCall,
         .severity = severity_of(failure),
         .device = failure.device,
         .limit = failure.limit_kind(),
         .text = fmt::format("{}, {}. {}", what_failed_in(failure, processes + failure.owner.describe()), ago,
                             why_it_failed(failure)),
         .fix = present_fix(failure, selection.report),
         .brief = with_remark(failure.owner.describe(),
                              failure.device.empty() ? ago : failure.device + ", " + ago),
         .variety = fmt::format("{} {} {} {} {}", failure.call, failure.resource, failure.error,
                                failure.status, failure.cause)});
  }
}

// An outage has a finding of its own. Devices and addresses that go with no job on them are everyday work.
bool is_worth_a_finding(const DeviceEvent& event, const Report& report) {
  if (event.change == DeviceChange::LinkDown) {
    const DeviceReport* device = find_by(report.devices, &DeviceReport::name, event.device);
    return event.until || device == nullptr ||
           find_by(device->outages, &PortOutage::port, event.port) == nullptr;
  }
  if (event.change == DeviceChange::AddressChange)
    return !event.users.empty() && !event.removed_addresses.empty();
  return event.change == DeviceChange::FirmwareFault || event.is_fault || event.may_have_harmed_jobs();
}

void add_device_events(Findings& findings, const Selection& selection) {
  constexpr std::array kIds{FindingId::LinkLost, FindingId::AddressChange, FindingId::DeviceRemoved,
                            FindingId::FirmwareFault, FindingId::TransportErrors};
  static_assert(kIds.size() == kDeviceChangeNames.size());
  for (auto event = selection.device_events.rbegin(); event != selection.device_events.rend(); ++event) {
    if (!is_worth_a_finding(*event, selection.report)) continue;
    // Of these two, only the time at which they were found is known well.
    const bool is_of_a_span =
        event->change == DeviceChange::AddressChange || event->change == DeviceChange::TransportErrors;
    const std::string ago =
        duration_text(selection.report.taken_at - (is_of_a_span ? event->last_time : event->since)) + " ago";
    findings.push_back({.id = kIds.at(static_cast<size_t>(event->change)),
                        .severity = severity_of(*event),
                        .device = event->device,
                        .text = what_happened(*event, "about " + ago) + users_text(*event),
                        .fix = device_event_fix(*event),
                        .brief = with_remark(event->device, ago)});
  }
}

}  // namespace

std::string_view name_of(FindingId id) {
  constexpr std::array kNames{"firmware_fault", "device_removed",    "failed_call",      "near_wall",
                              "recent_peak",    "firmware_refusals", "small_bar",        "port_down",
                              "link_down",      "address_change",    "transport_errors", "small_memlock",
                              "queue_memory",   "idle_contexts",     "leaked_contexts",  "many_contexts",
                              "unknown_owner",  "debug_enabled",     "log_flood",        "source_unreadable"};
  static_assert(kNames.size() == static_cast<size_t>(FindingId::SourceUnreadable) + 1);
  return kNames.at(static_cast<size_t>(id));
}

Findings findings_of(const Selection& selection) {
  Findings findings;
  add_failures(findings, selection);
  add_device_events(findings, selection);
  for (const DeviceReport* device : selection.devices) add_device_findings(findings, selection, *device);
  for (const OwnerReport& owner : selection.owners) add_owner_findings(findings, selection.report, owner);
  add_host_findings(findings, selection);
  std::ranges::stable_sort(findings, {}, [](const Finding& it) { return std::pair(it.severity, it.id); });
  return findings;
}

}  // namespace verbscope
