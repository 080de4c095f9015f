#include "agent/render/status_view.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "analysis/drivers/driver.h"
#include "analysis/findings/fullness.h"
#include "analysis/fit/demand.h"
#include "analysis/usage/owner_table.h"
#include "analysis/usage/process_limits.h"
#include "analysis/wording.h"

namespace verbscope {
namespace {

// The fixes may differ in their commands, as those for eight adapters do in the PCI address.
bool are_alike(const Finding& a, const Finding& b) {
  const auto kind_of = [](const Finding& it) {
    return std::tie(it.id, it.severity, it.limit, it.variety, it.fix.text, it.fix.remark);
  };
  return kind_of(a) == kind_of(b);
}

struct LikeFindings {
  const Finding* first = nullptr;
  std::vector<std::string> others;
  bool commands_differ = false;

  std::string text() const {
    if (others.empty()) return first->text;
    return fmt::format("{} Likewise: {}.{}", first->text, list_text(others),
                       commands_differ ? " `verbscope status --json` has the command for each." : "");
  }
};

std::vector<LikeFindings> sort_into_kinds(const std::vector<Finding>& findings) {
  std::vector<LikeFindings> kinds;
  for (const Finding& finding : findings) {
    const auto kind =
        std::ranges::find_if(kinds, [&](const LikeFindings& it) { return are_alike(*it.first, finding); });
    if (kind == kinds.end()) {
      kinds.push_back({.first = &finding});
      continue;
    }
    kind->others.push_back(finding.brief.empty() ? finding.device : finding.brief);
    kind->commands_differ |= finding.fix.command != kind->first->fix.command;
  }
  return kinds;
}

// Tells like findings once, and gives each fix once. `findings` and the result are the most severe first.
std::vector<Advice> merge_findings(const std::vector<Finding>& findings) {
  std::vector<Advice> all;
  for (const LikeFindings& kind : sort_into_kinds(findings)) {
    Advice* same = find_by(all, &Advice::fix, kind.first->fix);
    Advice& advice = same != nullptr ? *same : all.emplace_back(Advice{.fix = kind.first->fix});
    advice.findings.push_back({kind.first->severity, kind.text()});
  }
  return all;
}

// The whole text is to be read in ten seconds. The JSON has the rest.
constexpr size_t kMostHolders = 8;
constexpr size_t kMostLimits = 4;
constexpr size_t kMostProcesses = 4;
constexpr size_t kMostFixes = 12;

void add_holders(StatusView& view, const Selection& selection) {
  struct Row {
    const Owner* owner;
    const std::string* device;
    const Usage* usage;
  };
  std::vector<Row> rows;
  for (const OwnerReport& owner : selection.owners) {
    if (comes_with_the_device(owner.owner)) continue;
    for (const auto& [device, usage] : owner.usage) rows.push_back({&owner.owner, &device, &usage});
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, std::greater(), [](const Row& row) { return weight_of(*row.usage); });
  view.holders = {2, {{"Owner", "Device", "Contexts", "UARs", "QPs", "MRs", "Buffers"}}, ""};
  if (rows.size() > kMostHolders)
    view.holders.footer = fmt::format("`verbscope top` shows these and {} more.", rows.size() - kMostHolders);
  rows.resize(std::min(rows.size(), kMostHolders));
  for (const auto& [owner, device, usage] : rows) {
    const auto& used = usage->used;
    const Driver& driver = *find_by(selection.report.devices, &DeviceReport::name, *device)->driver;
    view.holders.rows.push_back({owner->describe(), *device, or_unknown(used[Resource::Context]),
                                 driver.uar_bar ? or_unknown(used[Resource::Uar]) : "-",
                                 or_unknown(used[Resource::Qp]), or_unknown(used[Resource::Mr]),
                                 bytes_or_unknown(plus(usage->qp_bytes, usage->cq_bytes))});
  }
  constexpr size_t kUarColumn = 3;
  auto& table = view.holders.rows;
  if (std::all_of(table.begin() + 1, table.end(), [](const auto& row) { return row[kUarColumn] == "-"; })) {
    for (auto& row : table) row.erase(row.begin() + kUarColumn);
  }
}

void add_limits(StatusView& view, const Selection& selection) {
  const auto add = [&](const LimitUse& limit, const std::string& whose) {
    constexpr double kWorthShowing = 0.05;
    if (limit.ratio() < kWorthShowing) return;
    view.limits.push_back({std::string(short_limit_name(limit.kind)), limit.ratio(),
                           tone_of(limit.ratio(), selection.report), use_text(limit), whose});
  };
  for (const DeviceReport* device : selection.devices) {
    for (const LimitUse& limit : device->limits) {
      if (!is_full_by_design(limit, *device)) add(limit, "");
    }
  }
  for (const OwnerReport& owner : selection.owners) {
    for (const LimitUse& limit : owner.limits) add(limit, owner.owner.describe());
  }
  std::ranges::stable_sort(view.limits, std::greater(), &Meter::ratio);
  view.limits.resize(std::min(view.limits.size(), kMostLimits));
}

// The process of each owner that is nearest to a limit of its own, the nearest first.
std::vector<const ProcessReport*> tightest_processes(const Selection& selection) {
  std::multimap<double, const ProcessReport*, std::greater<>> by_fullness;
  for (const ProcessReport* process : selection.processes)
    by_fullness.emplace(highest_ratio(own_limits_of(*process, selection.report)), process);
  std::vector<const ProcessReport*> tightest;
  std::set<Owner> owners;
  for (const auto& [ratio, process] : by_fullness) {
    if (tightest.size() < kMostProcesses && owners.insert(process->owner).second) tightest.push_back(process);
  }
  return tightest;
}

// A row for each device and limit: "233 worker  mlx5_0  10 contexts, 55 QPs  ulimit -l".
void add_headroom(StatusView& view, const Selection& selection, bool with_pids) {
  constexpr uint64_t kPlenty = 100'000;
  Table table{4, {{"Process", "Device", "It can still create", "Limited by"}}, ""};
  for (const ProcessReport* process : tightest_processes(selection)) {
    const std::string name =
        with_pids ? fmt::format("{} {}", process->facts.pid, process->facts.comm) : process->owner.describe();
    const size_t first_row = table.rows.size();
    for (const Headroom& headroom : headroom_of(*process, selection.report)) {
      if (headroom.count >= kPlenty || !selection.filter.has_device(headroom.device)) continue;
      const bool is_bound = !headroom.unchecked.empty() && headroom.count > 0;
      if (is_bound) table.footer = "* At most, because some limit could not be checked.";
      const std::string amount = count_text(headroom.count, headroom.resource) + (is_bound ? "*" : "");
      const std::string limit(short_limit_name(headroom.limit.kind));
      std::vector<std::string>& last = table.rows.back();
      if (table.rows.size() > first_row && last[1] == headroom.device && last[3] == limit) {
        last[2] += ", " + amount;
      } else {
        table.rows.push_back({table.rows.size() == first_row ? name : "", headroom.device, amount, limit});
      }
    }
  }
  if (table.rows.size() > 1) view.headroom = std::move(table);
}

std::string count_of_trouble(const std::vector<Advice>& trouble) {
  std::map<Severity, uint64_t> counts;
  for (const Advice& advice : trouble) {
    for (const MergedFinding& finding : advice.findings) ++counts[finding.severity];
  }
  std::vector<std::string> parts;
  if (const uint64_t count = counts[Severity::Critical])
    parts.push_back(count_text(count, "critical finding"));
  if (const uint64_t count = counts[Severity::Warning]) parts.push_back(count_text(count, "warning"));
  return list_text(parts) + ".";
}

void add_findings(StatusView& view, const Selection& selection) {
  for (Advice& advice : merge_findings(findings_of(selection)))
    (advice.severity() == Severity::Info ? view.notes : view.trouble).push_back(std::move(advice));
  // A filter that matches nothing is said so also beside trouble of the whole node.
  view.verdict = !view.trouble.empty() && !selection.matches_nothing()
                     ? Verdict{count_of_trouble(view.trouble), tone_of(view.trouble.front().severity())}
                     : verdict_without_trouble(selection);
  if (view.trouble.size() > kMostFixes) {
    view.more_trouble = "`verbscope status --json` has more findings than these. ";
    view.trouble.resize(kMostFixes);
  }
  if (selection.report.recent.recorder && !selection.failures.empty())
    view.more_trouble += "`verbscope why` lists each failure with its user and process.";
}

}  // namespace

Verdict verdict_without_trouble(const Selection& selection) {
  const Report& report = selection.report;
  if (report.devices.empty()) return {no_device_text(report.all_devices_excluded)};
  if (selection.matches_nothing() && !selection.filter.picks_processes())
    return {fmt::format("This node has no device {} now.", filter_text(selection.filter)), Tone::Warning};
  if (selection.matches_nothing()) {
    return {fmt::format("No process of {} is seen to use an RDMA device. `verbscope why` has older failures.",
                        filter_text(selection.filter))};
  }
  size_t known = 0;
  size_t unknown = 0;
  for (const DeviceReport* device : selection.devices) {
    for (const LimitUse& limit : device->limits) {
      if (is_full_by_design(limit, *device) && limit.ratio() >= report.near)
        return {use_text(limit) + " are in use, as is usual under a job that fills the node.", Tone::Good};
      ++(limit.quota ? known : unknown);
    }
  }
  if (known == 0)
    return {"Cannot tell whether a limit is near, because none of the devices' limits is known."};
  if (unknown > 0) return {"No known limit is near, but some are not known."};
  return {"No known limit is near.", Tone::Good};
}

StatusView view_of(const Selection& selection, bool with_pids) {
  const Report& report = selection.report;
  StatusView view{
      .host = report.host.name,
      .time = fmt::format("{:%Y-%m-%d %H:%M:%S} UTC", fmt::gmtime(static_cast<time_t>(report.taken_at))),
      .devices = view_of_devices(selection)};
  if (report.holders_read_at)
    view.time += fmt::format(", with the holders as they were {} earlier",
                             duration_text(report.taken_at - *report.holders_read_at));
  add_findings(view, selection);
  add_holders(view, selection);
  add_limits(view, selection);
  add_headroom(view, selection, with_pids);
  return view;
}

}  // namespace verbscope
