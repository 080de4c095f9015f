#include "agent/render/whole_job.h"

#include <fmt/chrono.h>

#include <cctype>

#include "agent/render/terminal.h"
#include "analysis/wording.h"
#include "base/hostlist.h"

namespace verbscope {
namespace {

std::string hosts_text(const NodeSet& nodes) {
  std::vector<std::string> names;
  for (const NodeAnswer* node : nodes) names.push_back(node->node);
  return hostlist_text(std::move(names));
}

// "node017", or "62 other nodes (node[001-016,018-063])".
std::string nodes_text(const NodeSet& nodes, std::string_view adjective = "") {
  if (nodes.size() == 1) return hosts_text(nodes);
  return fmt::format("{} {}nodes ({})", nodes.size(), adjective, hosts_text(nodes));
}

NodeSet nodes_where(const WholeJob& job, const auto& holds) {
  NodeSet nodes;
  for (const NodeAnswer& node : job.nodes) {
    if (std::invoke(holds, node)) nodes.insert(&node);
  }
  return nodes;
}

// With the day, unless that is the one of the question.
std::string moment_text(double unix_time, const WholeJob& job) {
  const auto day_of = [](double time) {
    return fmt::format("{:%F}", fmt::localtime(static_cast<time_t>(time)));
  };
  const std::string time = fmt::format("{:%T}", fmt::localtime(static_cast<time_t>(unix_time)));
  return day_of(unix_time) == day_of(job.asked_at) ? time : day_of(unix_time) + " " + time;
}

// --- A fault.

std::string lost_peers_text(const Fault& fault) {
  std::vector<std::string> peers;
  if (!fault.peers.empty()) peers.push_back(hosts_text(fault.peers));
  peers.insert(peers.end(), fault.unknown_addresses.begin(), fault.unknown_addresses.end());
  return fmt::format("Connections from {} {}failed", hosts_text(fault.nodes),
                     peers.empty() ? "" : "to " + list_text(peers, 4) + " ");
}

NodeSet blind_ends_of(const Fault& fault, bool has_answered) {
  NodeSet blind;
  for (const NodeSet* ends : {&fault.peers, &fault.nodes}) {
    for (const NodeAnswer* node : *ends) {
      if (node->has_answered() == has_answered && !node->has_told_all()) blind.insert(node);
    }
  }
  return blind;
}

std::string why_trail_ends(const Fault& fault, const WholeJob& job) {
  if (const NodeSet silent = blind_ends_of(fault, false); !silent.empty())
    return fmt::format("The trail ends at {}, which gave no answer.", hosts_text(silent));
  if (!fault.unknown_addresses.empty()) {
    const NodeSet silent =
        nodes_where(job, [](const NodeAnswer& it) { return it.addresses.empty() && !it.has_answered(); });
    return fmt::format(
        "No node that answered is known to have {}.{}",
        fault.unknown_addresses.size() == 1 ? "that address" : "those addresses",
        silent.empty() ? "" : fmt::format(" A suspect is {}, which gave no answer.", hosts_text(silent)));
  }
  if (const NodeSet blind = blind_ends_of(fault, true); !blind.empty())
    return fmt::format("The record of {} is not complete.", hosts_text(blind));
  return "Nothing that was recorded at their other ends is known to have come first.";
}

std::string rank_end_text(const Fault& fault) {
  std::string text = "An RDMA process " + process_end_text(fault.ends->how) + ".";
  if (fault.ends->how.exit_code == 0U) return text + " Its peers went on sending to that node.";
  if (fault.echoes.empty() && fault.cause() == "killed")
    return text +
           " No other is known to have ended before it, but the launcher of a job that is cancelled does "
           "that too.";
  if (fault.is_suspect) return text + " No other is known to have ended before it.";
  return text + " Nothing that was recorded explains that.";
}

std::string jobs_text(const Fault& fault) {
  std::set<std::string> jobs;
  for (const NodeFailure& each : fault.failures) jobs.insert(each.failure->job);
  if (jobs.size() < 2) return {};
  return fmt::format(" The same happened to {} workloads in all: {}.", jobs.size(),
                     list_text({jobs.begin(), jobs.end()}));
}

std::string echoes_text(const Fault& fault) {
  const NodeSet others = echoing_nodes(fault);
  if (others.empty()) return {};
  NodeSet direct;
  double last = fault.time;
  bool were_connected = false;
  for (const Echo& echo : fault.echoes) {
    if (!others.contains(echo.node)) continue;
    if (echo.is_direct) direct.insert(echo.node);
    last = std::max(last, echo.failure->time);
    were_connected |= echo.failure->is_of_a_completion;
  }
  NodeSet further;
  std::ranges::set_difference(others, direct, std::inserter(further, further.end()));
  const auto lost = [&](const NodeSet& nodes) {
    return fmt::format("{} {}", nodes_text(nodes, "other "),
                       !were_connected     ? "could not connect"
                       : nodes.size() == 1 ? "lost its connections"
                                           : "lost their connections");
  };
  std::vector<std::string> parts;
  if (!direct.empty())
    parts.push_back(lost(direct) + " to " + (fault.nodes.size() == 1 ? fault.node->node : "those nodes"));
  if (!further.empty()) parts.push_back(lost(further) + " to ranks that had failed or ended in turn");
  return fmt::format("Within {:.0f} s, {}.", std::max(std::ceil(last - fault.time), 1.0),
                     fmt::join(parts, ", and "));
}

// The line for the administrator is passed on alone, so it has to say where.
Fix with_nodes_in_request(Fix fix, const NodeSet& nodes) {
  if (!fix.for_user || fix.for_user->request.empty()) return fix;
  std::string& request = fix.for_user->request;
  request.front() = static_cast<char>(std::tolower(static_cast<unsigned char>(request.front())));
  request = fmt::format("On {}, {}", hosts_text(nodes), request);
  return fix;
}

void write_faults(Terminal& out, const WholeJob& job) {
  constexpr size_t kMostShown = 5;
  for (const Fault& fault : std::span(job.faults).first(std::min(job.faults.size(), kMostShown))) {
    out.paragraph(fault_text(fault, job), 0, {}, &fault == job.faults.data() ? Tone::Critical : Tone::Plain);
    if (const Fix fix = fault_fix(fault); !fix.text.empty()) out.fix(fix);
    out.paragraph(echoes_text(fault));
    out.line("");
  }
  if (job.faults.size() > kMostShown)
    out.paragraph(fmt::format("`--json` has {}.", count_text(job.faults.size() - kMostShown, "more fault")));
}

// --- What the answer covers.

// The most frequent first, as a thousand nodes may each have words of their own.
std::vector<std::pair<std::string, NodeSet>> group_by(const NodeSet& nodes, const auto& words_of) {
  constexpr size_t kMostGroups = 5;
  std::map<std::string, NodeSet> by_words;
  for (const NodeAnswer* node : nodes) by_words[std::invoke(words_of, *node)].insert(node);
  std::vector<std::pair<std::string, NodeSet>> groups(by_words.begin(), by_words.end());
  std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.second.size(); });
  if (groups.size() <= kMostGroups) return groups;
  auto& [words, rest] = groups[kMostGroups - 1];
  words = "`--json` has the reason of each";
  for (const auto& group : std::span(groups).subspan(kMostGroups))
    rest.insert(group.second.begin(), group.second.end());
  groups.resize(kMostGroups);
  return groups;
}

