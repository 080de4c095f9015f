#include "agent/render/json_parts.h"
#include "agent/render/whole_job.h"

namespace verbscope {
namespace {

using namespace json_parts;

Json names_json(const NodeSet& nodes) {
  return list_of(nodes, [](const NodeAnswer* node) { return node->node; });
}

Json node_json(const NodeAnswer& node) {
  Json json{{"node", node.node}, {"answered", node.has_answered()}};
  if (!node.has_answered()) {
    json.update({{"reply", name_of(node.reply)}, {"error", node.error}});
    if (node.has_stand_in) json["stand_in"] = "prometheus";
    return json;
  }
  json.update({{"recording", node.is_recording}, {"complete", node.is_complete}});
  put_text(json, "why_incomplete", node.why_incomplete);
  json["clock_offset"] = std::round(node.clock_offset * 1000) / 1000;
  if (node.omitted_failures > 0) json["omitted_failures"] = node.omitted_failures;
  return json;
}

Json fault_json(const Fault& fault, const WholeJob& job) {
  Json json{{"kind", name_of(fault.kind)}, {"nodes", names_json(fault.nodes)}, {"time", fault.time}};
  put_text(json, "cause", fault.cause());
  if (fault.ends != nullptr) {
    put(json, "exit_code", fault.ends->how.exit_code);
    put(json, "signal", fault.ends->how.signal);
  }
  if (!fault.peers.empty()) json["peers"] = names_json(fault.peers);
  json["is_suspect"] = !fault.is_sure() || fault.kind >= FaultKind::Fabric;
  json["text"] = fault_text(fault, job);
  put_fix(json, fault_fix(fault));
  json["echoes"] = names_json(echoing_nodes(fault));
  return json;
}

// One of the nodes' lists after the other, each entry with the name of its node.
template <class Entry, class Convert>
void write_of_all_nodes(const WriteText& write, std::string_view key, const WholeJob& job,
                        std::vector<Entry> NodeAnswer::*list, Convert convert) {
  std::vector<std::pair<const NodeAnswer*, const Entry*>> entries;
  for (const NodeAnswer& node : job.nodes) {
    for (const Entry& entry : node.*list) entries.emplace_back(&node, &entry);
  }
  write_list(write, key, entries, [&](const auto& each) {
    Json json = convert(*each.second);
    if (json.is_string()) return Json(each.first->node + ": " + json.template get<std::string>());
    json["node"] = each.first->node;
    return json;
  });
}

}  // namespace

void write_whole_job_json(const WholeJob& job, const std::optional<std::string>& id, const WriteText& write) {
  Json head = Json::object();
  if (id)
    head.update({{"job", *id}, {"near_limit", std::ranges::any_of(job.nodes, &NodeAnswer::came_near_limit)}});
  head["recording"] = std::ranges::all_of(job.nodes, &NodeAnswer::is_recording);
  double since = HUGE_VAL;
  double until = 0;
  for (const NodeAnswer& node : job.nodes) {
    if (!node.has_answered()) continue;
    since = std::min(since, node.since);
    until = std::max(until, node.until);
  }
  if (until > 0 && since > 0) head["since"] = since;
  head["until"] = until > 0 ? until : job.asked_at;
  if (!job.faults.empty()) head["first_fault"] = fault_json(job.faults.front(), job);
  head["notes"] = whole_job_notes(job);
  const std::string text = text_of(head);
  write(std::string_view(text).substr(0, text.rfind('\n')));  // The object stays open.

  write_list(write, "other_faults", std::span(job.faults).subspan(std::min<size_t>(job.faults.size(), 1)),
             [&](const Fault& fault) { return fault_json(fault, job); });
  std::vector<NodeFailure> failures;
  for (const Fault& fault : job.faults) {
    const auto by_time = [&](size_t from) {
      std::ranges::stable_sort(std::span(failures).subspan(from), {},
                               [](const NodeFailure& it) { return it.failure->time; });
    };
    failures.insert(failures.end(), fault.failures.begin(), fault.failures.end());
    by_time(failures.size() - fault.failures.size());
    failures.insert(failures.end(), fault.echoes.begin(), fault.echoes.end());
    by_time(failures.size() - fault.echoes.size());
  }
  write_list(write, "failures", failures, [](const NodeFailure& each) {
    Json json = Json::parse(each.failure->json);
    json.update(
        {{"node", each.node->node}, {"time", each.failure->time}, {"last_time", each.failure->last_time}});
    return json;
  });
  write_of_all_nodes(write, "device_events", job, &NodeAnswer::device_events,
                     [](const ToldDeviceEvent& event) {
                       Json json = Json::parse(event.json);
                       json["since"] = event.since;
                       if (event.until) json["until"] = *event.until;
                       return json;
                     });
  write_of_all_nodes(write, "ends", job, &NodeAnswer::ends, ends_json);
  write_of_all_nodes(write, "gaps", job, &NodeAnswer::gaps, gap_json);
  write_of_all_nodes(write, "probes", job, &NodeAnswer::probes,
                     [](const std::string& probe) { return Json(probe); });
  if (id) {
    write_list(write, "peaks", highest_peaks(job), [](const NodePeak& highest) {
      Json json = peak_json(highest.peak);
      json["node"] = highest.node->node;
      return json;
    });
  }
  write_list(write, "nodes", job.nodes, node_json);
  write("\n}\n");
}

}  // namespace verbscope
