#include "analysis/causes/launchers.h"

#include <fmt/core.h>

namespace verbscope {

namespace {

Fix unit_fix(std::string_view setting, const std::string& unit) {
  const std::string text = fmt::format("Add `{}` under `[Service]` in its unit", setting);
  if (unit.empty() || unit.starts_with('-')) return {text + ", and restart it."};
  return {text + ":", "systemctl edit " + shell_word(unit), ", and restart it."};
}

// A user's services cannot exceed the limits of that user's own systemd.
Fix user_unit_fix(std::string_view setting) {
  return {
      fmt::format("It is a user's own service. As root, add `{}` under `[Service]` with", setting),
      "systemctl edit user@.service",
      ". Once that user's systemd has restarted, add the same to the service with `systemctl --user edit`."};
}

// A job inherits the limits of the scheduler's daemon on the node.
Fix daemon_fix(std::string_view setting, std::string_view unit) {
  return {fmt::format("On the node, add `{}` under `[Service]` in {}, and restart it.", setting, unit)};
}

Fix full_ulimit_fix(const UlimitSetting& setting, Launcher launcher, const std::string& unit) {
  switch (launcher) {
    case Launcher::Shell:
      return {"Run", setting.command,
              fmt::format(" before the program. If that is not permitted, have `{}` added to "
                          "/etc/security/limits.conf, and log in again.",
                          setting.limits_conf)};
    case Launcher::Systemd:
      return unit_fix(setting.systemd, unit);
    case Launcher::UserSystemd:
      return user_unit_fix(setting.systemd);
    case Launcher::Pbs:
      return {
          fmt::format("Put `{}` in $PBS_EXEC/lib/init.d/limits.pbs_mom on the node, and restart pbs_mom, "
                      "whose limits the jobs inherit.",
                      setting.command)};
    case Launcher::Torque:
      return daemon_fix(setting.systemd, "pbs_mom.service");
    case Launcher::Lsf:
      return daemon_fix(setting.systemd, "the unit that starts LSF's daemons");
    case Launcher::Flux:
      return daemon_fix(setting.systemd, "user@UID.service of the user flux");
    case Launcher::Condor:
      return daemon_fix(setting.systemd, "HTCondor's condor.service");
    case Launcher::GridEngine:
      return {fmt::format("Add `S_{0},H_{0}` to `execd_params`, with", setting.grid_engine), "qconf -mconf",
              "."};
    case Launcher::Slurm:
      return {"Run", setting.command,
              fmt::format(
                  " before `srun`, which passes it on. If that is not permitted, set `{}` in slurmd's unit.",
                  setting.systemd)};
    case Launcher::Podman:
    case Launcher::Nerdctl:
    case Launcher::Docker:
      return {fmt::format("Start the container with `{} run --ulimit {}`.", name_of(launcher),
                          setting.container)};
    case Launcher::Kubernetes:
      return {"Have the container's command run", setting.command,
              fmt::format(" first. If that is not permitted, set `{}` in the container runtime's unit.",
                          setting.systemd)};
  }
  return {};
}

}  // namespace

Fix ulimit_fix(const UlimitSetting& setting, Launcher launcher, const std::string& unit) {
  Fix fix = full_ulimit_fix(setting, launcher, unit);
  if (is_container(launcher) && launcher != Launcher::Kubernetes) return fix;
  if (launcher == Launcher::Systemd || launcher == Launcher::UserSystemd)
    return privileged(fix, {.request = fmt::format("Give the service the limit `{}`.", setting.command)});
  const char* place = launcher == Launcher::Shell        ? ""
                      : launcher == Launcher::Kubernetes ? " in the container's command,"
                                                         : " in the job's script,";
  return privileged(fix, {.own = fmt::format("Run `{}`{} before the program.", setting.command, place),
                          .request = fmt::format("If that is refused, permit `{}`.", setting.command)});
}

}  // namespace verbscope
