#include "collectors/failures/watcher.h"

#include <unistd.h>

#include "base/files.h"

namespace verbscope {

CallWatcher::CallWatcher(const HookAttacher& attach, const SamplerOptions& options, Wakeup& wakeup)
    : wakeup_(wakeup), queue_(wakeup, kMostWaiting) {
  thread_ = std::jthread([this, attach, &options](const std::stop_token& stop) {
    auto hooks = attach(options);
    if (hooks) hooks_ = std::move(*hooks);
    attaching_.set_value(hooks ? Result<bool>(hooks_ != nullptr) : fail(hooks.error()));
    if (was_given_up_on_) wakeup_.request();
    if (hooks_) hooks_->run([this](std::span<const std::byte> event) { admit(event); }, stop);
  });
}

Result<bool> CallWatcher::is_attached(Duration patience) {
  if (attached_.wait_for(was_given_up_on_ ? Duration() : patience) == std::future_status::ready)
    return attached_.get();
  was_given_up_on_ = true;
  return fail(ErrorKind::Deferred, "the BPF program is still being loaded");
}

void CallWatcher::admit(std::span<const std::byte> event) {
  if (event.size() == kAlarmEventBytes) return wakeup_.stir();
  auto seen = decode_event(event, page_bytes());
  if (!seen) return;
  const failure_key key = seen->key;
  // The agent's own open of a device is the verbs collector's to report.
  if (std::cmp_equal(key.pid, getpid())) return hooks_->forget(bytes_of(key));

  const std::lock_guard lock(mutex_);
  const std::pair whose(seen->call.uid, seen->call.cgroups);
  const auto waiting = waiting_.find(whose);
  const bool has_room = waiting == waiting_.end() || waiting->second < kMostWaitingOfOneCgroup;
  if (has_room && queue_.push(std::move(*seen))) {
    ++waiting_[whose];
  } else {
    ++dropped_;
    // While the kernel remembers it, its repeats are only counted, and so cannot keep this thread busy.
    if (turned_away_.size() < kMostRepeatingFailures) return turned_away_.push_back(key);
    drop_repeats_of(key);
  }
}

void CallWatcher::drop_repeats_of(const failure_key& key) {
  dropped_ += hooks_->repeats(bytes_of(key)).count;
  hooks_->forget(bytes_of(key));
}

// A failure that was not repeated between two samples is forgotten, so that the next comes with new figures.
void CallWatcher::add_repeats(std::vector<SeenCall>& calls) {
  for (Repeating& known : std::exchange(repeating_, {})) {
    const auto [repeats, last_ns] = hooks_->repeats(bytes_of(known.first.key));
    if (repeats <= known.reported) {
      hooks_->forget(bytes_of(known.first.key));
      continue;
    }
    FailedCall& call = calls.emplace_back(known.first).call;
    call.is_repeat = true;
    call.count = repeats - std::exchange(known.reported, repeats);
    follow(known.first, call.count, last_ns);
    repeating_.push_back(std::move(known));
  }
}

std::vector<SeenCall> CallWatcher::take_new_calls() {
  std::vector<SeenCall> calls;
  add_repeats(calls);
  // The thread may not have had its turn yet, and a sample vouches for all that failed before it began.
  hooks_->flush([this](std::span<const std::byte> event) { admit(event); });
  std::vector<SeenCall> firsts;
  {
    const std::lock_guard lock(mutex_);
    firsts = queue_.drain().events;
    waiting_.clear();
    for (const failure_key& key : std::exchange(turned_away_, {})) drop_repeats_of(key);
  }
  for (SeenCall& seen : firsts) {
    const auto [repeats, last_ns] = hooks_->repeats(bytes_of(seen.key));
    repeating_.push_back({seen, repeats});
    seen.call.count += repeats;
    follow(seen, seen.call.count, std::max(seen.time_ns, last_ns));
    calls.push_back(std::move(seen));
  }
  return calls;
}

void CallWatcher::follow(const SeenCall& call, uint64_t count, uint64_t last_ns) {
  const std::string key(reinterpret_cast<const char*>(&call.key), sizeof call.key);
  if (setbacks_.size() >= kMostWaiting && !setbacks_.contains(key)) return;
  if (const auto known = setbacks_.find(key); known != setbacks_.end())
    count += known->second.call.call.count;
  Setback& setback = setbacks_[key] = {call};
  setback.call.call.count = count;
  setback.call.time_ns = last_ns;
}

std::vector<CallWatcher::Sequel> CallWatcher::take_sequels() {
  const Duration now = SteadyClock::now().time_since_epoch();
  std::vector<Sequel> sequels;
  for (auto each = setbacks_.begin(); each != setbacks_.end();) {
    auto& [call, had_gone_on] = each->second;
    // The repeats are read last, so that a failure between the two readings is not taken to be got past.
    const auto progress = hooks_->progress_since(bytes_of(call.key));
    const uint64_t failed_ns = std::max<uint64_t>(call.time_ns, hooks_->repeats(bytes_of(call.key)).last_ns);
    const bool is_retry = progress.retried_ns > failed_ns;
    const bool goes_on = is_retry || (progress.went_on_ns > failed_ns && !std::exchange(had_gone_on, true));
    // Only for these does it matter how the process ends. PyTorch waits ten minutes before it gives up.
    const bool awaits_end = call.call.connection || call.call.source == EventSource::Exit;
    const auto end = awaits_end ? progress.end : std::nullopt;
    if (goes_on || end) sequels.push_back({call, goes_on, is_retry, end});
    const std::chrono::minutes patience(awaits_end ? 15 : 5);
    const bool is_over = is_retry || end || now - std::chrono::nanoseconds(failed_ns) > patience;
    each = is_over ? setbacks_.erase(each) : std::next(each);
  }
  return sequels;
}

}  // namespace verbscope
