#include "agent/cli/commands.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "agent/cli/take_snapshot.h"
#include "agent/daemon/log.h"
#include "agent/daemon/monitor.h"
#include "agent/daemon/peak_keeper.h"
#include "agent/http/routes.h"
#include "agent/render/json.h"
#include "agent/render/terminal.h"
#include "agent/render/text.h"
#include "agent/version.h"
#include "analysis/analyze.h"
#include "collectors/base/files.h"
#include "collectors/base/text.h"
#include "collectors/procfs/process.h"
#include "collectors/snapshot/file.h"

namespace verbscope {
namespace {

ExitCode print(const std::string& text, ExitCode code = kSuccess) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return code;
  return complain(fail_errno(errno, "write", "the output").value(), kFailure);
}

// To be called before any other thread starts, so that all of them leave these signals alone.
std::stop_token stop_on_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const std::stop_source source;
  std::thread([signals, source] {
    int signal = 0;
    sigwait(&signals, &signal);
    source.request_stop();
    // In case the main thread hangs in a write to a dead file system.
    std::this_thread::sleep_for(std::chrono::seconds(3));
    _exit(kSuccess);
  }).detach();
  return source.get_token();
}

ExitCode monitor(const Invocation& invocation, const Publish& publish, const std::stop_token& stop) {
  const auto ended = invocation.replay.empty()
                         ? monitor_host(invocation.settings, publish, stop)
                         : monitor_file(invocation.replay, invocation.settings.policy, publish, stop);
  if (!ended) return complain(ended.error(), ended.error().cause == Cause::Malformed ? kBadUsage : kFailure);
  log(LogLevel::Info, "Stopping.");
  return kSuccess;
}

ExitCode serve(const Invocation& invocation) {
  const auto stop = stop_on_signal();
  const ListenAddress& address = invocation.settings.listen_address;
  Routes site(invocation.settings.web_details);
  const auto server =
      HttpServer::start(address, [&site](const Request& request) { return site.answer(request); });
  if (!server) return complain(server.error(), kFailure);
  log(LogLevel::Info,
      fmt::format("verbscope {} is listening on {}:{}.", kVersion, address.host, (*server)->port()));
  const auto publish = [&site](const Snapshot& /*snapshot*/, Report report) {
    site.publish(std::move(report));
    return Result<void>();
  };
  return monitor(invocation, publish, stop);
}

// A file that cannot be written at all is an error. A disk that fills later may empty again.
ExitCode follow(const Invocation& invocation) {
  const auto stop = stop_on_signal();
  FaultLog faults;
  bool is_first = true;
  const auto publish = [&](const Snapshot& snapshot, const Report& /*report*/) {
    auto saved = save_snapshot(invocation.file, snapshot);
    if (std::exchange(is_first, false)) return saved;
    faults.update("snapshot file", LogLevel::Error, saved ? "" : saved.error().message);
    return Result<void>();
  };
  return monitor(invocation, publish, stop);
}

const ProcessReport* find_process(const Report& report, Pid pid) {
  return find_by(
      report.processes, [](const ProcessReport& process) { return process.facts.pid; }, pid);
}

ExitCode no_such_process(const Invocation& invocation, const Report& report) {
  const std::string& file = invocation.like_from.empty() ? invocation.replay : invocation.like_from;
  const bool is_blind = file.empty() && find_by(report.problems, &Problem::cause, Cause::Denied) != nullptr &&
                        exists(process_folder(invocation.settings.sampler.paths.procfs, invocation.like)) &&
                        find_by(report.problems, &Problem::subject, "fd") != nullptr;
  return complain({Cause::Absent,
                   fmt::format("{}no process with pid {} is seen to use an RDMA device{}. `verbscope "
                               "status{} --json` lists those that do.",
                               is_blind ? "cannot tell, for want of a privilege: " : "", invocation.like,
                               file.empty() ? "" : " in " + file, file.empty() ? "" : " --replay " + file)},
                  is_blind ? kCannotTell : kBadUsage);
}

ExitCode fit(const Invocation& invocation) {
  const Policy& policy = invocation.settings.policy;
  std::optional<Report> then;
  std::set<std::string> cgroups;
  if (!invocation.like_from.empty()) {
    const auto saved = load_snapshot(invocation.like_from);
    if (!saved) return complain(saved.error(), kBadUsage);
    then = analyze(*saved, policy);
    const ProcessReport* like = find_process(*then, invocation.like);
    if (like == nullptr) return no_such_process(invocation, *then);
    cgroups = {like->facts.rdma_cgroup, like->facts.memory_cgroup};
  }
  const auto snapshot = take_snapshot(invocation, cgroups);
  if (!snapshot) return complain(snapshot.error(), kBadUsage);
  const Report now = analyze(*snapshot, policy);
  const Report& source = then ? *then : now;
  const ProcessReport* like = find_process(source, invocation.like);
  if (like == nullptr) return no_such_process(invocation, now);

  const Workload workload{*like, source};
  const Fit answer = check_fit(workload, now, invocation.fit);
  return print(invocation.json ? fit_json(answer) : fit_text(answer, workload, now, wants_colour()),
               !answer.fits   ? kCannotTell
               : *answer.fits ? kSuccess
                              : kFailure);
}

ExitCode report_once(const Invocation& invocation) {
  auto snapshot = take_snapshot(invocation);
  if (!snapshot) return complain(snapshot.error(), kBadUsage);
  if (invocation.command == Command::Status && invocation.replay.empty())
    add_kept_peaks(*snapshot, invocation.settings);
  // `status` shows the problems itself.
  if (invocation.command != Command::Status) FaultLog().update(*snapshot);
  if (invocation.command == Command::Snapshot) {
    const auto saved = save_snapshot(invocation.file, *snapshot);
    return saved ? kSuccess : complain(saved.error(), kFailure);
  }
  const Report report = analyze(*snapshot, invocation.settings.policy);
  if (invocation.command == Command::Metrics) {
    return print(report_metrics(report) +
                 agent_metrics(std::max(unix_time() - report.taken_at, 0.0), std::nullopt));
  }
  return print(invocation.json ? report_json(report) : status_text(report, wants_colour()));
}

}  // namespace

ExitCode complain(const Error& error, ExitCode code) {
  std::fputs(("verbscope: " + printable(error.message) + "\n").c_str(), stderr);
  return code;
}

ExitCode run(const Invocation& invocation) {
  start_log(invocation.settings.log_level, invocation.settings.log_format);
  switch (invocation.command) {
    case Command::Print:
      return print(invocation.text);
    case Command::Serve:
      return serve(invocation);
    case Command::Fit:
      return fit(invocation);
    default:
      return invocation.follow ? follow(invocation) : report_once(invocation);
  }
}

}  // namespace verbscope
