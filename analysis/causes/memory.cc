// The cause `memory`: the host, or the process's cgroup, had too little of it.

#include "analysis/causes/launchers.h"
#include "analysis/causes/rule.h"
#include "analysis/usage/process_limits.h"

namespace verbscope {

namespace {

// The kernel's OOM killer ended the process during the call. Its value is the text "oom".
constexpr std::string_view kKilledBy = "killed_by";

// The kernel does not note which limit its OOM killer acted for, and by the time of the sample the victim has
// freed its memory. So the smallest limit above the process is given as what it had, and not as the cause.
Ruling blame_oom_kill(const std::vector<LimitUse>& limits, Event& event) {
  event.add_fact(kKilledBy, "oom");
  for (const LimitUse& use : limits) {
    if (use.cgroup.empty() || !use.quota || (event.limit && *event.limit <= use.quota->limit)) continue;
    event.limit = use.quota->limit;
    event.cgroup = use.cgroup;
  }
  return Ruling::Proven;
}

Ruling test_memory(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  if (call.was_oom_killed)
    return blame_oom_kill(
        memory_limits({.memory_cgroup = call.memory_cgroup}, inquiry.now.cgroups, inquiry.now.host), event);
  if (call.call != kRegisterCall || call.error != "ENOMEM" || !call.requested_bytes ||
      inquiry.may_have_met_unwatched_limit())
    return Ruling::NoSign;
  const auto use = inquiry.memory_limit_in_the_way();
  if (!use || !use->quota) return Ruling::NoSign;
  std::tie(event.used, event.limit, event.cgroup) =
      std::tie(use->quota->used, use->quota->limit, use->cgroup);
  return Ruling::Inferred;
}

std::string memory_text(const Event& event) {
  if (event.fact(kKilledBy) != nullptr) {
    return "Memory ran out, and the kernel killed the process during the call." +
           (event.limit ? fmt::format(" The cgroup {} may use {}.", event.cgroup, bytes_text(*event.limit))
                        : "");
  }
  return fmt::format("Registering makes all of that memory resident, and only {} was free {}.",
                     bytes_text(minus(event.limit.value_or(0), event.used.value_or(0))),
                     event.cgroup.empty() ? "on the host" : "in the cgroup " + event.cgroup);
}

std::string_view memory_setting_of(Launcher launcher) {
  switch (launcher) {
    case Launcher::Kubernetes:
      return "resources.limits.memory";
    case Launcher::Slurm:
      return "--mem";
    case Launcher::Pbs:
    case Launcher::Torque:
      return "-l mem=";
    case Launcher::Lsf:
      return "-M";
    case Launcher::GridEngine:
      return "-l h_vmem=";
    case Launcher::Condor:
      return "request_memory";
    default:
      return is_container(launcher) ? "--memory" : "MemoryMax=";
  }
}

Fix memory_fix(const Event& event) {
  const std::string_view setting = memory_setting_of(event.launcher.value_or(Launcher::Shell));
  if (!event.cgroup.empty())
    return {fmt::format("Raise the job's memory limit (`{}`), or use shorter queues and register less.",
                        setting)};
  if (event.fact(kKilledBy) != nullptr) {  // A job's cgroup can be gone before the sample.
    return privileged(
        {fmt::format(
            "If the job has a memory limit (`{}`), raise it. `dmesg` tells whether that or the host's "
            "memory ran out.",
            setting)},
        {.own = fmt::format("If the job has a memory limit (`{}`), raise it.", setting),
         .request = "See in the kernel log whether the node itself ran out of memory."});
  }
  return {"Use fewer ranks on this host, shorter queues, or a transport with fewer QPs (UD, XRC or DC)."};
}

}  // namespace

CauseRule memory_rule() {
  return {.name = "memory", .test = test_memory, .text = memory_text, .fix = memory_fix};
}

}  // namespace verbscope
