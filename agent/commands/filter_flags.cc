#include "agent/commands/filter_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "agent/commands/since.h"
#include "agent/fleet/targets.h"
#include "analysis/wording.h"
#include "base/text.h"
#include "config/keys.h"

namespace verbscope {
namespace {

bool is_word_for_pod(std::string_view word) { return word == "pod" || word == "pods" || word == "po"; }

bool is_pod_uid(std::string_view text) {
  constexpr size_t kLength = 36;
  return text.size() == kLength && consists_of(text, "0123456789abcdef-");
}

Result<Pid> parse_pid(std::string_view text) {
  const Count pid = parse_number(trim(text));
  if (pid > 0U && pid <= uint64_t{INT32_MAX}) return static_cast<Pid>(*pid);
  return bad_usage("write a pid, in plain digits");
}

Result<std::string> parse_namespace(const std::string& text) {
  const std::string name(trim(text));
  if (!is_host(name)) return bad_usage("write the name of one namespace, such as team");
  return name;
}

// To journalctl, -n is a number of lines.
Result<std::string> parse_short_namespace(const std::string& text) {
  if (!parse_number(text)) return parse_namespace(text);
  return bad_usage("-n names a pod's namespace, as in kubectl. For fewer failures, write --since 1h");
}

// UCX and NCCL write a port as mlx5_0:1, and `rdma link` as mlx5_0/1. Either stands for its device.
Result<void> add_devices(Filter& filter, std::string_view text) {
  do {
    const std::string_view port = trim(take_until(text, ','));
    const std::string_view device = port.substr(0, port.find_first_of(":/"));
    if (device.empty()) return bad_usage("write the name of a device, such as mlx5_0");
    filter.devices.emplace(device);
  } while (!text.empty());
  return {};
}

Result<void> add_pods(Filter& filter, std::string_view text) {
  return parse_typed_pods(text).map([&](const std::string& pods) { add_names(filter.pod, pods); });
}

// An operand that no word before it explains.
Result<void> add_bare_workload(Filter& filter, const std::string& text) {
  if (text.starts_with("job/") || text.starts_with("jobs/"))
    return bad_usage("a Job of Kubernetes is known only by its pods; write pod/NAME");
  if (contains(text, "/") || is_pod_uid(text) || !filter.pod_namespace.empty()) return add_pods(filter, text);
  if (parse_since(text, unix_time()))
    return bad_usage("that is a time; give it with --since, and in quotes if it has a space");
  if (trim(text).empty() || std::isdigit(static_cast<unsigned char>(trim(text).front())) != 0)
    return add_jobs(filter, text);
  return bad_usage("a name could be that of many things; put a flag before it, such as --job or --pod");
}

// Other nodes are asked about NAMESPACE/NAME, so a namespace stays apart only where no pod is named.
Result<void> join_namespace_to_pods(Filter& filter) {
  if (filter.pod.empty() || filter.pod_namespace.empty()) return {};
  const std::string prefix = std::exchange(filter.pod_namespace, "") + "/";
  const std::string typed = std::exchange(filter.pod, "");
  for (const std::string_view pod : split(typed, ',')) {
    const bool has_namespace = contains(pod, "/");
    if (has_namespace && !pod.starts_with(prefix))
      return bad_usage(
          fmt::format("the pod {} is not in the namespace that is given; leave out --namespace.", pod));
    add_names(filter.pod, has_namespace || is_pod_uid(pod) ? std::string(pod) : prefix + std::string(pod));
  }
  return {};
}

}  // namespace

void FilteredCommand::add_flags(CLI::App& app) {
  const auto adding = [this](auto add) {
    return [this, add](const std::string& text) { return add(filter_, text); };
  };
  const auto parse_time = [](const std::string& text) { return parse_since(text, unix_time()); };
  add_checked(app, "-j,--job,--jobs", "ID", "Show only this batch job", true, adding(add_jobs));
  add_checked(app, "--pod", "NAMESPACE/NAME", "Show only this pod", true, adding(add_pods));
  add_value(app, "--namespace", "NAME", filter_.pod_namespace, parse_namespace,
            "The pod's namespace; with no pod, show all of its pods");
  add_value(app, "-n", "NAME", filter_.pod_namespace, parse_short_namespace, "The same");
  add_value(app, "-u,--user", "NAME", filter_.uid, parse_user, "Show only this user or uid");
  add_value(app, "--pid", "PID", filter_.pid, parse_pid, "Show only this process");
  add_checked(app, "-d,--device", "NAME", "Show only this device, such as mlx5_0", true, adding(add_devices));
  add_value(app, "-S,--since,--starttime", "TIME", filter_.since, parse_time,
            "Show only the failures since then: 10m, '2 hours ago', now-1hour, yesterday, 14:00 or "
            "'2026-03-01 14:00'");
  // The library takes values in the order of these lines, and the operands depend on the namespace.
  add_workload_operands(app, filter_, "Show only this job or pod: 4200, pod/NAME or NAMESPACE/NAME");
  app.callback([this] {
    if (const auto joined = join_namespace_to_pods(filter_); !joined)
      throw CLI::ValidationError(joined.error().message);
  });
}

Result<void> FilteredCommand::validate(const Invocation& invocation) const {
  return refuse_array_task(filter_.job, invocation.settings);
}

void add_workload_operands(CLI::App& app, Filter& filter, const char* help) {
  const CLI::callback_t take_all = [&filter](const CLI::results_t& words) {
    const bool are_jobs = words.size() > 1 && (words[0] == "job" || words[0] == "jobs");
    const bool are_pods = words.size() > 1 && is_word_for_pod(words[0]);
    for (const std::string& word : std::span(words).subspan(are_jobs || are_pods ? 1 : 0)) {
      const auto added = are_jobs   ? add_jobs(filter, word)
                         : are_pods ? add_pods(filter, word)
                                    : add_bare_workload(filter, word);
      if (!added) throw CLI::ValidationError(bad_value_text("an argument", word, added.error()));
    }
    return true;
  };
  app.add_option("JOB", take_all, help, false)
      ->type_name("")
      ->expected(1, -1)
      ->allow_extra_args()
      ->take_all();
}

Result<std::string> parse_typed_pods(std::string_view text) {
  std::string words(text);
  std::ranges::replace_if(
      words,
      [](char c) {
        return contains(" \t\r\n", {&c, 1});
      },
      ',');
  std::string pods;
  for (const std::string_view word : split(words, ',')) {
    std::string_view rest = word;
    add_names(pods, is_word_for_pod(take_until(rest, '/')) && !rest.empty() ? rest : word);
  }
  return parse_pods(pods);
}

Result<void> add_jobs(Filter& filter, std::string_view text) {
  return parse_jobs(text).map([&](const std::string& jobs) { add_names(filter.job, jobs); });
}

void add_names(std::string& list, std::string_view names) {
  list.append(list.empty() ? "" : ",").append(names);
}

bool is_array_task(std::string_view job) {
  const bool has_number = parse_number(take_until(job, '_')).has_value();
  return has_number && (job.starts_with('[') || parse_number(take_until(job, '.')));
}

Result<void> refuse_array_task(std::string_view job, const Settings& settings) {
  if (std::ranges::none_of(split(job, ','), is_array_task) || !settings.policy.job_patterns.empty())
    return {};
  return bad_usage(bad_value_text(
      "the job", job,
      {.message = "write the array task's own job id, which `sacct -o JobID,JobIDRaw` shows"}));
}

Result<void> refuse_unknown_devices(const Filter& filter, const std::vector<DeviceReport>& devices,
                                    const History& history) {
  std::vector<std::string> present(devices.size());
  std::ranges::transform(devices, present.begin(), &DeviceReport::name);
  for (const std::string& name : filter.devices) {
    if (std::ranges::count(present, name) > 0 || find_by(history.events, &Event::device, name) != nullptr ||
        find_by(history.device_events, &DeviceEvent::device, name) != nullptr)
      continue;
    constexpr size_t kMostNamed = 16;
    const std::string advice = present.empty()
                                   ? "verbscope sees no RDMA device on this node, so leave the flag out"
                                   : "on this node verbscope sees only " + list_text(present, kMostNamed);
    return bad_usage(bad_value_text("--device", name, {.message = advice}));
  }
  return {};
}

}  // namespace verbscope
