// `verbscope serve`
#include "agent/commands/serve.h"

#include "agent/events/event_sender.h"
#include "agent/http/service.h"
#include "agent/node/pattern_warnings.h"

namespace verbscope {
namespace {

class ServeCommand final : public Command {
  CommandHelp help() const override {
    return {
        .name = "serve",
        .summary = "Run the agent: serve metrics and record failures (the default)",
        .example = "serve --web.listen-address :14791",
        .details = "It serves /metrics and a status page. `verbscope help settings` lists what can be set."};
  }

  bool keeps_running() const override { return true; }

  ExitCode run(const Invocation& invocation) const override {
    Routes routes(invocation.settings);
    auto web = WebService::prepare(invocation.settings);
    if (!web) return complain(web.error(), kBadUsage);
    const auto events = EventSender::start(invocation.settings);
    if (!events) return complain(events.error(), kBadUsage);
    if (const auto listening = web->listen(routes); !listening) return complain(listening.error(), kFailure);
    const auto publish = [&](const NodeState& state, Report report) {
      if (*events) (*events)->consider(state);
      routes.publish(std::move(report));
      return Result<void>();
    };
    return run_monitor(invocation, publish);
  }
};

}  // namespace

ExitCode run_monitor(const Invocation& invocation, const Publish& publish) {
  const Settings& settings = invocation.settings;
  const bool is_replay = !invocation.replay.empty();
  PatternWarnings warnings(settings, is_replay);
  const Publish warn_and_publish = [&](const NodeState& state, Report report) {
    warnings.update(state.snapshot.devices);
    return publish(state, std::move(report));
  };
  const auto ended = is_replay ? monitor_file(invocation.replay, settings, warn_and_publish, invocation.stop)
                               : monitor_host(settings, warn_and_publish, invocation.stop);
  if (!ended)
    return complain(ended.error(), ended.error().kind == ErrorKind::Malformed ? kBadUsage : kFailure);
  log(LogLevel::Info, "Stopping.");
  return kSuccess;
}

std::unique_ptr<Command> serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace verbscope
