// What a source is, and the sample that it adds its facts to.
#pragma once

#include <memory>
#include <set>
#include <span>

#include "collectors/sampling/options.h"
#include "collectors/sampling/platform.h"
#include "collectors/sampling/schedule.h"
#include "collectors/sampling/watchdog.h"
#include "model/plan.h"

namespace verbscope {

// What is read. It names the read for the watchdog, and the problem for the operator.
struct Subject {
  std::string_view what;  // A literal. A source needs one only to tell two of its reads apart.
  const TrackedDevice* device = nullptr;
  uint64_t instance = 0;       // Such as a pid. It is not shown, as hundreds of processes fail alike.
  bool may_be_absent = false;  // As the files of a process that has exited are. That is then no problem.
};

struct SampledDevice {
  TrackedDevice& tracked;
  Device& facts;
};

// A sample in the making: what a source fills in, and how it reads.
//
// A `read` returns a Result or a Partial. It runs on another thread and may outlive the sample, so it must
// capture copies and shared pointers only. Its continuation runs on the sampler's thread, within run(), and
// may refer to the source, the sample and its devices.
class Sample {
 public:
  Sample(const SamplerOptions& sampler_options, const Platform& system, Watchdog& watchdog, Snapshot& result)
      : options(sampler_options),
        platform(system),
        now(system.clock->now()),
        snapshot(result),
        watchdog_(watchdog) {}

  // Queues a read whose errors become problems, and whose value, if it has one, goes to `use`.
  template <class Read, class Use>
  void read(const Subject& subject, Read read, Use use) {
    attempt(subject, std::move(read), [this, subject, use = std::move(use)](auto reading) {
      this->note(subject, reading.errors);
      if (reading.value) use(std::move(*reading.value));
    });
  }

  // As read(), but only if `cached` is due. Otherwise the value that was kept is used at once.
  template <class T, class Read, class Use>
  void refresh(const Subject& subject, Cached<T>& cached, const Fingerprint& key, Read read, Use use) {
    auto deliver = [this, subject, &cached, use = std::move(use)] {
      note(subject, cached.errors());
      if (cached.value()) use(*cached.value());
    };
    if (!cached.is_due(now, key)) return deliver();
    attempt(subject, std::move(read), [this, &cached, key, deliver = std::move(deliver)](Reading<T> reading) {
      cached.store(now, key, std::move(reading));
      deliver();
    });
  }

  // Queues a read whose whole Reading goes to `then`. Nothing is noted.
  template <class Read, class Then>
  void attempt(const Subject& subject, Read read, Then then) {
    using Outcome = decltype(reading_of(read()));
    const auto outcome = std::make_shared<Outcome>();
    watchdog_.add(
        {collector, subject.what, subject.device == nullptr ? 0 : subject.device->id, subject.instance},
        [outcome, read = std::move(read)] { *outcome = reading_of(read()); },
        [outcome, then = std::move(then)](std::optional<Error> error) {
          then(error ? Outcome{.errors = {std::move(*error)}} : std::move(*outcome));
        });
  }

  // Runs what is queued. A source calls it only if it needs the results before it returns.
  void run() { watchdog_.run(); }

  // Keeps the first problem for each collector, subject and cause.
  void note(const Subject& subject, const Error& error);
  void note(const Subject& subject, const std::vector<Error>& errors);

  const SamplerOptions& options;
  const Platform& platform;
  const TimePoint now;
  Snapshot& snapshot;
  Collector collector = Collector::Sysfs;  // Of the source whose turn it is.
  std::vector<SampledDevice> devices;
  bool is_recount = false;              // `devices` then has only the ones that need a recount.
  Count uverbs_references;              // Rises and falls with the number of opens, even without netlink.
  std::set<std::string> other_cgroups;  // To be read besides those of the processes.

  // From BPF, and empty without it.
  Count changes;          // Rises whenever an object of user space comes or goes.
  bool is_quiet = false;  // `changes` has not risen since the last poll or sample, and no call failed.
  bool is_brief = false;  // Who holds what is taken over from the last sample, and not read.
  bool may_rest = false;  // No poll is needed after this one until the Wakeup is stirred.
  struct Period {
    double from = 0;  // Unix times.
    double to = 0;
  };
  std::optional<Period> links_were_calm;    // No network interface's link changed in it.
  FindWatchedContext watched_context;       // For the sampler's thread only.
  std::function<bool(Pid)> reads_rings_of;  // Whether each failed work request of that process would be seen.
  std::map<Pid, uint64_t> mapping_counts;   // By the census, which spares reading /proc/PID/maps.

  // From /proc, once the sources have read. The hooks know a context by its descriptor.
  std::map<Pid, std::span<const OpenUverbs>> open_uverbs;

 private:
  Watchdog& watchdog_;
};

// The usual `use`: it puts the value in its place in the snapshot.
template <class Target>
auto into(Target& target) {
  return [&target](auto&& value) { target = std::forward<decltype(value)>(value); };
}

// A source overrides the steps that it takes part in; most need only read(). In each step the sources take
// turns in the order of sources.cc, and one's reads have run before the next one's turn.
//
// A long-lived source starts its thread in its constructor and joins it in its destructor. The thread pushes
// to an EventQueue, which wakes the sampling loop, and read() drains the queue into the snapshot.
class Source {
 public:
  virtual ~Source() = default;

  // Before a sample that may be brief: clears `is_brief` at any sign that who holds what has changed. It is
  // the hooks' source that sets it.
  virtual void look_for_change(Sample& /*sample*/) {}

  // Loads what takes much memory for a moment, before the hooks' maps take theirs.
  virtual void prepare(Sample& /*sample*/) {}

  // Counts each device's objects.
  virtual void count(Sample& /*sample*/) {}

  // Finds who holds the objects that were counted.
  virtual void find_holders(Sample& /*sample*/) {}

  // The two steps above are repeated at once for each device for which any source says so. Only that recount
  // runs expensive dumps, so that figures which are compared with each other are of nearly one instant.
  virtual bool needs_recount(const SampledDevice& /*device*/) const { return false; }

  // Reads all else that leaves the adapters alone.
  virtual void read(Sample& /*sample*/) {}

  // For work that needs what a later source of the list has read.
  virtual void combine(Sample& /*sample*/) {}

  // Does the reads that open a device or send firmware commands. The plan says which are safe and needed.
  virtual void complete(Sample& /*sample*/, const Plan& /*plan*/) {}

  // Between samples, about once a second unless all is at rest: fills in each device's `now` with the totals
  // that are cheap to read. They feed the peaks, and a jump in them brings a sample forward.
  virtual void poll(Sample& /*sample*/) {}
};

// What a long-lived source needs from the start. Both outlive the source.
struct SourceContext {
  const SamplerOptions& options;
  Wakeup& wakeup;
};

// A source is made only if one of its collectors is on. One that has several sets Sample::collector itself.
struct SourceType {
  std::vector<Collector> collectors;
  std::function<std::unique_ptr<Source>(const SourceContext&)> make;
};

template <std::derived_from<Source> T>
SourceType source_type(std::same_as<Collector> auto... collectors) {
  return {{collectors...}, []([[maybe_unused]] const SourceContext& context) -> std::unique_ptr<Source> {
            if constexpr (std::constructible_from<T, const SourceContext&>) {
              return std::make_unique<T>(context);
            } else {
              return std::make_unique<T>();
            }
          }};
}

}  // namespace verbscope
