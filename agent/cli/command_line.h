// From arguments to what is to be done.
#pragma once

#include <span>
#include <string>

#include "analysis/limits/fit.h"
#include "config/settings.h"

namespace verbscope {

enum class Command { Serve, Metrics, Status, Fit, Snapshot, Print };

struct Invocation {
  Command command = Command::Serve;
  Settings settings;
  std::string text;    // For Print: the help, the version, or that the config is good.
  std::string replay;  // Empty to read the host.
  bool json = false;
  Pid like = 0;
  std::string like_from;
  FitRequest fit;
  std::string file;
  bool follow = false;
};

// `arguments` begins with the program's name. Loads the config file, and lays the flags over it.
Result<Invocation> parse_command_line(std::span<const char* const> arguments);

}  // namespace verbscope
