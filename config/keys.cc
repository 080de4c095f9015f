#include "config/keys.h"

#include <fmt/core.h>

#include "base/text.h"
#include "config/values.h"

namespace verbscope {
namespace {

// `field` picks the member of the settings that takes what `parse` gives.
template <class Parse, class Field>
auto assign(Parse parse, Field field) {
  return [=](Settings& settings, std::string_view text) -> Result<void> {
    auto value = parse(text);
    if (!value) return fail(value.error());
    auto& target = std::invoke(field, settings);
    target = static_cast<std::remove_reference_t<decltype(target)>>(std::move(*value));
    return {};
  };
}

template <class T>
auto of_sampler(T SamplerOptions::*member) {
  return [member](Settings& settings) -> T& { return settings.sampler.*member; };
}

template <class T>
auto of_policy(T Policy::*member) {
  return [member](Settings& settings) -> T& { return settings.policy.*member; };
}

Result<std::string> parse_path(std::string_view text) {
  if (text.empty()) return fail(ErrorKind::Malformed, "write a path");
  while (text.size() > 1 && text.ends_with('/')) text.remove_suffix(1);
  return std::string(text);
}

Key path_key(const char* name, const char* help, std::string Paths::*member) {
  return {name, "PATH", fmt::format("{} ({})", help, Paths().*member), Shape::Value,
          assign(parse_path,
                 [member](Settings& settings) -> std::string& { return settings.sampler.paths.*member; })};
}

Key pattern_key(const char* name, const char* help, std::vector<std::string> SamplerOptions::*member) {
  const auto add = [member](Settings& settings, std::string_view text) {
    return parse_pattern(text).map(
        [&](std::string pattern) { (settings.sampler.*member).push_back(std::move(pattern)); });
  };
  return {name,        "PATTERN", help,
          Shape::List, add,       [member](Settings& settings) { (settings.sampler.*member).clear(); }};
}

Key collector_key(const CollectorInfo& collector) {
  const auto set = [id = collector.id](Settings& settings, std::string_view text) {
    return parse_switch(text).map([&](bool on) {
      settings.sampler.collectors.erase(id);
      if (on) settings.sampler.collectors.insert(id);
    });
  };
  return {fmt::format("collector.{}", collector.name), "",
          fmt::format("Read {} ({})", collector.gives, collector.presence == Presence::OptIn ? "off" : "on"),
          Shape::Switch, set};
}

Result<void> add_job_pattern(Settings& settings, std::string_view text) {
  constexpr size_t kMostPatterns = 32;
  auto& patterns = settings.policy.job_patterns;
  if (patterns.size() == kMostPatterns)
    return fail(ErrorKind::Malformed, "give at most 32 patterns, and use * to merge like ones");
  return parse_job_pattern(text).map([&](std::string pattern) { patterns.push_back(std::move(pattern)); });
}

Result<void> add_listen_address(Settings& settings, std::string_view text) {
  constexpr size_t kMostAddresses = 32;
  auto& addresses = settings.listen_addresses;
  if (addresses.size() == kMostAddresses)
    return fail(ErrorKind::Malformed, "give at most 32 addresses; [::]:PORT stands for all of the node's");
  return parse_listen_address(text).map([&](ListenAddress place) { addresses.push_back(std::move(place)); });
}

Result<std::optional<ListenAddress>> parse_probe_address(std::string_view text) {
  if (text.empty()) return std::optional<ListenAddress>();
  return parse_listen_address(text);
}

Result<std::optional<Duration>> parse_timeout(std::string_view text) {
  if (text.empty()) return std::optional<Duration>();
  return parse_duration(text);
}

Result<std::string> parse_base_url(std::string_view text) {
  text = trim(text);
  if (text.empty()) return std::string();
  std::string scheme = "http";
  if (const size_t end = text.find("://"); end != std::string_view::npos) {
    scheme = lower_case(text.substr(0, end));
    text.remove_prefix(end + 3);
  }
  while (text.ends_with('/')) text.remove_suffix(1);
  const std::string_view host = text.substr(0, text.find('/'));
  if (contains(host, "@"))
    return fail(ErrorKind::Malformed, "give the user and password in http.config.file");
  const auto has_no_place = [](char letter) {
    return letter <= ' ' || letter > '~' || letter == '?' || letter == '#';
  };
  if ((scheme != "http" && scheme != "https") || host.empty() || host.starts_with(':') ||
      std::ranges::any_of(text, has_no_place))
    return fail(ErrorKind::Malformed, "write the server's URL with no query, such as http://prometheus:9090");
  return fmt::format("{}://{}", scheme, text);
}

// A URL may have a password before its host.
std::string without_password(std::string_view url) {
  const size_t end = url.rfind('@');
  return end == std::string_view::npos ? std::string(url) : fmt::format("...{}", url.substr(end));
}

std::vector<Key> make_keys() {
  const auto count_from = [](uint64_t least) {
    return [least](std::string_view text) { return parse_count(text, least); };
  };
  const auto level = [](std::string_view text) {
    return parse_choice(lower_case(text) == "warning" ? "warn" : text, {"debug", "info", "warn", "error"});
  };
  const auto format = [](std::string_view text) { return parse_choice(text, {"logfmt", "json"}); };
  const auto any_text = [](std::string_view text) { return Result<std::string>(text); };
  constexpr Shape kValue = Shape::Value;

  std::vector<Key> keys{
      {"web.listen_address", "ADDRESS", "Where to listen; [::]:PORT adds IPv6; may be repeated (:14791)",
       Shape::List, add_listen_address, [](Settings& settings) { settings.listen_addresses.clear(); }},
      {"web.config.file", "FILE", "TLS and passwords, in the format of Prometheus's exporters (none)", kValue,
       assign(any_text, &Settings::web_config_file)},
      {"web.probe_address", "ADDRESS", "A plain port for /-/healthy and /-/ready, with no password (none)",
       kValue, assign(parse_probe_address, &Settings::probe_address)},
      {"web.details", "", "Show pids on the page, and serve /api/v1/report (off)", Shape::Switch,
       assign(parse_switch, &Settings::web_details)},
      {"http.config.file", "FILE",
       "TLS and passwords for asking other nodes' agents and Prometheus, in promtool's format (none)", kValue,
       assign(any_text, &Settings::http_config_file)},
      {"http.timeout", "TIME", "How long to wait for other nodes' agents", kValue,
       assign(parse_timeout, &Settings::http_timeout)},
      {"prometheus.url", "URL", "The Prometheus that knows on which nodes a job or a pod ran (none)", kValue,
       assign(parse_base_url, &Settings::prometheus_url)},
      {"events.enabled", "", "Give each pod that fails a Kubernetes Event with the cause and the fix (off)",
       Shape::Switch, assign(parse_switch, &Settings::events_enabled)},
      {"events.account_dir", "FOLDER",
       "The service account's token and ca.crt, for those Events (as in any pod)", kValue,
       assign(parse_path, &Settings::events_account_dir)},
      {"sample.interval", "TIME", "Time between samples (15s)", kValue,
       assign(parse_duration, &Settings::interval)},
      {"sample.budget", "TIME",
       "The most time for each stage of a sample whose work grows with the number of objects (4s)", kValue,
       assign(parse_duration, of_sampler(&SamplerOptions::budget))},
      {"sample.timeout", "TIME", "How long after that a read counts as stuck (3s)", kValue,
       assign(parse_duration, of_sampler(&SamplerOptions::timeout))},
      {"sample.firmware_commands", "N",
       "The most firmware commands that one sample sends to a device, to size its new queues (2000)", kValue,
       assign(count_from(0), of_sampler(&SamplerOptions::firmware_commands))},
      {"peak.window", "TIME", "How far back device_used_peak looks (5m)", kValue,
       assign(parse_duration, of_sampler(&SamplerOptions::peak_window))},
      {"peak.file", "FILE",
       "Where the latest incident or fullest moment is kept (" + Settings().peak_file + ")", kValue,
       assign(any_text, &Settings::peak_file)},
      {"peak.keep", "TIME", "How long until a less full moment may replace it (1h)", kValue,
       assign(parse_duration, &Settings::peak_keep)},
      {"node.name", "NAME", "The node's name, for an agent in a container that has its own (the host name)",
       kValue, assign(any_text, of_sampler(&SamplerOptions::node_name))},
      {"state.dir", "FOLDER", "Where failures and learnt limits are kept (" + Settings().state_dir + ")",
       kValue, assign(any_text, &Settings::state_dir)},
      {"failures.keep", "TIME", "How long failures and learnt limits are kept (7d)", kValue,
       assign(parse_duration, &Settings::failures_keep)},
      {"failures.write_abi", "", "Also see calls fail that use write(), as old libraries do (off)",
       Shape::Switch, assign(parse_switch, of_sampler(&SamplerOptions::hooks_writes))},
      {"owners.max", "N", "The most owners with metrics of their own; the rest are summed (50)", kValue,
       assign(count_from(1), of_policy(&Policy::max_owners))},
      {"owners.job_patterns", "PATTERN",
       "Cgroups that are batch jobs, as in 'jobs/job-{id}.scope'; may be repeated", Shape::List,
       add_job_pattern, [](Settings& settings) { settings.policy.job_patterns.clear(); }},
      {"walls.near", "RATIO", "How full a limit must be to count as near (0.8)", kValue,
       assign(parse_ratio, of_policy(&Policy::near))},
      pattern_key("devices.include", "Read only the devices that match; may be repeated",
                  &SamplerOptions::include),
      pattern_key("devices.exclude", "Never read the devices that match; may be repeated",
                  &SamplerOptions::exclude),
      path_key("path.sysfs", "The host's sysfs", &Paths::sysfs),
      path_key("path.procfs", "The host's procfs", &Paths::procfs),
      path_key("path.pod_logs", "The kubelet's pod log folder", &Paths::pod_logs),
      path_key("path.container_logs", "The kubelet's container log links", &Paths::container_logs),
      path_key("path.kernel_log", "The kernel's log", &Paths::kernel_log),
      {"log.level", "LEVEL", "debug, info, warn or error (info)", kValue,
       assign(level, &Settings::log_level)},
      {"log.format", "FORMAT", "logfmt or json (logfmt)", kValue, assign(format, &Settings::log_format)},
  };
  for (const CollectorInfo& collector : kCollectors) {
    if (collector.presence != Presence::Always) keys.push_back(collector_key(collector));
  }
  return keys;
}

}  // namespace

// A collector keeps its underscores, as it does in the `collector` label.
std::string Key::flag() const {
  std::string text = name;
  if (!name.starts_with("collector.")) std::ranges::replace(text, '_', '-');
  return text;
}

const std::vector<Key>& setting_keys() {
  static const std::vector<Key> kKeys = make_keys();
  return kKeys;
}

std::string bad_value_text(std::string_view name, std::string_view text, const Error& advice) {
  constexpr size_t kMostShown = 80;
  const std::string shown = name.ends_with(".url") ? without_password(text) : std::string(text);
  return fmt::format("{} is \"{}\"; {}.", name, printable(shown.substr(0, kMostShown)), advice.message);
}

}  // namespace verbscope
