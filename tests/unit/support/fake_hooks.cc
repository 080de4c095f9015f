#include "tests/unit/support/fake_hooks.h"

#include "base/text.h"

namespace verbscope {
namespace {

std::string key_text(std::span<const std::byte> key) {
  return {reinterpret_cast<const char*>(key.data()), key.size()};
}

}  // namespace

failure_event event_of(Pid pid, verbs_call call, int error, const std::vector<std::string>& cgroups) {
  failure_event event{
      .key = {.pid = pid,
              .device = 1 << 20 | 3,
              .call = static_cast<uint16_t>(call),
              .error = static_cast<uint16_t>(error)},
      .time_ns = UINT64_MAX / 2,  // Whatever the test's clock says, it has only just happened.
      .open_files_limit = 1024,
      .uid = 1000,
      .comm = "rank"};
  std::string names;
  for (size_t hierarchy = 0; hierarchy < HIERARCHIES; ++hierarchy) {
    auto parts = split(hierarchy < cgroups.size() ? cgroups[hierarchy] : std::string_view(), '/');
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) names.append(*part).push_back('\0');
    names.push_back('\0');
  }
  event.cgroup_names_bytes = static_cast<uint32_t>(names.copy(event.cgroup_names, sizeof event.cgroup_names));
  return event;
}

class FakeKernelHooks::Attached final : public FailureHooks {
 public:
  explicit Attached(FakeKernelHooks& kernel) : kernel_(kernel) {}

  void run(const Take& take, const std::stop_token& stop) override {
    std::unique_lock lock(kernel_.mutex_);
    while (kernel_.changed_.wait(lock, stop, [this] { return kernel_.in_flight_.has_value(); })) {
      const std::string event = kernel_.in_flight_.value();
      lock.unlock();
      take(std::as_bytes(std::span(event)));
      lock.lock();
      kernel_.in_flight_.reset();
      kernel_.changed_.notify_all();
    }
  }

  void flush(const Take& /*take*/) override {}

  Repeats repeats(std::span<const std::byte> key) override {
    const std::lock_guard lock(kernel_.mutex_);
    const auto count = kernel_.repeats_.find(key_text(key));
    return {count == kernel_.repeats_.end() ? 0 : count->second};
  }

  Progress progress_since(std::span<const std::byte> /*key*/) override { return kernel_.progress; }

  void forget(std::span<const std::byte> key) override {
    const std::lock_guard lock(kernel_.mutex_);
    kernel_.repeats_.erase(key_text(key));
  }

  Count changes() override { return kernel_.changes.load(); }
  std::optional<WatchedContext> watched_context(Pid pid, int descriptor) override {
    const auto found = kernel_.contexts.find({pid, descriptor});
    return found == kernel_.contexts.end() ? std::nullopt : std::optional(found->second);
  }
  std::function<Result<bool>()> look_at_running_rings() override {
    if (const auto found = std::exchange(kernel_.in_a_running_ring, std::nullopt)) kernel_.send(*found);
    return {};
  }
  bool reads_rings_of(Pid /*pid*/) override { return false; }
  void take_new_peers(const Take& /*take*/) override {}
  void take_new_ends(const Take& /*take*/) override {}
  bool watch_rdma_cm() override { return true; }
  uint64_t dropped() override { return 0; }
  SkippedHooks skipped() override { return kernel_.skipped; }
  Count releases() override { return kernel_.releases; }
  void forget_ended_processes() override {}
  bool set_alarm() override {
    kernel_.alarm_rang_ns = 0;
    return kernel_.has_alarm;
  }
  uint64_t alarm_rang_ns() override { return kernel_.alarm_rang_ns; }

 private:
  FakeKernelHooks& kernel_;
};

HookAttacher FakeKernelHooks::attacher() {
  return [this](const SamplerOptions& /*options*/) -> Result<std::unique_ptr<FailureHooks>> {
    ++attachments;
    if (refusal) return fail(*refusal);
    return std::make_unique<Attached>(*this);
  };
}

void FakeKernelHooks::send(const failure_event& event) {
  std::unique_lock lock(mutex_);
  const auto [count, is_first] = repeats_.try_emplace(key_text(std::as_bytes(std::span(&event.key, 1))), 0);
  if (!is_first) {
    ++count->second;
    return;
  }
  hand_over(key_text(std::as_bytes(std::span(&event, 1))), lock);
}

void FakeKernelHooks::ring_alarm(TimePoint time) {
  std::unique_lock lock(mutex_);
  alarm_rang_ns = static_cast<uint64_t>(std::chrono::nanoseconds(time.time_since_epoch()).count());
  hand_over(std::string(kAlarmEventBytes, '\0'), lock);
}

void FakeKernelHooks::hand_over(std::string bytes, std::unique_lock<std::mutex>& lock) {
  in_flight_ = std::move(bytes);
  changed_.notify_all();
  changed_.wait(lock, [this] { return !in_flight_; });
}

}  // namespace verbscope
