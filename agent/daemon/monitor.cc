#include "agent/daemon/monitor.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "agent/daemon/history_keeper.h"
#include "agent/daemon/peak_keeper.h"
#include "agent/daemon/signals.h"
#include "agent/node/node.h"
#include "analysis/analyze.h"
#include "analysis/causes/causes.h"
#include "analysis/findings/device_event_text.h"
#include "store/snapshot_file.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

// CPU seconds for samples that are brought forward: a few at once, and 2% of a core in the long run.
Allowance cpu_allowance(TimePoint now) { return {5, 0.02, now}; }

LogLevel level_of(Severity severity) { return severity == Severity::Info ? LogLevel::Info : LogLevel::Warn; }

// A port gives at most one of each kind in a sample, but the kernel's log may have many old ones.
void log_device_events(std::span<const DeviceEvent> events, double now) {
  constexpr size_t kMostAtOnce = 50;
  for (const DeviceEvent& event : events.last(std::min(events.size(), kMostAtOnce))) {
    if (!event.is_recent(now)) continue;
    log(level_of(severity_of(event)), what_happened(event) + users_text(event),
        {{"change", std::string(name_of(event.change))}, {"device", event.device}, {"port", event.port}});
  }
}

LogFields log_fields_of(const Event& failure) {
  const auto number = [](const auto& count) { return count ? std::to_string(*count) : std::string(); };
  LogFields fields{{"device", failure.device},
                   {"call", failure.call},
                   {"resource", failure.resource},
                   {"errno", failure.error},
                   {"status", failure.status},
                   {"peer", failure.is_of_a_connection() ? failure.connections.front().peer : ""},
                   {"wall", failure.limit_kind() ? failure.cause : ""},
                   {"cause", failure.cause},
                   {"evidence", std::string(failure.evidence ? name_of(*failure.evidence) : "")},
                   {"requested_bytes", number(failure.requested_bytes)},
                   {"used", number(failure.used)},
                   {"limit", number(failure.limit)},
                   {"pid", number(failure.pid)},
                   {"uid", number(failure.uid)}};
  const auto values = failure.owner.label_values();
  for (size_t index = 0; index < values.size(); ++index)
    fields.emplace_back(kOwnerLabels.at(index), values.at(index));
  return fields;
}

// One structured line for each new failure. A job's ranks fail together, so many lines may come at once, and
// after those one a second.
class FailureLog {
 public:
  void write(std::span<const Event> failures, TimePoint now) {
    size_t written = 0;
    for (; written < failures.size() && lines_.left_at(now) >= 1; ++written) {
      lines_.spend(1);
      const Event& failure = failures[written];
      log(level_of(severity_of(failure)), what_failed_in(failure, failure.owner.describe()) + ".",
          log_fields_of(failure));
    }
    if (written > 0 && written < failures.size())
      log(LogLevel::Warn, fmt::format("{} more failures are not logged. `verbscope why` has them.",
                                      failures.size() - written));
  }

 private:
  Allowance lines_{50, 1, TimePoint()};
};

bool is_root_asking_for_ports(const Asker& asker) {
  return asker.uid == 0 && asker.question == Question::StateWithPorts;
}

class HostMonitor {
 public:
  HostMonitor(const Settings& settings, Node& node, const Publish& publish, const std::stop_token& stop)
      : settings_(settings),
        node_(node),
        sampler_(node.sampler()),
        clock_(sampler_.clock()),
        publish_(publish),
        stop_(stop) {}

  Result<void> run() {
    Result<void> published;
    for (TimePoint due = clock_.now(); published && !stop_.stop_requested(); wait(due)) {
      const TimePoint now = clock_.now();
      const std::vector<Asker> askers = socket_.take_askers();
      const std::optional<Occasion> occasion = now >= due ? Occasion::Due : occasion_for_early_sample(askers);
      const Seconds before = clock_.cpu_time();
      if (occasion) {
        const bool may_be_brief = occasion == Occasion::Due && askers.empty() && latest_;
        published = sample({.ports = std::ranges::any_of(askers, is_root_asking_for_ports),
                            .workloads = std::ranges::any_of(askers, &Asker::wants_history),
                            .last = may_be_brief ? SharedSnapshot(latest_, &latest_->snapshot) : nullptr});
        // A sample that takes longer than the interval is not followed by another at once.
        due = std::max(now + settings_.interval, clock_.now() + settings_.interval / 2);
        if (next_poll_ != kResting || !sampler_.may_rest()) next_poll_ = clock_.now() + poll_pause_;
      }
      for (const Asker& asker : askers) socket_.answer(asker, answer_for(asker));
      if (occasion == Occasion::Change) for_changes_.spend((clock_.cpu_time() - before).count());
      if (occasion == Occasion::UsersQuestion) for_questions_.spend((clock_.cpu_time() - before).count());
    }
    history_keeper_.take_up_stored(node_.history, clock_.unix_time());
    history_keeper_.save(node_.history, Urgency::Now, readers_, clock_.now());
    return published;
  }

