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

Snapshot Sampler::read(const std::set<std::string>& other_cgroups) {
  wakeup_.clear();
  watchdog_.start_sample();
  Snapshot snapshot{.taken_at = platform_.clock->unix_time()};
  Sample sample(options_, platform_, watchdog_, snapshot);
  sample.other_cgroups = other_cgroups;
  tracker_.discover(sample);
  take_turns(sample, &Source::count);
  take_turns(sample, &Source::find_holders);
  recount(sample);
  take_turns(sample, &Source::read);
  take_turns(sample, &Source::combine);
  return snapshot;
}

void Sampler::complete(Snapshot& snapshot, const Plan& plan) {
  Sample sample(options_, platform_, watchdog_, snapshot);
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
  Snapshot scratch;  // Faults and times are a sample's to report.
  Sample sample(options_, platform_, watchdog_, scratch);
  tracker_.attach(sample);
  take_turns(sample, &Source::poll);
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
