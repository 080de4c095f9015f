// `verbscope --config.check`. Settings that are refused never get here, so only warnings are left to give.
#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/daemon/pattern_warnings.h"

namespace verbscope {

ExitCode run_check_config(const Invocation& invocation) {
  if (invocation.replay.empty()) PatternWarnings(invocation.settings, false).update({});
  const std::string& file = invocation.config_file;
  return print(file.empty() ? "The settings are valid.\n" : file + " is valid.\n");
}

}  // namespace verbscope
