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

// A process may raise its soft limit up to its hard one. Slurm, for one, gives a job the soft limit of the
// shell that submitted it, under the hard limit of slurmd.
std::optional<Fix> soft_limit_fix(const Event& event, Launcher launcher) {
  const Fact* hard = event.fact(kHardLimit);
  const bool runs_no_script = launcher == Launcher::Systemd || launcher == Launcher::UserSystemd;
  if (hard == nullptr || runs_no_script) return std::nullopt;
  const uint64_t needed =
      std::max(raised_limit(event), event.used.value_or(0) + event.requested_bytes.value_or(0));
  if (hard->number && hard->number < needed) return std::nullopt;
  const std::string_view place = launcher == Launcher::Shell ? "before the program"
                                 : is_container(launcher) ? "in the container's command, before the program"
                                                          : "in the job's script, before the program";
  return Fix{fmt::format("The hard limit is {}, so no administrator is needed. Run",
                         hard->number ? bytes_text(*hard->number) : "unlimited"),
             "ulimit -l " + (hard->number ? std::to_string(*hard->number / 1024) : "unlimited"),
             fmt::format(" {}.{}", place,
                         launcher == Launcher::Slurm
                             ? " Slurm hands on the limit of the shell that submits a job, unless slurm.conf "
                               "has `PropagateResourceLimitsExcept=MEMLOCK`."
                             : "")};
}

Fix memlock_fix(const Event& event) {
  const Launcher launcher = event.launcher.value_or(Launcher::Shell);
  if (auto fix = soft_limit_fix(event, launcher)) return *fix;
  switch (launcher) {
    case Launcher::Slurm:
      return privileged(
          {"Set `LimitMEMLOCK=infinity` in slurmd's unit and `PropagateResourceLimitsExcept=MEMLOCK` in "
           "slurm.conf; `ulimit -l` in a job should then say unlimited."},
          {.own = "Run `ulimit -l unlimited` before `sbatch` and in the job's script. If that is not "
                  "permitted, register less memory.",
           .request = "Lift the limit on locked memory (ulimit -l) for Slurm's jobs."});
    case Launcher::Podman:
      return privileged(
          {"Start the container with `podman run --ulimit memlock=-1:-1`. Without root, the user's own limit "
           "must be raised first, in /etc/security/limits.conf."},
          {.own = "Start the container with `podman run --ulimit memlock=-1:-1`.",
           .request = "If that is refused, lift this user's limit on locked memory."});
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
           .request = "Lift the container runtime's limit on locked memory (ulimit -l)."});
    default:
      return ulimit_fix({.command = "ulimit -l unlimited",
                         .limits_conf = "* - memlock unlimited",
                         .systemd = "LimitMEMLOCK=infinity",
                         .grid_engine = "MEMORYLOCKED=infinity"},
                        launcher, event.owner.unit);
  }
}

}  // namespace

CauseRule memlock_rule() {
  return {.name = "memlock", .test = test_memlock, .text = memlock_text, .fix = memlock_fix};
}

}  // namespace verbscope
