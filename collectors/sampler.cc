#include "collectors/sampler.h"

#include "collectors/failures/hooks.h"
#include "collectors/netlink/nldev.h"
#include "collectors/objects/census.h"
#include "collectors/verbs/probe.h"
#include "model/sanitize.h"

namespace verbscope {
namespace {

struct PastTotals {
  Totals sampled;  // In the last sample.
  Peaks peaks;
};

// --- Brief samples. While the hooks see no object come or go, who holds what need not be read again.
//
// Some changes pass no hook: a process's memory, open files, limits and cgroup, CM ids, and the kernel's own
// objects. So every eighth sample is full, and at least one in two minutes.
constexpr int kMostBriefSamples = 7;
constexpr auto kMostTimeBetweenFullSamples = std::chrono::seconds(122);  // A sample may be a moment late.

// take_over() must copy all that these collectors put into a snapshot.
bool is_left_out_when_brief(Collector collector) {
  constexpr std::array kLeftOut{Collector::Netlink,      Collector::Objects, Collector::Debugfs,
                                Collector::Procfs,       Collector::Cgroup,  Collector::Pods,
                                Collector::DebugSwitches};
  return std::ranges::count(kLeftOut, collector) != 0;
}

// What a sample could not read must be tried again, unless that is a lasting lack.
bool can_stand_in(const Snapshot& last, const Snapshot& next) {
  const auto may_pass = [](const Problem& problem) {
    return is_left_out_when_brief(problem.collector) && problem.kind != ErrorKind::Denied &&
           problem.kind != ErrorKind::Unavailable && problem.kind != ErrorKind::Absent;
  };
  const auto id_of = [](const Device& device) { return std::tie(device.name, device.sysfs_inode); };
  return std::ranges::equal(last.devices, next.devices, {}, id_of, id_of) &&
         std::ranges::none_of(last.problems, may_pass);
}

void take_over(const Snapshot& last, Snapshot& next) {
  for (size_t index = 0; index < last.devices.size(); ++index) {
    next.devices[index].now = last.devices[index].now;
    next.devices[index].inventory = last.devices[index].inventory;
    next.devices[index].firmware = last.devices[index].firmware;
  }
  next.holders_read_at = last.holders_read_at.value_or(last.taken_at);
  next.host = last.host;
  next.processes = last.processes;
  next.users = last.users;
  next.cgroups = last.cgroups;
  next.pods = last.pods;
  next.debug_switches = last.debug_switches;
  std::ranges::copy_if(last.problems, std::back_inserter(next.problems), is_left_out_when_brief,
                       &Problem::collector);
}

}  // namespace

Platform host_platform() {
  return {std::make_shared<Clock>(), open_rdma_netlink, make_verbs_prober, attach_failure_hooks, load_census};
}

Sampler::Sampler(SamplerOptions options, Platform platform, const std::vector<SourceType>& sources,
                 std::stop_token stop)
    : options_(std::move(options)),
      platform_(std::move(platform)),
      watchdog_(options_.budget + options_.timeout, std::move(stop)) {
  for (const auto& [collectors, make] : sources) {
    const auto is_on = [this](Collector collector) { return options_.on(collector); };
    if (std::ranges::any_of(collectors, is_on))
      sources_.emplace_back(collectors.front(), make({options_, wakeup_}));
  }
}

template <class Step>
void Sampler::take_turns(Sample& sample, Step step) {
  for (const auto& [collector, source] : sources_) {
    if (sample.is_brief && is_left_out_when_brief(collector)) continue;
    sample.collector = collector;
    std::invoke(step, *source, sample);
    sample.run();
  }
}

// The first count is cheap, and all that a steady sample needs. Where it shows a change, a second one runs
// the expensive dumps. Pinned memory is thus read before and after those, which tells how well the two agree.
void Sampler::recount(Sample& sample) {
  std::vector<SampledDevice> changed;
  for (const SampledDevice& device : sample.devices) {
    const auto asks = [&](const auto& entry) { return entry.second->needs_recount(device); };
    if (std::ranges::any_of(sources_, asks)) changed.push_back(device);
  }
  if (changed.empty()) return;
  std::swap(sample.devices, changed);
  sample.is_recount = true;
  take_turns(sample, &Source::count);
  take_turns(sample, &Source::find_holders);
  sample.is_recount = false;
  std::swap(sample.devices, changed);
}

void Sampler::decide_if_brief(Sample& sample, const Snapshot* last) {
  const TimePoint next_sample = sample.now + (sample.now - std::exchange(last_sample_, sample.now));
  if (last != nullptr && brief_samples_ < kMostBriefSamples &&
      next_sample - last_full_sample_ <= kMostTimeBetweenFullSamples &&
      can_stand_in(*last, sample.snapshot)) {
    for (const auto& [collector, source] : sources_) {
      if (collector != Collector::Failures && !sample.is_brief) continue;
      sample.collector = collector;
      source->look_for_change(sample);
    }
    sample.run();
    if (sample.is_brief) take_over(*last, sample.snapshot);
  }
  brief_samples_ = sample.is_brief ? brief_samples_ + 1 : 0;
  if (!sample.is_brief) last_full_sample_ = sample.now;
  may_rest_ &= sample.is_brief;
}

Snapshot Sampler::read(const std::set<std::string>& other_cgroups, std::shared_ptr<const Snapshot> last) {
  wakeup_.clear();
  watchdog_.start_sample();
  Snapshot snapshot{.taken_at = platform_.clock->unix_time()};
  Sample sample(options_, platform_, watchdog_, snapshot);
  sample.other_cgroups = other_cgroups;
  tracker_.discover(sample);
  decide_if_brief(sample, last.get());
  last.reset();  // On a very large node two snapshots at once would be much of the agent's memory.
  take_turns(sample, &Source::prepare);
  take_turns(sample, &Source::count);
  take_turns(sample, &Source::find_holders);
  if (!sample.is_brief) recount(sample);
  take_turns(sample, &Source::read);
  take_turns(sample, &Source::combine);
  return snapshot;
}

void Sampler::complete(Snapshot& snapshot, const Plan& plan) {
  Sample sample(options_, platform_, watchdog_, snapshot);
  sample.is_brief = was_brief();
  tracker_.attach(sample);
  take_turns(sample, [&plan](Source& source, Sample& same) { source.complete(same, plan); });
  for (const auto& [tracked, facts] : sample.devices) {
    auto& past = tracked.state<PastTotals>();
    past.sampled = facts.now;
    if (facts.is_being_calibrated()) past.peaks = {};
    past.peaks.note(facts.now, sample.now, options_.peak_window);
    facts.peak = past.peaks.highest();
  }
  tracker_.drop_vanished(sample);
  tracker_.note_use(snapshot);
  for (const Collector collector : options_.collectors)
    snapshot.collectors.push_back({collector, watchdog_.seconds_of(collector)});
  repair_text(snapshot);
}

Change Sampler::poll() {
  watchdog_.start_sample();
  Snapshot scratch{.taken_at = platform_.clock->unix_time()};  // Faults and times are a sample's to report.
  Sample sample(options_, platform_, watchdog_, scratch);
  tracker_.attach(sample);
  take_turns(sample, &Source::poll);
  may_rest_ = sample.may_rest;
  Change change = !sample.is_quiet && tracker_.has_changed(sample) ? Change::Jumped : Change::None;
  for (const auto& [tracked, facts] : sample.devices) {
    auto& past = tracked.state<PastTotals>();
    past.peaks.note(facts.now, sample.now, options_.peak_window);
    change = std::max(change, change_between(past.sampled, facts.now));
    if (facts.now.tracked[Resource::Context] == 0U) tracked.was_in_use = false;
  }
  return change;
}

}  // namespace verbscope
