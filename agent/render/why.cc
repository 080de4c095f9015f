#include "agent/render/why.h"

#include <fmt/chrono.h>

#include <cstring>

#include "analysis/causes/causes.h"
#include "analysis/findings/device_event_text.h"
#include "analysis/history/summary.h"
#include "analysis/wording.h"
#include "base/text.h"

namespace verbscope {
namespace {

std::tm local_time_of(double unix_time) { return fmt::localtime(static_cast<time_t>(unix_time)); }

std::string repeats_text(const FailureGroup& group) {
  std::string text;
  if (group.entries > 1)
    text = fmt::format(" and {} more process{}", group.entries - 1, group.entries > 2 ? "es" : "");
  if (group.count > group.entries) text += fmt::format(", {} times", group.count);
  if (group.last_time - group.first->time >= 1)
    text += fmt::format(", until {:%H:%M:%S}", local_time_of(group.last_time));
  return text;
}

// Entries that begin with the time of day, under the heading of their day.
class Timeline {
 public:
  explicit Timeline(Terminal& out) : out_(out) {}

  void add(double unix_time, const std::string& heading, Severity severity, const std::string& details,
           const Fix& fix) {
    constexpr size_t kIndent = 10;
    const std::tm time = local_time_of(unix_time);
    out_.line("");
    if (const auto day = fmt::format("{:%Y-%m-%d (%Z)}", time); std::exchange(day_, day) != day)
      out_.line(out_.bold(day));
    out_.paragraph(heading, kIndent, fmt::format("{:%H:%M:%S}  ", time), tone_of(severity));
    out_.paragraph(details, kIndent);
    out_.fix(fix, kIndent);
  }

  bool is_empty() const { return day_.empty(); }

