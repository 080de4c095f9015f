// The values of the flags that are a command's own: checked, and put into the invocation.
#pragma once

#include <map>

#include "agent/cli/invocation.h"

namespace verbscope {

// By the name of each flag or operand that was given, its texts in their order.
using GivenValues = std::map<std::string, std::vector<std::string>>;

// `invocation` has its command and settings already.
Result<void> apply_command_values(const GivenValues& given, Invocation& invocation);

}  // namespace verbscope