std::string answered_text(const WholeJob& job) {
  const NodeSet missing = nodes_where(job, std::not_fn(&NodeAnswer::has_answered));
  std::string text = fmt::format("{} of {} answered", job.nodes.size() - missing.size(),
                                 count_text(job.nodes.size(), "node"));
  for (const auto& [error, nodes] : group_by(missing, &NodeAnswer::error))
    text += fmt::format("; {} did not ({})", hosts_text(nodes), error);
  return text + ".";
}

void add_notes_on_gaps(std::vector<std::string>& notes, const WholeJob& job) {
  const NodeSet incomplete =
      nodes_where(job, [](const NodeAnswer& node) { return node.has_answered() && !node.is_complete; });
  for (const auto& [why, nodes] : group_by(incomplete, &NodeAnswer::why_incomplete))
    notes.push_back(fmt::format("The record of {} may lack failures: {}.", hosts_text(nodes), why));
  if (const NodeSet nodes = nodes_where(job, &NodeAnswer::has_stand_in); !nodes.empty())
    notes.push_back(fmt::format("For {}, this has what Prometheus had scraped.", hosts_text(nodes)));
  if (const NodeSet nodes = nodes_where(job, &NodeAnswer::omitted_failures); !nodes.empty())
    notes.push_back(
        fmt::format("Of the many failures on {}, only the first and the last were sent.", hosts_text(nodes)));
}

