// The cause `memlock`: the process's limit on locked memory, `ulimit -l`.

#include "analysis/causes/launchers.h"
#include "analysis/causes/rule.h"

namespace verbscope {

namespace {

// A number of bytes, or the text "unlimited".
constexpr std::string_view kHardLimit = "hard_limit";

Ruling test_memlock(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  if (call.refused_by != LimitKind::Memlock)
    return inquiry.is_unwatched_suspect(LimitKind::Memlock) ? Ruling::NoSign : Ruling::RuledOut;
  if (call.quota) std::tie(event.used, event.limit) = std::tie(call.quota->used, call.quota->limit);
  event.facts.push_back(
      {std::string(kHardLimit), call.memlock_hard_limit, call.memlock_hard_limit ? "" : "unlimited"});
  return Ruling::Proven;
}

std::string memlock_text(const Event& event) {
  return fmt::format(
      "The call would have taken the process past its limit on locked memory (ulimit -l): it may lock {}, "
      "and had locked {}.{}",
      bytes_text(event.limit.value_or(0)), bytes_text(event.used.value_or(0)),
      event.call == kMapCall ? " A mapping counts against that limit once a process has called mlockall."
                             : "");
}

UlimitSetting no_limit() {
  return {.command = "ulimit -l unlimited",
          .limits_conf = "* - memlock unlimited",
          .systemd = "LimitMEMLOCK=infinity",
          .grid_engine = "MEMORYLOCKED=infinity",
          .use_less = "register less memory"};
}

std::string command_for(Count bytes) {
  return "ulimit -l " + (bytes ? std::to_string(*bytes / 1024) : "unlimited");
}

// A process may raise its soft limit up to its hard one. Slurm, for one, gives a job the soft limit of the
// shell that submitted it, under the hard limit of slurmd.
Fix soft_limit_fix(Count hard, Launcher launcher) {
  return {fmt::format("The hard limit is {}, so no administrator is needed. Run this {}:",
                      hard ? bytes_text(*hard) : "unlimited", place_for_ulimit(launcher)),
          command_for(hard),
          launcher == Launcher::Slurm ? ". Slurm hands on the limit of the shell that submits a job, unless "
                                        "slurm.conf has `PropagateResourceLimitsExcept=MEMLOCK`."
                                      : "."};
}

// For a hard limit that is known to be too low, past which no `ulimit` of the user's gets.
UserFix fix_under_hard_limit(const Event& event, uint64_t hard, Launcher launcher) {
  std::string own =
      fmt::format("Register less memory. The hard limit is {}, and only an administrator can raise it.",
                  bytes_text(hard));
  if (event.limit < hard)
    own += fmt::format(" To get that much, run `{}` {}.", command_for(hard), place_for_ulimit(launcher));
  if (launcher == Launcher::Kubernetes)
    own += " A container that runs as root is exempt with `IPC_LOCK` in `securityContext.capabilities.add`.";
  return {.own = own, .request = hard_limit_request(no_limit(), launcher)};
}

// Whatever the hard limit is.
Fix launchers_fix(const Event& event, Launcher launcher) {
  Fix usual = ulimit_fix(no_limit(), launcher, event.owner.unit);
  switch (launcher) {
    case Launcher::Slurm:
      return {
          .text =
              "Set `LimitMEMLOCK=infinity` in slurmd's unit and `PropagateResourceLimitsExcept=MEMLOCK` in "
              "slurm.conf; `ulimit -l` in a job should then say unlimited.",
          .for_user = usual.for_user};
    case Launcher::Podman:
      return privileged(
          {"Start the container with `podman run --ulimit memlock=-1:-1`. Without root, the user's own limit "
           "must be raised first, in /etc/security/limits.conf."},
          {.own = "Start the container with `podman run --ulimit memlock=-1:-1`.",
           .request = "If refused, add `* - memlock unlimited` to limits.conf."});
    case Launcher::Nerdctl:
    case Launcher::Docker:
      return {
          fmt::format("Start the container with `{} run --ulimit memlock=-1`, or, if it runs as root, with "
                      "`--cap-add IPC_LOCK`.",
                      name_of(launcher))};
    case Launcher::Kubernetes:
      return privileged(
          {"Add `IPC_LOCK` to `securityContext.capabilities.add` (it works only for root), or set "
           "`LimitMEMLOCK=infinity` in the container runtime's unit, which lifts `ulimit -l`."},
          {.own = "If the container runs as root, add `IPC_LOCK` to `securityContext.capabilities.add`.",
           .request = hard_limit_request(no_limit(), launcher)});
    default:
      return usual;
  }
}

Fix memlock_fix(const Event& event) {
  const Launcher launcher = event.launcher.value_or(Launcher::Shell);
  const Fact* hard = event.fact(kHardLimit);
  Fix fix = launchers_fix(event, launcher);
  if (hard == nullptr || is_service(launcher)) return fix;
  const uint64_t needed =
      std::max(raised_limit(event), event.used.value_or(0) + event.requested_bytes.value_or(0));
  if (!hard->number || hard->number >= needed) return soft_limit_fix(hard->number, launcher);
  // Whoever starts a container outside Kubernetes sets its hard limit.
  if (is_container(launcher) && launcher != Launcher::Kubernetes) return fix;
  if (launcher == Launcher::Shell) {
    fix = {fmt::format("The hard limit is {}. Add `{}` to /etc/security/limits.conf, and log in again.",
                       bytes_text(*hard->number), no_limit().limits_conf)};
  }
  return privileged(fix, fix_under_hard_limit(event, *hard->number, launcher));
}

}  // namespace

CauseRule memlock_rule() {
  return {.name = "memlock", .test = test_memlock, .text = memlock_text, .fix = memlock_fix};
}

}  // namespace verbscope
