// The failures collector: the calls and work requests that have failed since the last sample.

#include "base/files.h"
#include "collectors/failures/watcher.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

// Which device each verbs node is of, or was of. When a driver is unbound, the kernel first removes the node,
// and then answers every call on an open context with EIO (ib_uverbs_remove_one in uverbs_main.c).
class VerbsNodes {
 public:
  struct Place {
    std::string device;
    bool was_removed = false;
  };

  void update(const Sample& sample) {
    std::map<dev_t, Node> present;
    for (const auto& [tracked, facts] : sample.devices) {
      if (const auto& uverbs = tracked.address.uverbs)
        present[uverbs->number] = {uverbs->name, facts.name, uverbs->inode};
    }
    for (auto& [number, node] : present_) {
      if (present.contains(number) && present[number].inode == node.inode) continue;
      node.missed_at = sample.now;
      removed_[number] = std::move(node);
    }
    present_ = std::move(present);
    leaves_devices_out_ = !sample.options.include.empty() || !sample.options.exclude.empty();
  }

  // Empty for a device that the settings leave out, or no device at all: anybody can try to open "uverbs999".
  std::optional<Place> place_of(const SeenCall& seen) const {
    if (!seen.uverbs_number && seen.uverbs_name.empty()) return Place();
    const Node* present = node_in(present_, seen);
    // A driver that is bound again gets the same number, so the errno and the process's age have to tell.
    const Node* removed = node_in(removed_, seen);
    if (removed != nullptr && seen.call.error == "EIO" &&
        TimePoint(std::chrono::nanoseconds(seen.key.start_ns)) < removed->missed_at)
      return Place{removed->device, true};
    if (present != nullptr) return Place{present->device};
    if (removed != nullptr) return Place{removed->device};
    // The process had it open, so the device came and went between two samples.
    return seen.uverbs_number && !leaves_devices_out_ ? std::optional(Place()) : std::nullopt;
  }

 private:
  struct Node {
    std::string name;
    std::string device;
    uint64_t inode = 0;
    TimePoint missed_at;
  };

  static const Node* node_in(const std::map<dev_t, Node>& nodes, const SeenCall& seen) {
    for (const auto& [number, node] : nodes) {
      if (number == seen.uverbs_number || node.name == seen.uverbs_name) return &node;
    }
    return nullptr;
  }

  std::map<dev_t, Node> present_;
  std::map<dev_t, Node> removed_;  // The kernel uses the lowest free number, so these stay few.
  bool leaves_devices_out_ = false;
};

std::vector<LimitKind> limits_unwatched_between(const SkippedHooks& before, const SkippedHooks& after) {
  std::vector<LimitKind> limits;
  if (after.memlock_checks > before.memlock_checks) limits.push_back(LimitKind::Memlock);
  if (after.cgroup_charges > before.cgroup_charges)
    limits.insert(limits.end(), {LimitKind::CgroupHandles, LimitKind::CgroupObjects});
  return limits;
}

double unix_time_of(uint64_t monotonic_ns, const Sample& sample) {
  const Seconds age = sample.now.time_since_epoch() - std::chrono::nanoseconds(monotonic_ns);
  return sample.snapshot.taken_at - age.count();
}

// Their times are exact, so that none seems older than a failure on another node which it followed.
LikeEnds like_ends_of(const SeenCall& seen, const Sample& sample) {
  ProcessEnd how = process_end_of(seen.call.pid, seen.ends.exit_status, seen.ends.was_told_to_stop != 0);
  how.was_oom_killed = seen.call.was_oom_killed;
  return {how, unix_time_of(seen.time_ns, sample), unix_time_of(seen.ends.last_ns, sample), seen.ends.count};
}

class FailedCallSource final : public Source {
 public:
  explicit FailedCallSource(const SourceContext& context) : wakeup_(context.wakeup) {}

  // An object is given back a moment before it is gone, so a change is followed by two full samples.
  void look_for_change(Sample& sample) override {
    if (!was_quiet_) return;
    count(sample);
    sample.is_brief = sample.is_quiet;
  }

  void count(Sample& sample) override {
    if (sample.is_recount || sample.snapshot.calls) return;
    is_attached_ = is_watching(sample);
    if (!is_attached_) return;
    FailureHooks& hooks = watcher_->hooks();
    hooks.forget_ended_processes();
    sample.links_were_calm = time_without_alarm(sample);
    sample.changes = hooks.changes();
    sample.watched_context = [&hooks](Pid pid, int descriptor) {
      return hooks.watched_context(pid, descriptor);
    };
    Snapshot& snapshot = sample.snapshot;
    if (!attached_at_) attached_at_ = sample.platform.clock->unix_time();
    CallWatch& watch = snapshot.calls.emplace(CallWatch{.since = *attached_at_});
    sample.reads_rings_of = [&hooks](Pid pid) { return hooks.reads_rings_of(pid); };
    watch.sees_rdma_cm = hooks.watch_rdma_cm();
    if (auto look = hooks.look_at_running_rings()) {
      sample.read({.what = "rings"}, std::move(look), into(watch.sees_running_rings));
      sample.run();
    }
    hooks.take_new_peers([&](std::span<const std::byte> event) {
      if (const auto seen = decode_event(event, page_bytes()); seen && seen->call.connection)
        watch.new_peers.push_back({seen->call.uid, seen->call.cgroups, seen->call.connection->peer});
    });
    nodes_.update(sample);
    hooks.take_new_ends([&](std::span<const std::byte> event) {
      if (const auto seen = decode_event(event, page_bytes()); seen && nodes_.place_of(*seen))
        watch.new_ends.push_back({seen->call.uid, seen->call.cgroups, like_ends_of(*seen, sample)});
    });
    std::vector<SeenCall> calls = watcher_->take_new_calls();
    const SkippedHooks skipped = hooks.skipped();
    // A call's checks come before its event, and may so lie before the last sample.
    const SkippedHooks skipped_before = std::exchange(skipped_two_samples_ago_, skipped_at_last_sample_);
    skipped_at_last_sample_ = skipped;
    for (SeenCall& seen : calls) {
      const auto place = nodes_.place_of(seen);
      if (!place) continue;
      FailedCall& call = watch.failed.emplace_back(std::move(seen.call));
      call.device = place->device;
      call.device_was_removed = place->was_removed;
      // What came while the sample was taken counts as of its start, up to which the sample vouches.
      call.time = call.is_repeat ? snapshot.taken_at
                                 : std::min(unix_time_of(seen.time_ns, sample), snapshot.taken_at);
      call.unwatched = limits_unwatched_between(skipped_before, skipped);
      call.releases = sample.changes ? plus(call.releases, skipped_before.releases) : std::nullopt;
      sample.other_cgroups.insert(call.memory_cgroup);
    }
    watch.lost = watcher_->dropped() + skipped.system_calls;
    watch.dropped = watcher_->dropped() + skipped.total();
    const bool has_changed = std::exchange(changes_at_last_sample_, sample.changes) != sample.changes;
    was_quiet_ = sample.is_quiet = sample.changes && !has_changed && watch.failed.empty();
  }

