#include "agent/top/tables.h"

#include <fmt/core.h>

#include "agent/render/device_view.h"
#include "analysis/drivers/driver.h"
#include "analysis/usage/owner_table.h"
#include "analysis/usage/process_limits.h"
#include "analysis/wording.h"

namespace verbscope {
namespace {

// Links are sold in bits and powers of ten: "97.2 Gb/s".
std::string rate_text(double in_a_second, TrafficUnit unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T"};
  double value = unit == TrafficUnit::Bytes ? in_a_second * 8 : in_a_second;
  size_t prefix = 0;
  for (; value >= 1000 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return fmt::format("{:.{}f} {}{}/s", value, prefix == 0 || value >= 100 ? 0 : 1, kPrefixes.at(prefix),
                     unit == TrafficUnit::Bytes ? "b" : "pkt");
}

std::string bar_of(const DeviceReport& device) {
  constexpr size_t kMarks = 20;
  if (fullest_limit_of(device) == nullptr) return {};
  const auto filled = static_cast<size_t>(std::min(fullness_ratio_of(device), 1.0) * kMarks);
  return "[" + std::string(filled, '#') + std::string(kMarks - filled, '.') + "]";
}

std::vector<std::string> cells_of(const DeviceReport& device, const Throughput& throughput) {
  const LimitUse* fullest = fullest_limit_of(device);
  const Figure& contexts = device.resources[Resource::Context];
  const auto room_for = [&](Resource resource) { return or_unknown(device.resources[resource].headroom); };
  const auto rate = [&](double Traffic::*direction) -> std::string {
    const auto found = throughput.find(device.name);
    if (found == throughput.end()) return has_no_link(device) ? "link down" : "?";
    return rate_text(found->second.*direction, found->second.unit);
  };
  return {device.name,
          device.identity.driver,
          bar_of(device),
          fullest == nullptr ? "not known"
                             : fmt::format("{:>4} {}", percent_text(fullest->ratio()), subject_of(*fullest)),
          fullest == nullptr ? ""
                             : fmt::format("{} of {}", amount_text(*fullest, fullest->quota->used),
                                           amount_text(*fullest, fullest->quota->limit)),
          or_unknown(contexts.used),
          contexts.limit || device.driver->uar_bar ? room_for(Resource::Context) : "-",
          or_unknown(device.resources[Resource::Qp].used),
          room_for(Resource::Qp),
          or_unknown(device.resources[Resource::Mr].used),
          room_for(Resource::Mr),
          rate(&Traffic::received),
          rate(&Traffic::sent)};
}

// What an owner or a process holds on the devices that are shown. A sum with an unknown part is unknown.
struct Held {
  RowId id;
  std::string name;
  std::vector<std::string> users;
  uint64_t processes = 1;
  std::vector<std::string> devices;
  uint64_t weight = 0;
  Count contexts = 0;
  Count uars = 0;
  bool has_uars = false;
  Count qps = 0;
  Count cqs = 0;
  Count mrs = 0;
  Count buffer_bytes = 0;
  Count registered_bytes = 0;
  std::optional<LimitUse> fullest_own_limit;

  void add(const DeviceReport& device, const Usage& usage) {
    devices.push_back(device.name);
    weight += weight_of(usage);
    contexts = plus(contexts, usage.used[Resource::Context]);
    if (device.driver->uar_bar) uars = plus(uars, usage.used[Resource::Uar]);
    has_uars |= device.driver->uar_bar.has_value();
    qps = plus(qps, usage.used[Resource::Qp]);
    cqs = plus(cqs, usage.used[Resource::Cq]);
    mrs = plus(mrs, usage.used[Resource::Mr]);
    buffer_bytes = plus(buffer_bytes, plus(usage.qp_bytes, usage.cq_bytes));
    registered_bytes = plus(registered_bytes, usage.registered_bytes);
  }

  void add(const std::vector<LimitUse>& own_limits) {
    for (const LimitUse& use : own_limits) {
      if (use.quota && use.ratio() >= own_ratio()) fullest_own_limit = use;
    }
  }

  double own_ratio() const { return fullest_own_limit ? fullest_own_limit->ratio() : 0; }
};

double figure_to_sort_by(const Held& held, SortKey key) {
  const auto figure = [](Count count) { return count ? static_cast<double>(*count) : -1; };
  switch (key) {
    case SortKey::Weight:
      return figure(held.weight);
    case SortKey::Contexts:
      return figure(held.contexts);
    case SortKey::Uars:
      return figure(held.uars);
    case SortKey::Qps:
      return figure(held.qps);
    case SortKey::Mrs:
      return figure(held.mrs);
    case SortKey::Buffers:
      return figure(held.buffer_bytes);
    case SortKey::Registered:
      return figure(held.registered_bytes);
    case SortKey::OwnLimit:
      return held.own_ratio();
    case SortKey::Name:
      break;
  }
  return 0;
}

// The largest first, and equal ones by name, so that rows do not swap places from one sample to the next.
void sort_rows(std::vector<Held>& all, const TopChoices& choices) {
  std::erase_if(all, [](const Held& held) { return held.devices.empty(); });
  std::ranges::sort(all, {}, [&](const Held& held) {
    return std::tuple(-figure_to_sort_by(held, choices.sort), held.id.pid, std::string_view(held.name));
  });
  if (choices.is_reversed) std::ranges::reverse(all);
}

class RowMaker {
 public:
  RowMaker(const Selection& selection, const TopChoices& choices)
      : selection_(selection), choices_(choices) {}

  std::vector<OwnerRow> rows() const {
    std::vector<OwnerRow> rows;
    for (const Held& owner : owners()) {
      const bool is_open = choices_.opened.contains(owner.id.owner);
      rows.push_back(row_of(owner, owner.processes == 0 ? "  " : is_open ? "- " : "+ "));
      if (!is_open) continue;
      for (const Held& process : processes_of(owner.id.owner)) rows.push_back(row_of(process, "    "));
    }
    return rows;
  }

 private:
  void add_if_shown(Held& held, const std::string& device, const Usage& usage) const {
    if (selection_.filter.has_device(device) && (choices_.device.empty() || choices_.device == device))
      held.add(*find_by(selection_.report.devices, &DeviceReport::name, device), usage);
  }

  std::vector<Held> owners() const {
    std::vector<Held> all;
    for (const OwnerReport& owner : selection_.owners) {
      if (comes_with_the_device(owner.owner)) continue;
      Held& held = all.emplace_back(Held{
          {owner.owner}, owner.owner.describe(), {owner.users.begin(), owner.users.end()}, owner.processes});
      for (const auto& [device, usage] : owner.usage) add_if_shown(held, device, usage);
      held.add(owner.limits);
    }
    sort_rows(all, choices_);
    return all;
  }

  std::vector<Held> processes_of(const Owner& owner) const {
    std::vector<Held> all;
    for (const ProcessReport* process : selection_.processes) {
      if (process->owner != owner) continue;
      const Process& facts = process->facts;
      Held& held = all.emplace_back(
          Held{{owner, facts.pid}, fmt::format("{} {}", facts.pid, facts.comm), {process->user}});
      for (const auto& [device, share] : process->shares) add_if_shown(held, device, share.usage);
      held.add(own_limits_of(*process, selection_.report));
    }
    sort_rows(all, choices_);
    return all;
  }

  OwnerRow row_of(const Held& held, const std::string& lead) const {
    const auto& limit = held.fullest_own_limit;
    return {
        held.id,
        {lead + held.name, list_text(held.users, 2), held.id.pid ? "" : std::to_string(held.processes),
         list_text(held.devices, 2), or_unknown(held.contexts), held.has_uars ? or_unknown(held.uars) : "-",
         or_unknown(held.qps), or_unknown(held.cqs), or_unknown(held.mrs),
         bytes_or_unknown(held.buffer_bytes), bytes_or_unknown(held.registered_bytes),
         limit ? fmt::format("{:>4} {}", percent_text(limit->ratio()), short_limit_name(limit->kind)) : ""},
        row_tone_of(held.own_ratio(), selection_.report)};
  }

  const Selection& selection_;
  const TopChoices& choices_;
};

}  // namespace

std::vector<ScreenLine> device_lines(const Selection& selection, const Throughput& throughput,
                                     ScreenSize size) {
  const Report& report = selection.report;
  std::vector<const DeviceReport*> shown = selection.devices;
  if (shown.empty() || size.lines < 3) return {};
  if (shown.size() >= size.lines) {
    std::ranges::stable_sort(shown, std::greater(), [&](const DeviceReport* device) {
      return std::pair(!is_idle(*device, report), fullness_ratio_of(*device));
    });
    shown.resize(size.lines - 2);
  }
  const std::vector<Column> columns{
      {"Device", 0, true}, {"Driver", 9, true}, {"", 8, true}, {"Fullest", 1, true}, {"In use", 5},
      {"Contexts", 4},     {"Opens left", 1},   {"QPs", 3},    {"QPs left", 6},      {"MRs", 7},
      {"MRs left", 7},     {"Receive", 2},      {"Send", 2}};
  std::vector<std::vector<std::string>> rows;
  rows.reserve(shown.size());
  for (const DeviceReport* device : shown) rows.push_back(cells_of(*device, throughput));
  const std::vector<std::string> texts = lay_out(columns, rows, size.columns);

  std::vector<ScreenLine> lines{{.text = texts.front(), .emphasis = Emphasis::Heading}};
  for (const DeviceReport* device : shown)
    lines.push_back({texts[lines.size()], row_tone_of(fullness_ratio_of(*device), report)});
  if (const size_t hidden = selection.devices.size() - shown.size(); hidden > 0)
    lines.push_back({fmt::format("{} more devices are idle or less full.", hidden)});
  return lines;
}

std::vector<Column> owner_columns(const TopChoices& choices) {
  const auto sortable = [&](SortKey key, Column column) {
    if (key != choices.sort) return column;
    return Column{column.heading + (choices.is_reversed ? " ^" : " v"), 0, column.holds_text};
  };
  return {sortable(SortKey::Name, {choices.device.empty() ? "Owner" : "Owner on " + choices.device, 0, true}),
          {"User", 7, true},
          {"Processes", 10},
          {"Devices", 6, true},
          sortable(SortKey::Contexts, {"Contexts", 1}),
          sortable(SortKey::Uars, {"UARs", 2}),
          sortable(SortKey::Qps, {"QPs", 1}),
          {"CQs", 11},
          sortable(SortKey::Mrs, {"MRs", 4}),
          sortable(SortKey::Buffers, {"Buffers", 5}),
          sortable(SortKey::Registered, {"Registered", 9}),
          sortable(SortKey::OwnLimit, {"Own limit", 3, true})};
}

std::vector<OwnerRow> owner_rows(const Selection& selection, const TopChoices& choices) {
  return RowMaker(selection, choices).rows();
}

}  // namespace verbscope
