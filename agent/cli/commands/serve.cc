// `verbscope serve`
#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/cli/run_monitor.h"
#include "agent/daemon/shared_sample.h"
#include "agent/http/web_service.h"

namespace verbscope {

ExitCode run_serve(const Invocation& invocation, const std::stop_token& stop) {
  Routes routes(invocation.settings.web_details);
  auto web = WebService::prepare(invocation.settings);
  if (!web) return complain(web.error(), kBadUsage);
  if (const auto listening = web->listen(routes); !listening) return complain(listening.error(), kFailure);
  SharedSample shared(invocation.settings);
  const auto publish = [&](const Snapshot& snapshot, Report report) {
    if (invocation.replay.empty()) shared.update(snapshot);
    routes.publish(std::move(report));
    return Result<void>();
  };
  return run_monitor(invocation, publish, stop);
}

}  // namespace verbscope
