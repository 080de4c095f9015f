// From arguments to what is to be done.
#pragma once

#include <span>
#include <string>

#include "agent/cli/failure_filter.h"
#include "analysis/limits/fit.h"
#include "config/settings.h"

namespace verbscope {

enum class Command {
  Serve,
  Metrics,
  Status,
  Why,
  Fit,
  Calibrate,
  Snapshot,
  SnapshotFollow,
  CheckConfig,
  Print
};

struct Invocation {
  Command command = Command::Serve;
  Settings settings;
  std::string config_file;  // The one that was read, if any.
  std::string text;         // For Print: the help or the version.
  std::string replay;       // Empty to read the host.
  bool json = false;
  JobSelector like;
  std::vector<std::string> like_from;
  FitRequest fit;
  FailureFilter filter;
  std::string file;
  std::string device;
  Count max_memory_bytes;  // For Calibrate.
};

// `arguments` begins with the program's name. Loads the config file, and lays the flags over it.
// `default_config_file` is read unless --config.file is given; empty means that there is none.
Result<Invocation> parse_command_line(std::span<const char* const> arguments,
                                      const std::string& default_config_file);

}  // namespace verbscope
