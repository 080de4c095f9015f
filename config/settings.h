// All that the config file and the flags can set.
#pragma once

#include <string>
#include <vector>

#include "analysis/policy.h"
#include "collectors/sampling/options.h"

namespace verbscope {

struct ListenAddress {
  std::string host = "0.0.0.0";
  uint16_t port = 14791;
};

enum class LogLevel { Debug, Info, Warn, Error };
enum class LogFormat { Logfmt, Json };

struct Settings {
  SamplerOptions sampler;
  Policy policy;
  Duration interval = std::chrono::seconds(15);
  ListenAddress listen_address;
  bool web_details = false;
  std::string peak_file = "/run/verbscope/peak.json";
  Duration peak_keep = std::chrono::hours(1);
  std::string state_dir = "/var/lib/verbscope";
  Duration failures_keep = std::chrono::days(7);
  LogLevel log_level = LogLevel::Info;
  LogFormat log_format = LogFormat::Logfmt;
  std::vector<std::string> warnings;  // About what was accepted, but is unlikely to be what was meant.
};

}  // namespace verbscope
