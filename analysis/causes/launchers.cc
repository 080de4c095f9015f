#include "analysis/causes/launchers.h"

#include <fmt/core.h>

#include <cctype>

namespace verbscope {

namespace {

Fix unit_fix(std::string_view setting, const std::string& unit) {
  const std::string text = fmt::format("Add `{}` under `[Service]` in its unit", setting);
  if (unit.empty() || unit.starts_with('-')) return {text + ", and restart it."};
  return {text + ":", "systemctl edit " + shell_word(unit), ". Then restart it."};
}

// A user's services cannot exceed the limits of that user's own systemd.
Fix user_unit_fix(std::string_view setting) {
  return {
      fmt::format("It is a user's own service. As root, add `{}` under `[Service]`:", setting),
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
      return {
          "Raise the limit in the shell that starts the program:", setting.command,
          fmt::format(
              ". If that is not permitted, have `{}` added to /etc/security/limits.conf, and log in again.",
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
      return {fmt::format("Add `S_{0},H_{0}` to `execd_params`:", setting.grid_engine), "qconf -mconf", "."};
    case Launcher::Slurm:
      return {"Raise the limit in the job's script, before the program:", setting.command,
              fmt::format(". If that is not permitted, set `{}` in slurmd's unit.", setting.systemd)};
    case Launcher::Podman:
    case Launcher::Nerdctl:
    case Launcher::Docker:
      return {fmt::format("Start the container with `{} run --ulimit {}`.", name_of(launcher),
                          setting.container)};
    case Launcher::Kubernetes:
      return {"Raise the limit in the container's command, before the program:", setting.command,
              fmt::format(". If that is not permitted, set `{}` in the container runtime's unit.",
                          setting.systemd)};
  }
  return {};
}

// What raises the hard limit, in few enough words for one line. It follows a comma.
std::string request_for(const UlimitSetting& setting, Launcher launcher) {
  const auto set_in = [&](std::string_view unit) {
    return fmt::format("set `{}` in {}.", setting.systemd, unit);
  };
  switch (launcher) {
    case Launcher::Systemd:
      return set_in("the service's unit");
    case Launcher::UserSystemd:
      return set_in("user@.service");
    case Launcher::Slurm:
      return set_in("slurmd's unit");
    case Launcher::Torque:
      return set_in("pbs_mom.service");
    case Launcher::Lsf:
      return set_in("LSF's unit");
    case Launcher::Flux:
      return set_in("Flux's user@.service");
    case Launcher::Condor:
      return set_in("condor.service");
    case Launcher::Kubernetes:
      return set_in("the runtime's unit");
    case Launcher::Pbs:
      return fmt::format("put `{}` in limits.pbs_mom.", setting.command);
    case Launcher::GridEngine:
      return fmt::format("add `H_{}` to execd_params.", setting.grid_engine);
    default:
      return fmt::format("add `{}` to limits.conf.", setting.limits_conf);
  }
}

}  // namespace

std::string hard_limit_request(const UlimitSetting& setting, Launcher launcher) {
  std::string request = request_for(setting, launcher);
  request.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(request.front())));
  return request;
}

std::string_view place_for_ulimit(Launcher launcher) {
  if (launcher == Launcher::Shell) return "in the shell that starts the program";
  return is_container(launcher) ? "in the container's command, before the program"
                                : "in the job's script, before the program";
}

Fix ulimit_fix(const UlimitSetting& setting, Launcher launcher, const std::string& unit) {
  Fix fix = full_ulimit_fix(setting, launcher, unit);
  if (is_container(launcher) && launcher != Launcher::Kubernetes) return fix;
  if (is_service(launcher)) return privileged(fix, {.request = hard_limit_request(setting, launcher)});
  return privileged(
      fix, {.own = fmt::format(
                "Run `{}` {}. If it is refused there, {}: only an administrator can raise the hard limit.",
                setting.command, place_for_ulimit(launcher), setting.use_less),
            .request = "If refused, " + request_for(setting, launcher)});
}

}  // namespace verbscope