void add_notes_on_clocks(std::vector<std::string>& notes, const WholeJob& job) {
  constexpr double kNoticeableSeconds = 2;
  const NodeSet wrong = nodes_where(job, [](const NodeAnswer& node) {
    return std::abs(node.clock_offset) - node.clock_error > kNoticeableSeconds;
  });
  if (wrong.empty()) return;
  const double most = (*std::ranges::max_element(wrong, {}, [](const NodeAnswer* node) {
                        return std::abs(node->clock_offset);
                      }))->clock_offset;
  notes.push_back(fmt::format(
      "The clock of {} is {}{:.0f} s {} this machine's, by which the times here are given.",
      hosts_text(wrong), wrong.size() > 1 ? "up to " : "", std::abs(most), most > 0 ? "ahead of" : "behind"));
}

void add_verdict_without_faults(std::vector<std::string>& notes, const WholeJob& job) {
  if (job.is_all_clear()) {
    notes.push_back(fmt::format("No failure is recorded for {} on {}, whose agents watched throughout.",
                                job.subject, hosts_text(nodes_where(job, &NodeAnswer::has_answered))));
    notes.emplace_back(
        "That covers the calls that create or register something, connection set-up, and failed work "
        "requests on mlx5, mlx4 and Soft-RoCE.");
    return;
  }
  notes.push_back(
      fmt::format("Cannot tell. No failure of {} is known, but it cannot be ruled out.", job.subject));
  if (!job.possible_cancellations.empty()) {
    const Fault& first = job.possible_cancellations.front();
    notes.push_back(
        fmt::format("On {} at {}, an RDMA process {}. The launcher of a job that is cancelled does that too, "
                    "and no scheduler has said whether this one was.",
                    first.node->node, moment_text(first.time, job), process_end_text(first.ends->how)));
  }
  constexpr size_t kMostEvents = 5;
  for (const NodeAnswer& node : job.nodes) {
    for (const ToldDeviceEvent& event : node.device_events) {
      if (event.job_was_using_it && notes.size() <= kMostEvents)
        notes.push_back(fmt::format("On {} at {}: {}", node.node, moment_text(event.since, job), event.text));
    }
  }
}

// --- For `job`.

void write_ends_by_node(Terminal& out, const WholeJob& job) {
  struct Row {
    ProcessEnd how;
    double time = HUGE_VAL;
    uint64_t count = 0;
    NodeSet nodes;
  };
  std::map<std::string, Row> by_text;
  for (const NodeAnswer& node : job.nodes) {
    for (const LikeEnds& ends : node.ends) {
      Row& row = by_text[process_end_text(ends.how)];
      row.how = ends.how;
      row.time = std::min(row.time, ends.time);
      row.count += ends.count;
      row.nodes.insert(&node);
    }
  }
  std::vector<std::pair<std::string, Row>> rows(by_text.begin(), by_text.end());
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return row.second.time; });
  if (!rows.empty()) out.heading("How the job's RDMA processes ended");
  for (const auto& [words, row] : rows) {
    out.paragraph(fmt::format("From {} on {}, {} {}.", moment_text(row.time, job), hosts_text(row.nodes),
                              count_text(row.count, "process"), process_end_text(row.how, row.count)),
                  2);
  }
}

}  // namespace

NodeSet echoing_nodes(const Fault& fault) {
  NodeSet nodes;
  for (const Echo& echo : fault.echoes) {
    if (!fault.nodes.contains(echo.node)) nodes.insert(echo.node);
  }
  return nodes;
}

