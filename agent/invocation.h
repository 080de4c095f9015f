// What every command is given, from the arguments and the config file.
#pragma once

#include <stop_token>
#include <string>

#include "config/settings.h"

namespace verbscope {

struct Invocation {
  Settings settings;
  bool says_what_to_read = false;  // A flag names devices, paths or collectors.
  bool names_prometheus = false;   // A flag does, and not only the config file.
  std::string config_file;         // The one that was read, if any.
  std::string replay;              // Empty to read the host.
  std::stop_token stop;            // Requested by a signal, in a command that keeps running.
};

}  // namespace verbscope
