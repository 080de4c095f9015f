// `verbscope check`
#include "agent/cli/commands/commands.h"
#include "agent/cli/leftovers.h"
#include "agent/cli/output.h"
#include "agent/cli/take_snapshot.h"
#include "agent/render/check_line.h"
#include "analysis/analyze.h"

namespace verbscope {
namespace {

// It runs before every job, so it reads only the devices' totals and their contexts, PDs and CQs. Listing QPs
// costs a firmware command for each, and listing MRs holds a lock that jobs take.
Invocation for_totals_only(Invocation invocation) {
  SamplerOptions& options = invocation.settings.sampler;
  for (const Collector costly :
       {Collector::Objects, Collector::Ports, Collector::Counters, Collector::QpStates})
    options.collectors.erase(costly);
  options.never_listed = {Resource::Qp, Resource::Srq, Resource::CmId};
  // The kernel keeps no total of the registered bytes.
  const auto limits_bytes = [](const LimitRule& rule) { return rule.registered_bytes.has_value(); };
  if (std::ranges::none_of(invocation.settings.policy.limits, limits_bytes))
    options.never_listed.insert(Resource::Mr);
  return invocation;
}

// The agent's sample can be older than the end of the job that filled the device.
std::function<bool(const LimitUse&)> compare_with_now(const Snapshot& sample, Settings settings) {
  std::erase_if(settings.sampler.collectors, [](Collector collector) {
    return collector != Collector::Sysfs && collector != Collector::Netlink;
  });
  return [&sample, now = read_host(settings)](const LimitUse& use) {
    const Device* earlier = find_by(sample.devices, &Device::name, use.device);
    const Device* device = find_by(now.devices, &Device::name, use.device);
    return earlier != nullptr && device != nullptr && still_holds(*earlier, *device, use);
  };
}

}  // namespace

ExitCode refuse_check(const Error& error, bool pass_or_fail) {
  print(check_line(Health::Unknown, error.message));
  return pass_or_fail ? kSuccess : kCannotTell;
}

ExitCode run_check(const Invocation& invocation) {
  const Invocation quick = for_totals_only(invocation);
  const auto taken = take_snapshot(quick);
  if (!taken) return refuse_check(taken.error(), invocation.pass_or_fail);

  Policy policy = invocation.settings.policy;
  policy.max_owners = UINT32_MAX;  // The line must name a real holder, and not "all other owners".
  const Report report = analyze(taken->snapshot, policy);
  NodeHealth node = health_of(report);
  if (node.health == Health::Critical) {
    CriticalOnlyIf conditions;
    if (taken->origin == Origin::Agent)
      conditions.is_current = compare_with_now(taken->snapshot, quick.settings);
    if (invocation.only_leftovers)
      conditions.leftovers =
          find_leftovers(report, quick.settings.sampler.paths.procfs, invocation.busy_users);
    node = health_of(report, conditions);
  }
  print(check_line(node, report));
  if (invocation.pass_or_fail) return node.health == Health::Critical ? kFailure : kSuccess;
  return static_cast<ExitCode>(node.health);
}

}  // namespace verbscope