 private:
  Terminal& out_;
  std::string day_;
};

// "2 failures in Slurm job 42. Cause: locked memory (ulimit -l)."
std::string verdict_on(const std::vector<FailureGroup>& groups) {
  std::vector<std::string> owners;
  std::vector<std::string> causes;
  const auto add_once = [](std::vector<std::string>& all, std::string one) {
    if (std::ranges::count(all, one) == 0) all.push_back(std::move(one));
  };
  for (const FailureGroup& group : groups) {
    const Event& failure = *group.first;
    add_once(owners, failure.owner.describe());
    const auto kind = failure.limit_kind();
    if (!failure.cause.empty())
      add_once(causes, kind ? std::string(limit_name(*kind)) : short_cause_text(failure));
  }
  const auto lacks_a_cause = [](const FailureGroup& group) { return group.first->cause.empty(); };
  const std::string text =
      fmt::format("{} in {}", count_text(groups.size(), "failure"), list_text(owners, 3));
  if (causes.empty()) return text + ", with no known cause.";
  return fmt::format("{}. {}{}: {}.", text,
                     std::ranges::any_of(groups, lacks_a_cause) ? "Known cause" : "Cause",
                     causes.size() > 1 ? "s" : "", list_text(causes, 4));
}

// The failures and what befell the devices are one list, the newest first.
void write_failures(Terminal& out, const WhyAnswer& answer) {
  std::vector<DeviceEvent> events = answer.device_events;
  std::ranges::stable_sort(events, {}, &DeviceEvent::since);
  const std::vector<FailureGroup> groups = group_failures(answer.failures);
  std::span<const std::string> notes = answer.notes;
  if (!groups.empty()) {
    out.paragraph(verdict_on(groups));
  } else if (!notes.empty()) {
    out.paragraph(notes.front());
    notes = notes.subspan(1);
  }
  Timeline timeline(out);
  const auto add_events_after = [&](double time) {
    for (; !events.empty() && events.back().since > time; events.pop_back()) {
      const DeviceEvent& event = events.back();
      timeline.add(event.since, what_happened(event), severity_of(event),
                   std::string(trim(users_text(event))), device_event_fix(event));
    }
  };
  for (const FailureGroup& group : groups) {
    const Event failure = group.example();
    add_events_after(failure.time);
    timeline.add(failure.time, failure_heading(failure, answer.user_names) + repeats_text(group),
                 severity_of(failure), why_it_failed(failure), failure_fix(failure));
  }
  add_events_after(-HUGE_VAL);
  if (!timeline.is_empty() && !notes.empty()) out.line("");
  for (const std::string& note : notes) out.paragraph(note);
}

// Empty for a figure that this release does not know.
std::string label_of(const JobPeak& peak) {
  if (const auto resource = resource_named(peak.figure)) return std::string(explained_plural_of(*resource));
  if (const auto kind = limit_kind_named(peak.figure); kind && !is_shared(*kind)) {
    const LimitUse use{.kind = *kind};
    return fmt::format("{}{} ({})", *kind == LimitKind::Memlock ? "locked memory" : subject_of(use),
                       peak.device.empty() ? " per process" : "", short_limit_name(*kind));
  }
  if (peak.figure == kProcessesFigure) return "processes that used RDMA";
  if (peak.figure == kBufferBytesFigure) return "QP and CQ buffers";
  return peak.figure == kRegisteredBytesFigure ? "registered memory" : "";
}

}  // namespace

void write_peaks(Terminal& out, std::string_view title, std::vector<std::pair<JobPeak, std::string>> peaks) {
  if (peaks.empty()) return;
  std::ranges::stable_sort(peaks, {}, [](const auto& each) { return each.first.device; });
  const bool has_nodes = !peaks.front().second.empty();
  Table table{has_nodes ? 3U : 2U,
              {{"What", "Device", "Node", "Peak", "Limit", "Used"}},
              "What a failed call asked for is not in these figures."};
  std::vector<std::string> few_qps;
  bool has_left_out = false;
  for (const auto& [peak, node] : peaks) {
    const std::string label = label_of(peak);
    if (label.empty()) continue;
    const bool is_in_bytes = peak.figure.ends_with("_bytes") || peak.figure == name_of(LimitKind::Memlock);
    const auto amount = [is_in_bytes](uint64_t value) {
      return is_in_bytes ? bytes_text(value) : std::to_string(value);
    };
    const LimitUse use{.quota = quota_of(peak.most, peak.limit)};
    if (is_negligible(use)) {
      has_left_out = true;
      if (peak.figure == name_of(Resource::Qp))
        few_qps.push_back(count_text(peak.most, Resource::Qp) + " on " + peak.device);
      continue;
    }
    table.rows.push_back({label, peak.device, node, amount(peak.most), peak.limit ? amount(*peak.limit) : "",
                          peak.limit ? percent_text(use.ratio()) : ""});
  }
  if (!has_nodes) {
    for (auto& row : table.rows) row.erase(row.begin() + 2);
  }
  if (has_left_out) {
    table.footer.insert(0, fmt::format("{} under 1% of its limit{}. ",
                                       table.rows.size() > 1 ? "The rest stayed" : "Each figure stayed",
                                       few_qps.empty() ? "" : ", with " + list_text(few_qps, 4)));
  }
  out.heading(title);
  table.rows.size() > 1 ? out.table(table) : out.paragraph(table.footer, Terminal::kMargin);
}

std::string process_end_text(const ProcessEnd& end, uint64_t processes) {
  const std::string killed = processes == 1 ? "was killed by" : "were killed by";
  if (end.was_oom_killed) return killed + " the kernel for lack of memory";
  const std::string_view told = end.was_told_to_stop ? " after being told to stop" : "";
  if (!end.signal) return fmt::format("exited with code {}{}", end.exit_code.value_or(0), told);
  const char* name = *end.signal < uint64_t{NSIG} ? sigabbrev_np(static_cast<int>(*end.signal)) : nullptr;
  const bool is_the_telling = *end.signal == SIGTERM || *end.signal == SIGINT;
  return fmt::format("{} signal {}{}{}", end.has_crashed() ? "crashed with" : killed, *end.signal,
                     name == nullptr ? "" : fmt::format(" (SIG{})", name), is_the_telling ? "" : told);
}

std::string failure_heading(const Event& failure, const std::map<uint32_t, std::string>& user_names) {
  std::string owner = failure.owner.describe();
  if (failure.uid) {
    const auto name = user_names.find(*failure.uid);
    owner = with_remark(
        owner, name == user_names.end() ? fmt::format("uid {}", *failure.uid) : "user " + name->second);
  }
  std::string text = what_failed_in(failure, owner);
  if (failure.pid) text += fmt::format(", pid {}", *failure.pid);
  for (const OwnerUse& holder : failure.holders) {
    if (holder.pid) text += fmt::format("; pid {} has the port", *holder.pid);
  }
  return text;
}

std::string local_time_text(double unix_time) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S %Z}", local_time_of(unix_time));
}

std::string why_text(const WhyAnswer& answer, Style style) {
  Terminal out(style);
  write_failures(out, answer);
  return std::move(out).text();
}

std::string job_text(const JobSummary& summary, Style style) {
  Terminal out(style);
  write_failures(out, summary.why);
  std::vector<std::pair<JobPeak, std::string>> peaks;
  for (const JobPeak& peak : summary.peaks) peaks.emplace_back(peak, "");
  write_peaks(out, fmt::format("The most that job {} held on {} in any sample", summary.job, summary.host),
              std::move(peaks));
  if (!summary.why.ends.empty()) out.heading("How the job's RDMA processes ended");
  for (const LikeEnds& ends : summary.why.ends) {
    out.paragraph(fmt::format("At {:%T}, {} {}.", local_time_of(ends.time), count_text(ends.count, "process"),
                              process_end_text(ends.how, ends.count)),
                  2);
  }
  if (!summary.peers.empty()) {
    out.heading("The first peers that the job connected to");
    out.paragraph(list_text(summary.peers, summary.peers.size()), 2);
  }
  return std::move(out).text();
}

}  // namespace verbscope
