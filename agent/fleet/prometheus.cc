#include "agent/fleet/prometheus.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "agent/fleet/answer_reader.h"
#include "analysis/causes/causes.h"
#include "analysis/usage/owner.h"
#include "base/text.h"

namespace verbscope {
namespace {

using nlohmann::json;

// --- PromQL.

// A string that matches just these texts. JSON's escapes are PromQL's too.
std::string any_of_pattern(const auto& texts, std::string_view after = "") {
  std::string pattern;
  for (const std::string_view text : texts) {
    if (!pattern.empty()) pattern += '|';
    for (const char letter : text) {
      if (contains(R"(\.+*?()|[]{}^$)", {&letter, 1})) pattern += '\\';
      pattern += letter;
    }
  }
  return json(fmt::format("({}){}", pattern, after)).dump(-1, ' ', false, json::error_handler_t::replace);
}

// Each has the matchers of one way to name the workloads. They may pick too much, which is sorted out later.
std::vector<std::string> matchers_for(const PrometheusQuestion& question) {
  if (!question.filter.pod_namespace.empty())
    return {"pod_namespace=~" + any_of_pattern(std::array{question.filter.pod_namespace})};
  std::vector<std::string_view> names;
  if (!question.filter.job.empty()) {
    for (std::string_view job : split(question.filter.job, ',')) names.push_back(take_until(job, '.'));
    return {"slurm_job_id=~" + any_of_pattern(names),
            "batch_job_id=~" + any_of_pattern(names, "([.\\[].*)?")};
  }
  for (const std::string_view pod : split(question.filter.pod, ','))
    names.push_back(pod.substr(pod.find('/') + 1));
  return {"pod_name=~" + any_of_pattern(names), "pod_uid=~" + any_of_pattern(names)};
}

std::string range_of(const PrometheusQuestion& question) {
  const auto& since = question.filter.since;
  const double seconds = since ? unix_time() - *since : Seconds(question.settings.failures_keep).count();
  return fmt::format("[{:.0f}s]", std::ceil(std::max(seconds, 1.0)));
}

// --- The API.

// With a form it is a POST, since a list of names can be too long for a URL.
Result<json> ask_prometheus(const PrometheusQuestion& question, std::string_view path, std::string form) {
  const HttpRequest request{.url = fmt::format("{}/api/v1/{}", question.settings.prometheus_url, path),
                            .body = std::move(form),
                            .content_type = "application/x-www-form-urlencoded"};
  const Duration patience = question.settings.http_timeout.value_or(std::chrono::seconds(20));
  const auto reply = send_one(request, {.config = question.http,
                                        .most_reply_bytes = 32 << 20,
                                        .deadline = SteadyClock::now() + patience,
                                        .may_use_proxy = true});
  const auto refusal = [](std::string_view why) {
    return fail(ErrorKind::Unavailable,
                fmt::format("Prometheus did not answer ({}); check --prometheus.url and --http.config.file",
                            bounded_text(why, 200)));
  };
  if (!reply) return refusal(reply.error().message);
  json document = json::parse(reply->body, nullptr, false);
  if (document.is_object() && document["status"] == "success") return document;
  const bool has_reason = document.is_object() && document["error"].is_string();
  return refusal(has_reason             ? document["error"].get<std::string>()
                 : reply->status == 200 ? "what answered is not its API"
                                        : fmt::format("HTTP status {}", reply->status));
}

// Calls `take` with each series. Returns whether the answer is partial.
Result<bool> for_each_series(const PrometheusQuestion& question, const std::string& query, const auto& take) {
  const auto document = ask_prometheus(question, "query", "query=" + url_encoded(query));
  if (!document) return fail(document.error());
  try {
    for (const json& series : document->at("data").at("result")) take(series.at("metric"), series);
    return document->value("isPartial", false) ||
           (document->contains("warnings") && !document->at("warnings").empty());
  } catch (const json::exception&) {
    return fail(ErrorKind::Unavailable, "Prometheus's answer has an unknown form; check --prometheus.url");
  }
}

std::string label_in(const json& labels, const char* name) {
  return bounded_text(labels.value(name, ""), 253);
}

Owner owner_in(const json& labels) {
  return {.pod_namespace = label_in(labels, "pod_namespace"),
          .pod_name = label_in(labels, "pod_name"),
          .pod_uid = label_in(labels, "pod_uid"),
          .slurm_job_id = label_in(labels, "slurm_job_id"),
          .batch_job_id = label_in(labels, "batch_job_id")};
}

// --- Targets.

// The chart calls an instance by its node, where the agent listens only on its pod's address. Prometheus
// knows that address. Its likes have no such list, and then the name has to do.
void add_scraped_addresses(const PrometheusQuestion& question, std::vector<Target>& targets) try {
  if (std::ranges::all_of(targets, [](const Target& target) { return target.port.has_value(); })) return;
  const auto document = ask_prometheus(question, "targets?state=active", "");
  if (!document) return;
  std::map<std::string, Target> scraped;
  for (const json& each : document->at("data").at("activeTargets")) {
    const std::string url = each.at("scrapeUrl").get<std::string>();
    std::string_view rest = url;
    for (int slash = 0; slash < 2; ++slash) take_until(rest, '/');
    const auto target = parse_target(std::string(take_until(rest, '/')));
    if (target && contains(label_in(each.at("labels"), "job"), "verbscope"))
      scraped[label_in(each.at("labels"), "instance")] = *target;
  }
  for (Target& target : targets) {
    if (const auto found = scraped.find(target.host); !target.port && found != scraped.end())
      std::tie(target.host, target.port) = std::tie(found->second.host, found->second.port);
  }
} catch (const json::exception&) {
  return;  // As where there is no such list.
}

// --- Stand-ins.

// Slurm's node001 may be scraped as node001.cluster:14791.
bool is_instance_of(const Target& target, const std::string& instance) {
  const auto scraped = parse_target(instance);
  if (!scraped || (target.port && scraped->port && target.port != scraped->port)) return false;
  const auto names_it = [&](const std::string& name) {
    return !name.empty() && (scraped->host == name || scraped->host.starts_with(name + "."));
  };
  return names_it(target.node) || names_it(target.host) || names_it(target.address);
}

// The series has no call, size or peer. Its first sample is up to one scrape later than the failure.
ToldFailure scraped_failure(const json& labels, const json& samples) {
  Event event{.owner = owner_in(labels),
              .device = label_in(labels, "device"),
              .resource = label_in(labels, "resource"),
              .error = label_in(labels, "errno"),
              .status = label_in(labels, "status"),
              .cause = labels.contains("cause") ? label_in(labels, "cause") : label_in(labels, "wall")};
  if (!event.owner.pod_uid.empty()) event.launcher = Launcher::Kubernetes;
  if (!event.owner.slurm_job_id.empty()) event.launcher = Launcher::Slurm;
  const double time = std::clamp(samples.at(0).at(0).get<double>(), 0.0, unix_time());
  ToldFailure failure{.time = time,
                      .last_time = time,
                      .is_of_a_completion = event.status.starts_with("IBV_WC_"),
                      .is_of_a_connection = !event.status.empty(),
                      .job = event.owner.job_id().empty() ? event.owner.pod_name : event.owner.job_id(),
                      .error = event.error + event.status,
                      .cause = event.cause};
  failure.text = fmt::format(
      "By that time, Prometheus had scraped a failure of {}{}{}. Its cause is: {}. Only the node's agent has "
      "the call and the figures.",
      event.owner.describe(), failure.error.empty() ? "" : " with " + failure.error,
      event.device.empty() ? "" : " on " + event.device, short_cause_text(event));
  // The other fixes rest on figures that the series lacks.
  const bool has_plain_fix = event.limit_kind() == LimitKind::Memlock || event.cause == "link_down";
  failure.fix = has_plain_fix ? failure_fix(event) : Fix{"Ask again once that node's agent runs."};

  json entry{{"source", "prometheus"}, {"text", failure.text}, {"fix", failure.fix.sentence()}};
  entry["owner"]["scope"] = "process";
  for (const char* name : {"pod_namespace", "pod_name", "pod_uid", "slurm_job_id", "batch_job_id"}) {
    if (labels.contains(name)) entry["owner"][name] = label_in(labels, name);
  }
  for (const char* name : {"device", "resource", "errno", "status", "cause", "wall"}) {
    if (labels.contains(name)) entry[name] = label_in(labels, name);
  }
  failure.json = entry.dump();
  return failure;
}

}  // namespace

Result<ScrapedNodes> find_scraped_nodes(const PrometheusQuestion& question) {
  // A job that failed at once was never seen to hold anything.
  std::vector<std::string> parts;
  for (const std::string& matcher : matchers_for(question)) {
    for (const char* metric : {"verbscope_owner_processes", "verbscope_owner_recent_failures"})
      parts.push_back(fmt::format("max_over_time({}{{{}}}{})", metric, matcher, range_of(question)));
  }
  std::map<std::string, std::set<std::string>> pods_by_instance;
  const auto take = [&](const json& labels, const json& /*series*/) {
    const Owner owner = owner_in(labels);
    if (!question.filter.matches(owner)) return;
    std::set<std::string>& pods = pods_by_instance[label_in(labels, "instance")];
    // By its UID a pod has a life that ends, where a name may have passed to another since.
    if (question.filter.job.empty()) pods.insert(owner.pod_uid);
  };
  const auto is_partial = for_each_series(
      question,
      fmt::format("count by (instance, pod_namespace, pod_name, pod_uid, slurm_job_id, batch_job_id) ({})",
                  fmt::join(parts, " or ")),
      take);
  if (!is_partial) return fail(is_partial.error());
  if (pods_by_instance.empty()) {
    return fail(
        ErrorKind::Absent,
        "Prometheus has no series of that workload, which may have been too short for a scrape; name its "
        "nodes with --nodes");
  }

  ScrapedNodes found{.is_partial = *is_partial};
  std::map<std::string, size_t> instances_of_host;
  for (const auto& [instance, pods] : pods_by_instance) {
    auto target = parse_target(instance);
    if (!target) {
      return fail(ErrorKind::Unavailable,
                  fmt::format("Prometheus's instance \"{}\" is no host's name; name the nodes with --nodes",
                              instance));
    }
    target->pods.assign(pods.begin(), pods.end());
    ++instances_of_host[target->host];
    found.targets.push_back(std::move(*target));
  }
  for (Target& target : found.targets) {
    if (!is_ip_address(target.host) && instances_of_host[target.host] == 1) target.node = target.host;
  }
  add_scraped_addresses(question, found.targets);
  return found;
}

Result<void> stand_in_for_silent_nodes(const PrometheusQuestion& question, const std::vector<Target>& targets,
                                       std::vector<NodeAnswer>& answers) {
  constexpr size_t kMostStandIns = 256;
  constexpr double kUsualScrapeSeconds = 60;
  std::vector<size_t> silent;
  std::set<std::string> names;
  for (size_t index = 0; index < answers.size() && silent.size() < kMostStandIns; ++index) {
    if (answers[index].has_answered()) continue;
    silent.push_back(index);
    names.insert({targets[index].node, targets[index].host, targets[index].address});
  }
  names.erase("");
  if (silent.empty()) return {};
  const auto answer_of = [&](const json& labels) -> NodeAnswer* {
    const std::string instance = label_in(labels, "instance");
    const auto found =
        std::ranges::find_if(silent, [&](size_t index) { return is_instance_of(targets[index], instance); });
    if (found == silent.end()) return nullptr;
    answers[*found].has_stand_in = true;
    answers[*found].clock_error = kUsualScrapeSeconds;
    return &answers[*found];
  };

  const std::string instances = "instance=~" + any_of_pattern(names, "([.:].*)?");
  const auto take_address = [&](const json& labels, const json& /*series*/) {
    if (NodeAnswer* answer = answer_of(labels)) answer->addresses.push_back(label_in(labels, "address"));
  };
  const auto take_failure = [&](const json& labels, const json& series) {
    NodeAnswer* answer = question.filter.matches(owner_in(labels)) ? answer_of(labels) : nullptr;
    if (answer != nullptr) answer->failures.push_back(scraped_failure(labels, series.at("values")));
  };
  auto asked = for_each_series(
      question,
      fmt::format("max_over_time(verbscope_port_address_info{{{}}}{})", instances, range_of(question)),
      take_address);
  for (const std::string& matcher : matchers_for(question)) {
    if (!asked) break;
    asked = for_each_series(
        question,
        fmt::format("verbscope_owner_recent_failures{{{},{}}}{}", instances, matcher, range_of(question)),
        take_failure);
  }
  for (const size_t index : silent) std::ranges::stable_sort(answers[index].failures, {}, &ToldFailure::time);
  return asked.map([](bool /*is_partial*/) {});
}

}  // namespace verbscope
