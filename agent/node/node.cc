#include "agent/node/node.h"

#include "analysis/analyze.h"
#include "analysis/usage/planning.h"

namespace verbscope {

namespace {

std::string why_hooks_are_missing(const Snapshot& snapshot, const SamplerOptions& options) {
  if (snapshot.calls) return "";
  if (!options.on(Collector::Failures)) return "its failures collector is switched off";
  const Problem* problem = find_by(snapshot.problems, &Problem::collector, Collector::Failures);
  return problem != nullptr ? problem->message : "path.sysfs is not this kernel's sysfs";
}

}  // namespace

Node::Node(Settings settings, std::stop_token stop, Platform platform, const std::vector<SourceType>& sources)
    : settings_(std::move(settings)),
      stop_(std::move(stop)),
      sampler_(settings_.sampler, std::move(platform), sources, stop_) {}

Sampled Node::sample(Extras extras) {
  const Policy& policy = settings_.policy;
  Snapshot snapshot = sampler_.read(extras.cgroups, std::move(extras.last));
  for (Device& device : snapshot.devices) {
    const Device* known = find_by(known_devices, &Device::sysfs_inode, device.sysfs_inode);
    if (known != nullptr && !device.probe && settings_.sampler.on(Collector::Verbs))
      device.probe = known->probe;
  }
  Plan plan = plan_follow_up(snapshot, policy);
  plan.rereads_ports |= extras.ports;
  plan.lists_cgroups = extras.workloads;
  sampler_.complete(snapshot, plan);
  if (stop_.stop_requested()) return {};

  Measurement now = measure(snapshot, policy);
  const Step step = step_for(snapshot);
  Advanced next = advance(std::move(history), snapshot, now, earlier_, step);
  history = std::move(next.history);
  earlier_ = std::move(next.earlier);
  History recent = recent_part_of(history, snapshot.taken_at);
  Report report = judge(std::move(now), recent);
  return {{std::move(snapshot), std::move(recent)},
          std::move(report),
          std::move(next.new_failures),
          std::move(next.new_device_events),
          next.urgency};
}

Step Node::step_for(const Snapshot& snapshot) {
  const SamplerOptions& options = settings_.sampler;
  const TimePoint now = sampler_.clock().now();
  Step step{.elapsed_seconds = Seconds(now - std::exchange(last_step_, now).value_or(now)).count(),
            .keep_seconds = Seconds(settings_.failures_keep).count(),
            .wants_device = [&options](const std::string& name) { return options.wants_device(name); }};
  // A node that has had no RDMA device has nothing to record.
  if (options.keeps_running && (!snapshot.devices.empty() || history.recorder)) {
    step.recorder = {.why_blind = why_hooks_are_missing(snapshot, options),
                     .why_unsaved = why_unsaved,
                     .sees_rdma_cm = snapshot.calls && snapshot.calls->sees_rdma_cm,
                     .sees_running_rings = snapshot.calls && snapshot.calls->sees_running_rings,
                     .leaves_devices_out = options.leaves_devices_out()};
  }
  return step;
}

}  // namespace verbscope