 private:
  // What a sample is taken for, and so which allowance pays for it. Root could take a costlier one itself.
  enum class Occasion { Due, RootsQuestion, UsersQuestion, Change };

  static constexpr TimePoint kResting = TimePoint::max();
  using SharedSnapshot = std::shared_ptr<const Snapshot>;

  // With the allowance spent, events wait in their source's queue until there is some again.
  void wait(TimePoint due) {
    // At its very first object a job has nothing to show yet.
    if (sampler_.wakeup().take_stir() && next_poll_ == kResting) next_poll_ = clock_.now() + poll_pause_ / 2;
    const bool has_allowance = for_changes_.left_at(clock_.now()) > 0;
    if (!has_allowance) next_poll_ = std::min(next_poll_, clock_.now() + poll_pause_);
    const TimePoint end = std::min({due, next_poll_, has_allowance ? settle_pending_at_ : TimePoint::max()});
    clock_.sleep_until(end, has_allowance ? sampler_.wakeup() : only_questions_, stop_);
  }

  std::optional<Occasion> occasion_for_early_sample(const std::vector<Asker>& askers) {
    std::optional<Occasion> occasion;
    for (const Asker& asker : askers) {
      // A command tells the age of its figures, and some of a brief sample's are older than it.
      if (asker.question == Question::LatestState && !sampler_.was_brief()) continue;
      if (asker.uid == 0 && asker.question != Question::HistoryForAnybody) return Occasion::RootsQuestion;
      if (for_questions_.left_at(clock_.now()) > 0 || sampler_.was_brief())
        occasion = Occasion::UsersQuestion;
    }
    return occasion ? occasion : has_changed_enough() ? std::optional(Occasion::Change) : std::nullopt;
  }

  // While a job starts, or a limit is near, any rise may be the last before the job dies.
  bool has_changed_enough() {
    const bool is_asked_for = sampler_.wakeup().is_requested() || clock_.now() >= settle_pending_at_;
    if (is_asked_for && for_changes_.left_at(clock_.now()) > 0) return true;
    if (clock_.now() < next_poll_) return false;
    const Seconds before = clock_.cpu_time();
    const Change change = sampler_.poll();
    // A summary walks every object under a lock that jobs take, so with very many the polls thin out, to take
    // no more than a twentieth of a core.
    constexpr int kPausePerPoll = 20;
    poll_pause_ = std::clamp<Duration>(
        std::chrono::round<Duration>(clock_.cpu_time() - before) * kPausePerPoll, 1s, 10s);
    const TimePoint now = clock_.now();
    next_poll_ = sampler_.may_rest() ? kResting : now + poll_pause_;
    if (change == Change::Jumped) watch_closely_until_ = now + 10s;
    const bool is_critical_time = limit_is_near_ || now < watch_closely_until_;
    return change != Change::None && is_critical_time && for_changes_.left_at(now) > 0;
  }

  Result<void> sample(Node::Extras extras) {
    latest_.reset();
    answers_.clear();
    history_keeper_.take_up_stored(node_.history, clock_.unix_time());
    node_.why_unsaved = history_keeper_.why_unsaved();
    Sampled sampled = node_.sample(std::move(extras));
    if (stop_.stop_requested()) return {};

    const Snapshot& snapshot = sampled.state.snapshot;
    faults_.update(snapshot);
    log_device_events(sampled.new_device_events, snapshot.taken_at);
    failure_log_.write(sampled.new_failures, clock_.now());
    log(LogLevel::Debug,
        fmt::format("Sampled {} devices and {} processes in {:.3f} s.", snapshot.devices.size(),
                    snapshot.processes.size(), clock_.unix_time() - snapshot.taken_at));
    const bool has_pending = find_by(node_.history.events, &Event::outcome, EventOutcome::Pending) != nullptr;
    settle_pending_at_ = has_pending ? clock_.now() + std::chrono::round<Duration>(Seconds(kPendingSeconds))
                                     : TimePoint::max();
    readers_ = readers_on(snapshot.host);
    Fullness fullness = fullness_of(sampled.report);
    limit_is_near_ = fullness.limit_is_near;

    history_keeper_.save(node_.history, sampled.urgency, readers_, clock_.now());
    sampled.state.next_in_seconds = sampled.report.next_in_seconds = Seconds(settings_.interval).count();
    Result<void> published = publish_(sampled.state, std::move(sampled.report));

    // A snapshot with this field counts as live, and goes stale. The peak file is a saved moment.
    sampled.state.next_in_seconds.reset();
    latest_ = std::make_shared<const NodeState>(std::move(sampled.state));
    if (sampler_.was_brief() && sampled.urgency == Urgency::None) return published;
    peak_thread_.run([this, state = latest_, fullness = std::move(fullness), now = clock_.now()] {
      const auto kept = peak_keeper_.consider(*state, fullness, now);
      peak_faults_.update("peak file", LogLevel::Warn,
                          kept ? ""
                               : kept.error().message +
                                     ". No record of the fullest moment is kept; point "
                                     "--peak.file at a folder that can be written.");
    });
    return published;
  }