  void complete(Sample& sample, const Plan& /*plan*/) override {
    std::optional<CallWatch>& watch = sample.snapshot.calls;
    if (!watch) return;
    // As late as can be, to give a process the most time to get past its failure.
    for (const auto& [seen, goes_on, is_retry, end] : watcher_->take_sequels()) {
      const FailedCall& call = seen.call;
      const auto place = nodes_.place_of(seen);
      if (place && goes_on) {
        watch->recoveries.push_back({call.pid, place->device, call.call, call.resource, call.error,
                                     call.connection ? call.connection->peer : "", is_retry, call.count});
      }
      if (end && find_by(watch->ends, &ProcessEnd::pid, call.pid) == nullptr) watch->ends.push_back(*end);
    }
    watch->has_more = watcher_->has_new_calls();
    FailureHooks& hooks = watcher_->hooks();
    if (!watch->failed.empty()) watch->releases = plus(hooks.releases(), hooks.skipped().releases);
  }

  // An object is charged a moment before it can be counted, so a change is followed by two polls.
  void poll(Sample& sample) override {
    if (!is_attached_) return;
    FailureHooks& hooks = watcher_->hooks();
    hooks.forget_ended_processes();
    hooks.watch_rdma_cm();
    sample.links_were_calm = time_without_alarm(sample);
    // Before anything is read, so that each change is either seen by this poll or rings.
    alarm_set_at_ = hooks.set_alarm() ? std::optional(sample.platform.clock->unix_time()) : std::nullopt;
    const Count changes = hooks.changes();
    sample.is_quiet = changes && changes == changes_two_polls_ago_;
    sample.may_rest = sample.is_quiet && alarm_set_at_;
    changes_two_polls_ago_ = std::exchange(changes_at_last_poll_, changes);
  }

 private:
  // Setting an interface down takes a moment, at the end of which the alarm rings.
  std::optional<Sample::Period> time_without_alarm(const Sample& sample) const {
    constexpr double kMarginSeconds = 1;
    if (!alarm_set_at_) return std::nullopt;
    const uint64_t rang_ns = watcher_->hooks().alarm_rang_ns();
    const double end = rang_ns == 0 ? sample.snapshot.taken_at : unix_time_of(rang_ns, sample);
    return Sample::Period{*alarm_set_at_, end - kMarginSeconds};
  }

  // The hooks are attached when the first device appears, and stay through any reload of its driver.
  bool is_watching(Sample& sample) {
    const SamplerOptions& options = sample.options;
    if (!watcher_ && (!options.keeps_running || sample.devices.empty() || !sample.platform.attach_hooks))
      return false;
    if (watcher_ || attempts_.is_due(sample.now)) {
      const Result<bool> attached = attach(sample);
      if (attached) return *attached;
      why_unattached_ = attached.error();
      if (why_unattached_.kind != ErrorKind::Deferred) {
        watcher_.reset();
        attempts_.record(sample.now, {}, {&why_unattached_, 1});
      }
    }
    sample.note({}, why_unattached_);
    return false;
  }

  Result<bool> attach(const Sample& sample) {
    try {
      if (!watcher_) watcher_.emplace(sample.platform.attach_hooks, sample.options, wakeup_);
    } catch (const std::system_error& error) {
      return fail(ErrorKind::Io, std::string("cannot start a thread: ") + error.what());
    }
    return watcher_->is_attached(sample.options.budget + sample.options.timeout);
  }

  Wakeup& wakeup_;
  std::optional<CallWatcher> watcher_;
  Schedule attempts_{{kNever, std::chrono::minutes(30)}};
  Error why_unattached_;
  bool is_attached_ = false;
  bool was_quiet_ = false;  // The last sample.
  std::optional<double> attached_at_;
  std::optional<double> alarm_set_at_;
  VerbsNodes nodes_;
  SkippedHooks skipped_at_last_sample_;
  SkippedHooks skipped_two_samples_ago_;
  Count changes_at_last_sample_;
  Count changes_at_last_poll_;
  Count changes_two_polls_ago_;
};

}  // namespace

SourceType failed_call_source() { return source_type<FailedCallSource>(Collector::Failures); }

}  // namespace verbscope
