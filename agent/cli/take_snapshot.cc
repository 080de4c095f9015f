#include "agent/cli/take_snapshot.h"

#include "agent/daemon/maxima_file.h"
#include "agent/record/recorder.h"
#include "analysis/limits/planning.h"
#include "collectors/sampler.h"
#include "collectors/snapshot/file/file.h"

namespace verbscope {

// A command that runs once has no later sample to finish its work in, so it gets larger budgets.
Result<Snapshot> take_snapshot(const Invocation& invocation, const std::set<std::string>& other_cgroups) {
  if (!invocation.replay.empty()) {
    return load_snapshot(invocation.replay).map_error([](Error error) {
      if (error.cause == Cause::Absent)
        error.message += ". `verbscope snapshot FILE` saves one, and a running agent keeps the peak file.";
      return error;
    });
  }
  SamplerOptions options = invocation.settings.sampler;
  options.budget *= 3;
  options.firmware_commands *= 10;
  Sampler sampler(options, host_platform());
  Snapshot snapshot = sampler.read(other_cgroups);
  add_known_maxima(snapshot, invocation.settings);
  sampler.complete(snapshot, plan_follow_up(snapshot, invocation.settings.policy));
  add_stored_record(snapshot, invocation.settings);
  return snapshot;
}

}  // namespace verbscope
