// From arguments to what is to be done.
#pragma once

#include <span>
#include <string>

#include "agent/cli/invocation.h"

namespace verbscope {

// `arguments` begins with the program's name. Loads the config file, and lays the flags over it.
// `default_config_file` is read unless --config.file is given; empty means that there is none.
Result<Invocation> parse_command_line(std::span<const char* const> arguments,
                                      const std::string& default_config_file);

// Also for arguments that cannot be parsed.
Command command_named_in(std::span<const char* const> arguments);

}  // namespace verbscope
