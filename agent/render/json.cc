#include "agent/render/json.h"

#include <fmt/core.h>

#include "agent/render/json_parts.h"
#include "analysis/causes/causes.h"
#include "analysis/findings/device_event_text.h"
#include "analysis/findings/findings.h"
#include "analysis/fit/demand.h"
#include "analysis/fit/fit.h"
#include "analysis/usage/process_limits.h"
#include "base/text.h"
#include "model/port_addresses.h"

namespace verbscope {
namespace {

using namespace json_parts;

// Of a device, an owner or a process.
template <class Figures>
void put_bytes(Json& object, const Figures& figures) {
  Json& buffers = object["buffer_bytes"] = Json::object();
  put(buffers, "qp", figures.qp_bytes);
  put(buffers, "cq", figures.cq_bytes);
  put(object, "registered_bytes", figures.registered_bytes);
}

// By the name of each figure that is there.
template <class Figures>
void put_methods(Json& object, const Figures& figures, const Counts& used, const Methods& methods) {
  Json& json = object["methods"] = Json::object();
  const auto put_method = [&json](std::string_view key, Count figure, Method method) {
    if (figure) put_text(json, key, name_of(method));
  };
  for (const Resource resource : kResources)
    put_method(name_of(resource), used[resource], methods.used[resource]);
  put_method("qp_bytes", figures.qp_bytes, methods.qp_bytes);
  put_method("cq_bytes", figures.cq_bytes, methods.cq_bytes);
  put_method("registered_bytes", figures.registered_bytes, methods.registered_bytes);
}

Json place_json(const LimitUse& use) {
  Json json{{"wall", name_of(use.kind)}};
  put_text(json, "device", use.device);
  if (use.resource) json["resource"] = name_of(*use.resource);
  put_text(json, "cgroup", use.cgroup);
  return json;
}

Json limit_json(const LimitUse& use) {
  Json json = place_json(use);
  if (use.quota) json.update({{"used", use.quota->used}, {"limit", use.quota->limit}});
  return json;
}

Json labels_json(const Owner& owner) {
  Json json;
  const auto values = owner.label_values();
  for (size_t index = 0; index < values.size(); ++index)
    put_text(json, kOwnerLabels.at(index), values.at(index));
  return json;
}

Json usage_json(const Usage& usage) {
  Json json{{"used", Json::object()}};
  for (const Resource resource : kResources) put(json["used"], name_of(resource), usage.used[resource]);
  put_bytes(json, usage);
  json["idle_contexts"] = usage.idle_contexts;
  put_methods(json, usage, usage.used, usage.methods);
  return json;
}

Json figure_json(const Figure& figure) {
  Json json;
  put(json, "used", figure.used);
  put(json, "peak", figure.peak);
  put(json, "limit", figure.limit);
  if (figure.limit) json["basis"] = name_of(figure.basis);
  put(json, "headroom", figure.headroom);
  put(json, "refusals", figure.refusals);
  return json;
}

Json port_json(const Port& port) {
  Json json{{"port", port.number}};
  put_text(json, "link_layer", port.link_layer);
  if (port.state) json["active"] = port.is_active();
  put(json, "rate_bytes_per_second", port.bytes_per_second);
  if (const auto addresses = addresses_of(port); !addresses.empty()) json["addresses"] = addresses;
  return json;
}

Json device_json(const DeviceReport& device) {
  Json json{{"name", device.name}, {"driver", device.identity.driver}};
  put_text(json, "model", device.identity.model);
  put_text(json, "firmware", device.identity.firmware);
  put_text(json, "pci_address", device.identity.pci_address);
  put_text(json, "function", device.identity.function);
  json["resources"] = Json::object();
  for (const Resource resource : kResources) {
    if (Json figure = figure_json(device.resources[resource]); !figure.is_null())
      json["resources"][std::string(name_of(resource))] = std::move(figure);
  }
  put_bytes(json, device);
  put(json, "registered_limit_bytes", device.registered_limit_bytes);
  put(json, "firmware_memory_bytes", device.firmware_memory_bytes);
  Counts used;
  for (const Resource resource : kResources) used[resource] = device.resources[resource].used;
  put_methods(json, device, used, device.methods);
  json["ports"] = list_of(device.ports, port_json);
  return json;
}

Json owner_json(const OwnerReport& owner) {
  Json json{
      {"labels", labels_json(owner.owner)}, {"processes", owner.processes}, {"devices", Json::object()}};
  for (const auto& [device, usage] : owner.usage) json["devices"][device] = usage_json(usage);
  if (!owner.users.empty()) json["users"] = owner.users;
  put(json, "pinned_bytes", owner.pinned_bytes);
  json["walls"] = list_of(owner.limits, limit_json);
  return json;
}

Json headroom_json(const Headroom& headroom) {
  Json json{{"device", headroom.device},
            {"resource", name_of(headroom.resource)},
            {"count", headroom.count},
            {"wall", name_of(headroom.limit.kind)}};
  if (!headroom.unchecked.empty())
    json["unchecked"] = list_of(headroom.unchecked, [](LimitKind kind) { return name_of(kind); });
  return json;
}

Json process_json(const ProcessReport& process, const Report& report) {
  Json json{{"pid", process.facts.pid},
            {"comm", process.facts.comm},
            {"owner", labels_json(process.owner)},
            {"devices", Json::object()}};
  for (const auto& [device, share] : process.shares) json["devices"][device] = usage_json(share.usage);
  put_text(json, "user", process.user);
  put(json, "pinned_bytes", process.facts.pinned_bytes);
  json["walls"] = list_of(own_limits_of(process, report), limit_json);
  json["headroom"] = list_of(headroom_of(process, report), headroom_json);
  return json;
}

Json finding_json(const Finding& finding) {
  Json json{{"id", name_of(finding.id)}, {"severity", name_of(finding.severity)}};
  put_text(json, "device", finding.device);
  if (finding.limit) json["wall"] = name_of(*finding.limit);
  json["text"] = finding.text;
  put_fix(json, finding.fix);
  return json;
}

Json peer_json(const Connection& connection) {
  Json json = Json::object();
  put_text(json, "peer", connection.peer);
  put(json, "qpn", connection.qpn);
  put(json, "peer_qpn", connection.peer_qpn);
  return json;
}

void put_connections(Json& json, const std::vector<Connection>& connections) {
  if (connections.empty()) return;
  const Connection& first = connections.front();
  put(json, "port", first.port);
  put(json, "gid_index", first.gid_index);
  put(json, "path_mtu", first.path_mtu);
  json.update(peer_json(first));
  for (const Connection& connection : connections) {
    if (!connection.peer.empty()) json["peers"].push_back(peer_json(connection));
  }
}

Json failure_json(const Event& failure) {
  Json json{{"time", failure.time},
            {"last_time", failure.last_time},
            {"count", failure.count},
            {"source", name_of(failure.source)}};
  put_text(json, "node", failure.node);
  put(json, "pid", failure.pid);
  put_text(json, "comm", failure.comm);
  put(json, "uid", failure.uid);
  json["owner"] = labels_json(failure.owner);
  put_text(json, "device", failure.device);
  put_text(json, "call", failure.call);
  put_text(json, "resource", failure.resource);
  put_text(json, "errno", failure.error);
  put_text(json, "status", failure.status);
  put(json, "vendor_error", failure.vendor_error);
  put_connections(json, failure.connections);
  if (failure.end) {
    put(json, "exit_code", failure.end->exit_code);
    put(json, "signal", failure.end->signal);
  }
  put_text(json, "cause", failure.cause);
  if (failure.limit_kind()) json["wall"] = failure.cause;
  if (failure.evidence) json["evidence"] = name_of(*failure.evidence);
  put(json, "requested_bytes", failure.requested_bytes);
  put(json, "used", failure.used);
  put(json, "limit", failure.limit);
  put_text(json, "cgroup", failure.cgroup);
  for (const OwnerUse& holder : failure.holders) {
    json["holders"].push_back({{"owner", labels_json(holder.owner)}, {"used", holder.used}});
    put(json["holders"].back(), "pid", holder.pid);
  }
  for (const LimitKind kind : failure.ruled_out) json["ruled_out"].push_back(name_of(kind));
  json["text"] = failure_heading(failure) + ". " + why_it_failed(failure);
  put_fix(json, failure_fix(failure));
  // Last, so that a fact cannot take the place of another key.
  for (const Fact& fact : failure.facts)
    json.emplace(fact.name, fact.number ? Json(*fact.number) : Json(fact.text));
  return json;
}

Json device_event_json(const DeviceEvent& event) {
  Json json{{"change", name_of(event.change)}, {"device", event.device}};
  put(json, "port", parse_number(event.port));
  json["since"] = event.since;
  if (event.until) json["until"] = *event.until;
  if (event.end_is_unknown) json["end_is_unknown"] = true;
  json.update({{"count", event.count}, {"severity", name_of(severity_of(event))}});
  put_text(json, "log_line", event.log_line);
  if (!event.added_addresses.empty()) json["added_addresses"] = event.added_addresses;
  if (!event.removed_addresses.empty()) json["removed_addresses"] = event.removed_addresses;
  if (!event.counters.empty()) json["counters"] = event.counters;
  json["owners"] = list_of(event.users, [](const DeviceUser& user) { return labels_json(user.owner); });
  if (event.has_more_users) json["has_more_owners"] = true;
  json["text"] = what_happened(event) + users_text(event);
  put_fix(json, device_event_fix(event));
  return json;
}

template <class Entry>
std::vector<Entry> newest_first(const std::vector<Entry>& entries) {
  return {entries.rbegin(), entries.rend()};
}

// It is a sentence, so that a script which searches the text for a failure's keys finds no probe.
Json probe_json(const Event& probe) {
  return fmt::format("{}, {}", what_failed(probe), count_text(probe.count, "time"));
}

Json answer_json(const WhyAnswer& answer) {
  Json json{{"recording", answer.is_recording}};
  if (answer.coverage.since > 0) json["since"] = answer.coverage.since;
  json.update({{"until", answer.coverage.until},
               {"gaps", list_of(answer.coverage.gaps, gap_json)},
               {"notes", answer.notes},
               {"failures", list_of(newest_first(answer.failures), failure_json)},
               {"probes", list_of(newest_first(answer.probes), probe_json)}});
  if (!answer.device_events.empty())
    json["device_events"] = list_of(newest_first(answer.device_events), device_event_json);
  if (!answer.ends.empty()) json["ends"] = list_of(answer.ends, ends_json);
  return json;
}

Json problem_json(const Problem& problem) {
  return {{"collector", name_of(problem.collector)},
          {"subject", problem.subject},
          {"cause", name_of(problem.kind)},
          {"message", problem.message}};
}

Json fit_limit_json(const FitLimit& limit) {
  Json json = place_json(limit.use);
  put(json, "need", limit.need);
  if (limit.need_is_upper_bound) json["need_is_upper_bound"] = true;
  put(json, "room", limit.room);
  if (limit.room_is_upper_bound) json["room_is_upper_bound"] = true;
  if (limit.has_refused) json["has_refused"] = true;
  put(json, "max_processes", limit.max_processes);
  json["per_process"] = limit.is_per_process;
  return json;
}

Json totals_json(const FitTotals& totals) {
  Json json = Json::object();
  put(json, "qps", totals.qps);
  put(json, "mrs", totals.mrs);
  put(json, "uars", totals.uars);
  put(json, "queue_bytes", totals.queue_bytes);
  put(json, "firmware_memory_bytes", totals.firmware_memory_bytes);
  return json;
}

Json summary_json(const JobSummary& summary) {
  Json json{{"hostname", summary.host}};
  put_text(json, "job", summary.job);
  json.update({{"near_limit", summary.came_near_limit}, {"peaks", list_of(summary.peaks, peak_json)}});
  if (!summary.peers.empty()) json["peers"] = summary.peers;
  json.update(answer_json(summary.why));
  return json;
}

}  // namespace

void json_parts::put_fix(Json& json, const Fix& fix) {
  json["fix"] = fix.sentence();
  if (!fix.for_user) return;
  put_text(json, "user_fix", fix.for_user->own);
  json["admin_request"] = fix.for_user->request;
}

Json json_parts::gap_json(const Gap& gap) {
  Json json;
  if (gap.from > 0) json["from"] = gap.from;
  json["until"] = gap.until;
  if (gap.reason) json["reason"] = name_of(*gap.reason);
  return json;
}

Json json_parts::peak_json(const JobPeak& peak) {
  Json json{{"figure", peak.figure}};
  put_text(json, "device", peak.device);
  json["peak"] = peak.most;
  put(json, "limit", peak.limit);
  return json;
}

Json json_parts::ends_json(const LikeEnds& ends) {
  Json json{{"time", ends.time}, {"last_time", ends.last_time}, {"count", ends.count}};
  put(json, "exit_code", ends.how.exit_code);
  put(json, "signal", ends.how.signal);
  if (ends.how.was_told_to_stop) json["told_to_stop"] = true;
  if (ends.how.was_oom_killed) json["out_of_memory"] = true;
  return json;
}

void write_report_json(const Selection& selection, const WriteText& write) {
  const Report& report = selection.report;
  write(fmt::format("{{\n  \"taken_at\": {},\n  \"hostname\": {}", text_of(report.taken_at),
                    text_of(report.host.name)));
  if (report.holders_read_at) write(",\n  \"holders_read_at\": " + text_of(*report.holders_read_at));
  write_list(write, "devices", selection.devices,
             [](const DeviceReport* device) { return device_json(*device); });
  write_list(write, "owners", selection.owners, owner_json);
  write_list(write, "processes", selection.processes,
             [&](const ProcessReport* process) { return process_json(*process, report); });
  write_list(write, "failures", newest_first(selection.failures), failure_json);
  if (!selection.device_events.empty())
    write_list(write, "device_events", newest_first(selection.device_events), device_event_json);
  write_list(write, "findings", findings_of(selection), finding_json);
  write_list(write, "problems", selection.problems, problem_json);
  write("\n}\n");
}

std::string report_json(const Report& report) {
  std::string text;
  write_report_json(selection_of(report), [&text](std::string_view piece) { text += piece; });
  return text;
}

std::string why_json(const WhyAnswer& answer) { return text_of(answer_json(answer)) + '\n'; }

std::string job_json(const JobSummary& summary) { return text_of(summary_json(summary)) + '\n'; }

std::string route_json(const RouteAnswer& answer) {
  Json json = summary_json(answer.summary);
  json["failures"] = list_of(answer.failures, [](const RouteAnswer::Failures& like) {
    Json entry = failure_json(like.example);
    entry["processes"] = like.processes;
    return entry;
  });
  if (answer.omitted_failures > 0) json["omitted_failures"] = answer.omitted_failures;
  json.update({{"complete", answer.summary.why.is_complete},
               {"addresses", answer.addresses},
               {"asked_at", answer.asked_at},
               {"answered_at", answer.answered_at}});
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string fit_json(const Fit& fit, const FitBasis& basis, const Report& now) {
  Json json{
      {"fits", nullptr}, {"processes", fit.request.processes}, {"max_processes", nullptr}, {"wall", nullptr}};
  if (fit.fits) json["fits"] = *fit.fits;
  if (const FitLimit* tightest = fit.tightest()) {
    put(json, "max_processes", tightest->max_processes);
    json["wall"] = name_of(tightest->use.kind);
  }
  json["room_is_upper_bound"] = fit.room_is_upper_bound();
  json["hostname"] = now.host.name;
  if (basis.smaller) json["extrapolated_from"] = {basis.smaller->ranks.size(), basis.job.ranks.size()};
  if (fit.is_from_peaks) json["from_peaks"] = true;
  json["need"] = totals_json(fit.totals);
  json["walls"] = list_of(fit.limits, fit_limit_json);
  json["caveats"] = advice_for(fit, basis, now).caveats;
  return text_of(json) + '\n';
}

}  // namespace verbscope