std::string fault_text(const Fault& fault, const WholeJob& job) {
  const bool is_first = &fault == job.faults.data();
  const std::string time = moment_text(fault.time, job);
  if (fault.kind == FaultKind::Fabric) {
    return fmt::format(
        "{} at {}, and neither end had just had a fault, a lost link or the end of a rank. The fabric "
        "between them is the suspect. On {}: {}",
        lost_peers_text(fault), time, fault.node->node, fault.failure->text);
  }
  if (fault.kind == FaultKind::Unknown) {
    return fmt::format("{}{} at {}. {} On {}: {}", is_first ? "Cannot tell where it began. " : "",
                       lost_peers_text(fault), time, why_trail_ends(fault, job), fault.node->node,
                       fault.failure->text);
  }
  const std::string_view opening = !is_first         ? "Apart from that,"
                                   : fault.is_sure() ? "It began"
                                                     : "It may have begun";
  const std::string place =
      fault.nodes.size() == 1
          ? fmt::format("on {} at {}", fault.node->node, time)
          : fmt::format("on {}, as on {} at {}", nodes_text(fault.nodes), fault.node->node, time);
  const std::string what = fault.event != nullptr  ? fault.event->text
                           : fault.ends != nullptr ? rank_end_text(fault)
                                                   : fault.failure->text;
  return fmt::format("{} {}: {}{}", opening, place, what, jobs_text(fault));
}

Fix fault_fix(const Fault& fault) {
  if (fault.event != nullptr) return with_nodes_in_request(fault.event->fix, fault.nodes);
  if (fault.kind == FaultKind::Fabric) {
    return privileged(
        {"Have the switches between these nodes checked, for their MTU and their counters of errors and "
         "drops. See also that both ends use a GID index of the same network."},
        {.own = "See that both ends use a GID index of the same network.",
         .request = "Check the MTU, errors and drops of the switches between these nodes."});
  }
  if (fault.kind == FaultKind::Unknown) {
    const NodeSet silent = blind_ends_of(fault, false);
    if (silent.empty()) return {"Look in the job's own output for the rank that failed first."};
    return {fmt::format("Have {} checked. If the node is up, ask again once its agent runs.",
                        hosts_text(silent))};
  }
  if (fault.ends == nullptr) return with_nodes_in_request(fault.failure->fix, fault.nodes);
  const ProcessEnd& how = fault.ends->how;
  if (how.was_oom_killed)
    return {"Give the job more memory, as with Slurm's --mem or the pod's limit, or use less."};
  if (how.was_told_to_stop)
    return {"None is needed if the job was cancelled. Otherwise see whether it met its time limit."};
  if (how.signal && !how.has_crashed())
    return {"Find who or what killed it, in the job's output and that node's logs."};
  return {"Look in that rank's output, and for a core file, for why it ended."};
}

std::vector<std::string> whole_job_notes(const WholeJob& job) {
  std::vector<std::string> notes;
  if (job.faults.empty()) add_verdict_without_faults(notes, job);
  notes.push_back(answered_text(job));
  add_notes_on_gaps(notes, job);
  add_notes_on_clocks(notes, job);
  notes.insert(notes.end(), job.doubts.begin(), job.doubts.end());
  notes.insert(notes.end(), job.remarks.begin(), job.remarks.end());
  return notes;
}

std::vector<NodePeak> highest_peaks(const WholeJob& job) {
  const auto height_of = [](const JobPeak& peak) {
    return std::pair(LimitUse{.quota = quota_of(peak.most, peak.limit)}.ratio(), peak.most);
  };
  std::vector<NodePeak> highest;
  std::map<std::pair<std::string_view, std::string_view>, size_t> places;
  for (const NodeAnswer& node : job.nodes) {
    for (const JobPeak& peak : node.peaks) {
      const auto [place, is_new] = places.try_emplace({peak.device, peak.figure}, highest.size());
      if (is_new) highest.push_back({&node, peak});
      if (height_of(peak) > height_of(highest[place->second].peak)) highest[place->second] = {&node, peak};
    }
  }
  return highest;
}

std::string whole_job_text(const WholeJob& job, const std::optional<std::string>& id, Style style) {
  Terminal out(style);
  write_faults(out, job);
  for (const std::string& note : whole_job_notes(job)) out.paragraph(note);
  if (id) {
    write_ends_by_node(out, job);
    std::vector<std::pair<JobPeak, std::string>> peaks;
    for (const auto& [node, peak] : highest_peaks(job)) peaks.emplace_back(peak, node->node);
    write_peaks(out, fmt::format("The most that job {} held on any node in any sample", *id),
                std::move(peaks));
  }
  return std::move(out).text();
}

}  // namespace verbscope
