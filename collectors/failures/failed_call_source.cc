#include "collectors/failures/failed_call_source.h"

#include "collectors/failures/watcher.h"

namespace verbscope {
namespace {

// Empty for a device that is not sampled, or no device at all: anybody can try to open "uverbs999".
std::optional<std::string> device_of(const SeenCall& seen, const Sample& sample) {
  if (!seen.uverbs_number && seen.uverbs_name.empty()) return "";
  for (const SampledDevice& device : sample.devices) {
    const auto& uverbs = device.tracked.address.uverbs;
    if (uverbs && (uverbs->number == seen.uverbs_number || uverbs->name == seen.uverbs_name))
      return device.facts.name;
  }
  return std::nullopt;
}

class FailedCallSource final : public Source {
 public:
  explicit FailedCallSource(const SourceContext& context) : wakeup_(context.wakeup) {}

  void count(Sample& sample) override {
    if (sample.is_recount) return;
    if (!sample.options.keeps_running && sample.platform.borrow_hooks)
      sample.watched_context = sample.platform.borrow_hooks(sample.options);
    is_attached_ = is_watching(sample);
    if (!is_attached_) return;
    FailureHooks& hooks = watcher_->hooks();
    sample.changes = hooks.changes();
    sample.watched_context = [&hooks](Pid pid, int descriptor) {
      return hooks.watched_context(pid, descriptor);
    };
    Snapshot& snapshot = sample.snapshot;
    CallWatch& watch = snapshot.calls.emplace(CallWatch());
    const double seconds_now = Seconds(sample.now.time_since_epoch()).count();
    for (SeenCall& seen : watcher_->take_new_calls()) {
      const auto device = device_of(seen, sample);
      if (!device) continue;
      FailedCall& call = watch.failed.emplace_back(std::move(seen.call));
      call.device = *device;
      call.time = snapshot.taken_at - (call.is_repeat ? 0 : std::max(seconds_now - seen.seconds, 0.0));
      sample.other_cgroups.insert(call.memory_cgroup);
    }
    watch.dropped = watcher_->dropped();
    const bool has_changed = std::exchange(changes_at_last_sample_, sample.changes) != sample.changes;
    sample.is_quiet = sample.changes && !has_changed && watch.failed.empty();
  }

  void complete(Sample& sample, const Plan& /*plan*/) override {
    if (sample.snapshot.calls) sample.snapshot.calls->has_more = watcher_->has_new_calls();
  }

  // An object is charged a moment before it can be counted, so a change is followed by two polls.
  void poll(Sample& sample) override {
    const Count changes = is_attached_ ? watcher_->hooks().changes() : std::nullopt;
    sample.is_quiet = changes && changes == changes_two_polls_ago_;
    changes_two_polls_ago_ = std::exchange(changes_at_last_poll_, changes);
  }

 private:
  // The hooks are attached when the first device appears, and stay through any reload of its driver.
  bool is_watching(Sample& sample) {
    const SamplerOptions& options = sample.options;
    if (!watcher_ && (!options.keeps_running || sample.devices.empty() || !sample.platform.attach_hooks))
      return false;
    try {
      if (!watcher_) watcher_.emplace(sample.platform.attach_hooks, options, wakeup_);
    } catch (const std::system_error& error) {
      sample.note({}, {Cause::Io, std::string("cannot start a thread: ") + error.what()});
      return false;
    }
    const auto attached = watcher_->is_attached(options.budget + options.timeout);
    if (!attached) sample.note({}, attached.error());
    return attached.value_or(false);
  }

  Wakeup& wakeup_;
  std::optional<CallWatcher> watcher_;
  bool is_attached_ = false;
  Count changes_at_last_sample_;
  Count changes_at_last_poll_;
  Count changes_two_polls_ago_;
};

}  // namespace

SourceType failed_call_source() { return source_type<FailedCallSource>(Collector::Failures); }

}  // namespace verbscope