  // Each is made once for a sample, however often it is asked for.
  std::shared_ptr<const std::string> answer_for(const Asker& asker) {
    if (!latest_) return std::make_shared<const std::string>();
    const bool is_history = asker.wants_history();
    const auto only_uid =
        readers_ == Readers::Group && !asker.may_see_all ? std::optional(asker.uid) : std::nullopt;
    auto& answer = answers_[{is_history, only_uid}];
    if (!answer)
      answer =
          std::make_shared<const std::string>(is_history ? history_text(only_uid) : state_text(only_uid));
    return answer;
  }

  std::string history_text(std::optional<uint32_t> only_uid) const {
    return only_uid ? encode_history(own_part_of(node_.history, *only_uid)) : encode_history(node_.history);
  }

  std::string state_text(std::optional<uint32_t> only_uid) const {
    if (!only_uid) return encode_snapshot(*latest_);
    NodeState own{.recent = own_part_of(latest_->recent, *only_uid)};
    for (const Device& device : latest_->snapshot.devices)
      own.snapshot.devices.push_back(
          {.name = device.name, .sysfs_inode = device.sysfs_inode, .probe = device.probe});
    return encode_snapshot(own);
  }

  const Settings& settings_;
  Node& node_;
  Sampler& sampler_;
  Clock& clock_;
  const Publish& publish_;
  std::stop_token stop_;

  Allowance for_changes_ = cpu_allowance(clock_.now());
  Allowance for_questions_ = cpu_allowance(clock_.now());
  Duration poll_pause_ = 1s;
  TimePoint next_poll_;
  TimePoint watch_closely_until_;
  TimePoint settle_pending_at_ = TimePoint::max();
  bool limit_is_near_ = false;

  FaultLog faults_;
  FailureLog failure_log_;
  Readers readers_ = Readers::Group;
  std::shared_ptr<const NodeState> latest_;
  std::map<std::pair<bool, std::optional<uint32_t>>, std::shared_ptr<const std::string>> answers_;

  Wakeup only_questions_;
  AgentSocket socket_{[this] {
    only_questions_.interrupt();
    sampler_.wakeup().interrupt();
  }};
  HistoryKeeper history_keeper_{settings_, socket_};
  PeakKeeper peak_keeper_{settings_};  // These two belong to the thread after them.
  FaultLog peak_faults_;
  FileThread peak_thread_;
};

std::optional<Fingerprint> version_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 && errno == ENOENT) return std::nullopt;
  return Fingerprint().add({status.st_ino, static_cast<uint64_t>(status.st_size),
                            static_cast<uint64_t>(status.st_mtim.tv_sec),
                            static_cast<uint64_t>(status.st_mtim.tv_nsec)});
}

}  // namespace

Result<void> monitor_host(const Settings& settings, const Publish& publish, const std::stop_token& stop,
                          const Platform& platform, const std::vector<SourceType>& sources) {
  Settings own = settings;
  own.sampler.keeps_running = true;
  Node node(own, stop, platform, sources);
  std::optional<HostMonitor> monitor;
  try {
    monitor.emplace(own, node, publish, stop);
  } catch (const std::system_error& error) {
    return cannot_start_thread(error);
  }
  return monitor->run();
}

Result<void> monitor_file(const std::string& path, const Settings& settings, const Publish& publish,
                          const std::stop_token& stop) {
  FaultLog faults;
  std::optional<Fingerprint> taken;
  for (Wakeup never; !stop.stop_requested(); never.wait_until(SteadyClock::now() + 500ms, stop)) {
    const auto version = version_of(path);
    faults.update("no snapshot file", LogLevel::Info, version ? "" : "Waiting for " + path + " to appear.");
    if (!version || version == taken) continue;
    const auto state = load_snapshot(path);
    if (!state && !taken) return fail(ErrorKind::Malformed, state.error().message);
    taken = version;
    faults.update("bad snapshot file", LogLevel::Warn, state ? "" : state.error().message);
    if (!state) continue;
    const KeptProcesses kept = settings.web_details ? KeptProcesses::All : KeptProcesses::Telling;
    Report report = judge(measure(state->snapshot, settings.policy, kept), state->recent);
    report.next_in_seconds = state->next_in_seconds;
    if (auto published = publish(*state, std::move(report)); !published) return published;
  }
  return {};
}

}  // namespace verbscope
