// All that the config file and the flags can set.
#pragma once

#include <string>
#include <vector>

#include "collectors/sampling/options.h"
#include "config/values.h"
#include "model/policy.h"

namespace verbscope {

enum class LogLevel { Debug, Info, Warn, Error };
enum class LogFormat { Logfmt, Json };

struct Settings {
  SamplerOptions sampler;
  Policy policy;
  Duration interval = std::chrono::seconds(15);
  std::vector<ListenAddress> listen_addresses;  // If there is none, the default one is used.
  std::optional<ListenAddress> probe_address;
  std::string web_config_file;
  bool web_details = false;
  std::string http_config_file;
  std::optional<Duration> http_timeout;
  std::string prometheus_url;  // With a scheme, and without a slash at its end.
  bool events_enabled = false;
  std::string events_account_dir = "/var/run/secrets/kubernetes.io/serviceaccount";
  std::string peak_file = "/run/verbscope/peak.json";
  Duration peak_keep = std::chrono::hours(1);
  std::string state_dir = "/var/lib/verbscope";
  Duration failures_keep = std::chrono::days(7);
  LogLevel log_level = LogLevel::Info;
  LogFormat log_format = LogFormat::Logfmt;
  std::vector<std::string> warnings;  // About what was accepted, but is unlikely to be what was meant.
};

}  // namespace verbscope
