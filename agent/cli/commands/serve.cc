// `verbscope serve`
#include <fmt/core.h>

#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "agent/cli/run_monitor.h"
#include "agent/daemon/log.h"
#include "agent/daemon/shared_sample.h"
#include "agent/http/routes.h"
#include "agent/version.h"

namespace verbscope {

ExitCode run_serve(const Invocation& invocation, const std::stop_token& stop) {
  const ListenAddress& address = invocation.settings.listen_address;
  Routes routes(invocation.settings.web_details);
  const auto server =
      HttpServer::start(address, [&routes](const Request& request) { return routes.answer(request); });
  if (!server) return complain(server.error(), kFailure);
  log(LogLevel::Info,
      fmt::format("verbscope {} is listening on {}:{}.", kVersion, address.host, (*server)->port()));
  SharedSample shared(invocation.settings);
  const auto publish = [&](const Snapshot& snapshot, Report report) {
    if (invocation.replay.empty()) shared.update(snapshot);
    routes.publish(std::move(report));
    return Result<void>();
  };
  return run_monitor(invocation, publish, stop);
}

}  // namespace verbscope
