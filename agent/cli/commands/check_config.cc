// `verbscope --config.check`. Settings that are refused never get here, which leaves the web config and
// warnings.
#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/daemon/pattern_warnings.h"
#include "agent/http/web_service.h"

namespace verbscope {

ExitCode run_check_config(const Invocation& invocation) {
  if (const auto web = WebService::prepare(invocation.settings); !web)
    return complain(web.error(), kBadUsage);
  if (invocation.replay.empty()) PatternWarnings(invocation.settings, false).update({});
  const std::string& file = invocation.config_file;
  return print(file.empty() ? "The settings are valid.\n" : file + " is valid.\n");
}

}  // namespace verbscope
