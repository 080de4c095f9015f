#include "agent/render/device_view.h"

#include <fmt/core.h>

#include "analysis/drivers/driver.h"
#include "analysis/findings/fullness.h"
#include "analysis/history/summary.h"
#include "analysis/wording.h"

namespace verbscope {
namespace {

// The whole text is to be read in ten seconds. The JSON has the rest.
constexpr size_t kMostDevices = 16;

std::string joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += text.empty() || part.empty() ? part : ", " + part;
  return text;
}

// Where a limit comes from, unless the device reports it.
std::string_view basis_text(const DeviceReport& device, Resource resource) {
  if (resource == Resource::Uar && device.uar_room_is_upper_bound) return "the limit may be lower";
  switch (device.resources[resource].basis) {
    case Basis::Reported:
      return "";
    case Basis::Derived:
      return "by the BAR's size";
    case Basis::Configured:
      return "as configured";
    case Basis::Observed:
      return "learnt from a refusal";
  }
  return {};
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
    notes.push_back(fmt::format("room for {}{} more", device.uar_room_is_upper_bound ? "at most " : "",
                                *figure.headroom));
  if (figure.is_refusing) {
    notes.emplace_back("refused lately");
    meter.tone = Tone::Critical;
  }
  if (figure.limit) notes.emplace_back(basis_text(device, resource));
  if (const Count peak = recent_peak_of(device, resource, report.recent.events); peak > figure.used)
    notes.push_back(or_unknown(peak) + " at a recent peak");
  meter.note = joined(notes);
  return meter;
}

DeviceView view_of(const DeviceReport& device, const Report& report) {
  const Identity& identity = device.identity;
  std::vector<std::string> facts{
      identity.driver, identity.model, identity.firmware.empty() ? "" : "firmware " + identity.firmware,
      identity.pci_address, identity.is_physical_function() ? "" : identity.function};
  for (const Port& port : device.ports) {
    if (port.state) facts.push_back(fmt::format("port {} {}", port.number, port.is_active() ? "up" : "down"));
  }
  DeviceView view{.name = device.name, .description = joined(facts)};
  std::vector<std::string> rest;
  for (const Resource resource : kResources) {
    const Figure& figure = device.resources[resource];
    if (!figure.used && !figure.limit) continue;
    Meter meter = meter_of(device, resource, report);
    // The row of the contexts has the room for more.
    const Count most = std::max(figure.used, recent_peak_of(device, resource, report.recent.events));
    const bool is_all_but_unused = figure.used && is_negligible({.quota = quota_of(most, figure.limit)});
    const bool is_a_main_figure =
        resource == Resource::Context ||
        ((resource == Resource::Uar || resource == Resource::Qp) && !is_all_but_unused);
    if (is_a_main_figure || meter.ratio >= 0.1 || figure.is_refusing) {
      view.meters.push_back(std::move(meter));
    } else if (figure.used > 0U) {
      rest.push_back(count_text(figure.used.value_or(0), resource));
    }
  }
  for (const auto& [bytes, name] : {std::pair(device.qp_bytes, "of QP buffers"),
                                    {device.cq_bytes, "of CQ buffers"},
                                    {device.registered_bytes, "registered"}}) {
    if (bytes > 0U) rest.push_back(bytes_or_unknown(bytes) + " " + name);
  }
  if (device.firmware_memory_bytes > 0U)
    rest.push_back(bytes_or_unknown(device.firmware_memory_bytes) + " for the firmware");
  view.summary = joined(rest);
  return view;
}

// What is worth knowing of an idle device. Devices with the same text are listed together.
std::string idle_state_of(const DeviceReport& device) {
  const Count room = device.resources[Resource::Context].headroom;
  const char* bound = device.uar_room_is_upper_bound ? "at most " : "";
  return joined({room ? std::string("room for ") + bound + count_text(*room, Resource::Context) : "",
                 has_no_link(device) ? "link down" : ""});
}

// "Idle: mlx5_0 (room for 4092 contexts); mlx5_2, mlx5_3 and 6 more (room for 126 contexts, link down)."
std::string idle_devices_text(const std::vector<const DeviceReport*>& devices) {
  using Alike = std::pair<std::string, std::vector<std::string>>;
  std::vector<Alike> groups;
  for (const DeviceReport* device : devices) {
    const std::string state = idle_state_of(*device);
    Alike* same = find_by(groups, &Alike::first, state);
    (same != nullptr ? *same : groups.emplace_back(state, Alike::second_type()))
        .second.push_back(device->name);
  }
  std::string text;
  for (const auto& [state, names] : groups) {
    text += fmt::format("{}{}{}", text.empty() ? "Idle: " : "; ", list_text(names, 4),
                        state.empty() ? "" : " (" + state + ")");
  }
  return text.empty() ? "" : text + ".";
}

}  // namespace

std::string or_unknown(Count count) { return count ? std::to_string(*count) : "?"; }
std::string bytes_or_unknown(Count bytes) { return bytes ? bytes_text(*bytes) : "?"; }

const LimitUse* fullest_limit_of(const DeviceReport& device) {
  const LimitUse* fullest = nullptr;
  for (const LimitUse& limit : device.limits) {
    if (!limit.quota || is_full_by_design(limit, device)) continue;
    if (fullest == nullptr || limit.ratio() > fullest->ratio()) fullest = &limit;
  }
  return fullest;
}

double fullness_ratio_of(const DeviceReport& device) {
  const LimitUse* fullest = fullest_limit_of(device);
  return fullest == nullptr ? 0 : fullest->ratio();
}

bool has_no_link(const DeviceReport& device) {
  const auto is_down = [](const Port& port) { return port.state && !port.is_active(); };
  return !device.ports.empty() && std::ranges::all_of(device.ports, is_down);
}

bool is_idle(const DeviceReport& device, const Report& report) {
  const auto uses_it = [&](const OwnerReport& owner) {
    return !comes_with_the_device(owner.owner) && owner.usage.contains(device.name);
  };
  const LimitUse* fullest = fullest_limit_of(device);
  return device.is_idle() && std::ranges::none_of(report.owners, uses_it) &&
         (fullest == nullptr || fullest->ratio() < report.near) &&
         find_by(report.recent.events, &Event::device, device.name) == nullptr;
}

DevicesView view_of_devices(const Selection& selection) {
  const Report& report = selection.report;
  std::vector<const DeviceReport*> shown;
  std::vector<const DeviceReport*> idle;
  for (const DeviceReport* device : selection.devices)
    (selection.devices.size() > 1 && is_idle(*device, report) ? idle : shown).push_back(device);

  DevicesView view{.others = idle_devices_text(idle)};
  if (shown.size() > kMostDevices) {
    std::ranges::stable_sort(shown, std::greater(),
                             [](const DeviceReport* device) { return fullness_ratio_of(*device); });
    view.others.insert(0, fmt::format("{} more devices in use are less full. ", shown.size() - kMostDevices));
    shown.resize(kMostDevices);
  }
  for (const DeviceReport* device : shown) view.shown.push_back(view_of(*device, report));
  return view;
}

}  // namespace verbscope
