#include "agent/daemon/monitor.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <condition_variable>

#include "agent/daemon/log.h"
#include "agent/daemon/peak_keeper.h"
#include "analysis/analyze.h"
#include "analysis/limits/planning.h"
#include "collectors/snapshot/file.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

void sleep_until(TimePoint time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, time, [] { return false; });
}

// CPU time for samples that are brought forward: a few seconds at once, and 2% of a core in the long run.
class Allowance {
 public:
  bool has_some() {
    const auto now = SteadyClock::now();
    left_ = std::min(kMost, left_ + Seconds(now - std::exchange(filled_, now)) * kShare);
    return left_ > 0s;
  }
  void spend(Seconds time) { left_ -= time; }

 private:
  static constexpr Seconds kMost = 5s;
  static constexpr double kShare = 0.02;

  Seconds left_ = kMost;
  TimePoint filled_ = SteadyClock::now();
};

class HostMonitor {
 public:
  HostMonitor(const Settings& settings, const Publish& publish, const std::stop_token& stop)
      : settings_(settings),
        publish_(publish),
        stop_(stop),
        sampler_(settings.sampler, planner_for(settings.policy), stop),
        peak_(settings) {}

  Result<void> run() {
    for (auto due = SteadyClock::now(); !stop_.stop_requested();
         sleep_until(std::min(due, SteadyClock::now() + look_pause_), stop_)) {
      const auto now = SteadyClock::now();
      const bool is_early = now < due;
      if (is_early && !is_worth_a_sample()) continue;
      const Seconds before = cpu_time();
      if (auto published = sample(); !published) return published;
      if (is_early) allowance_.spend(cpu_time() - before);
      // A sample that takes longer than the interval is not followed by another at once.
      due = std::max(now + settings_.interval, SteadyClock::now() + settings_.interval / 2);
    }
    return {};
  }

 private:
  // While a job starts, or a wall is near, any rise may be the last before it dies.
  bool is_worth_a_sample() {
    const Seconds before = cpu_time();
    const Change change = sampler_.look();
    // A summary walks every object under a lock that jobs take, so with very many the looks thin out.
    constexpr int kPausePerLook = 20;
    look_pause_ =
        std::clamp<Duration>(std::chrono::round<Duration>(cpu_time() - before) * kPausePerLook, 1s, 10s);
    if (change == Change::Jumped) last_jump_ = SteadyClock::now();
    const bool is_critical_time = wall_is_near_ || SteadyClock::now() - last_jump_ < 10s;
    return change != Change::None && is_critical_time && allowance_.has_some();
  }

  Result<void> sample() {
    Snapshot snapshot = sampler_.sample();
    if (stop_.stop_requested()) return {};
    snapshot.next_in_seconds = Seconds(settings_.interval).count();
    faults_.update(snapshot);
    Report report = analyze(snapshot, settings_.policy);
    const Fullness fullness = fullness_of(report);
    wall_is_near_ = !fullness.near_limits.empty();
    log(LogLevel::Debug,
        fmt::format("Sampled {} devices and {} processes in {:.3f} s.", snapshot.devices.size(),
                    snapshot.processes.size(), unix_time() - snapshot.taken_at));
    if (const auto kept = peak_.consider(snapshot, fullness); !kept) {
      faults_.update("peak file", LogLevel::Warn,
                     kept.error().message +
                         ". No record of the fullest moment is kept; point --peak.file at a folder that can "
                         "be written.");
    }
    return publish_(snapshot, std::move(report));
  }

  const Settings& settings_;
  const Publish& publish_;
  std::stop_token stop_;
  Sampler sampler_;
  PeakKeeper peak_;
  FaultLog faults_;
  Allowance allowance_;
  Duration look_pause_ = 1s;
  TimePoint last_jump_;
  bool wall_is_near_ = false;
};

std::optional<Fingerprint> version_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 && errno == ENOENT) return std::nullopt;
  return Fingerprint().add({status.st_ino, static_cast<uint64_t>(status.st_size),
                            static_cast<uint64_t>(status.st_mtim.tv_sec),
                            static_cast<uint64_t>(status.st_mtim.tv_nsec)});
}

}  // namespace

Sampler::Planner planner_for(const Policy& policy) {
  return [policy](const Snapshot& snapshot) { return plan_follow_up(snapshot, policy); };
}

Result<void> monitor_host(const Settings& settings, const Publish& publish, const std::stop_token& stop) {
  return HostMonitor(settings, publish, stop).run();
}

Result<void> monitor_file(const std::string& path, const Policy& policy, const Publish& publish,
                          const std::stop_token& stop) {
  FaultLog faults;
  std::optional<Fingerprint> taken;
  for (; !stop.stop_requested(); sleep_until(SteadyClock::now() + 500ms, stop)) {
    const auto version = version_of(path);
    faults.update("no snapshot file", LogLevel::Info, version ? "" : "Waiting for " + path + " to appear.");
    if (!version || version == taken) continue;
    const auto snapshot = load_snapshot(path);
    if (!snapshot && !taken) return fail(Cause::Malformed, snapshot.error().message);
    taken = version;
    faults.update("bad snapshot file", LogLevel::Warn, snapshot ? "" : snapshot.error().message);
    if (!snapshot) continue;
    if (auto published = publish(*snapshot, analyze(*snapshot, policy)); !published) return published;
  }
  return {};
}

}  // namespace verbscope
