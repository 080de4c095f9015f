// How a process's `ulimit` is raised, which depends on what started the process. In a container or a batch
// job the hard limit is the runtime's or the daemon's.
#pragma once

#include "model/fix.h"
#include "model/owner.h"

namespace verbscope {

// One limit with its new value, as each place spells it.
struct UlimitSetting {
  std::string command;      // "ulimit -n 4096"
  std::string limits_conf;  // "* - nofile 4096"
  std::string systemd;      // "LimitNOFILE=4096"
  std::string grid_engine;  // "DESCRIPTORS=4096"
  std::string container;    // "nofile=4096:4096"
  std::string use_less;     // "open fewer files"
};

// For Slurm and Kubernetes it is the advice that holds for any limit. `unit` matters only for systemd.
Fix ulimit_fix(const UlimitSetting& setting, Launcher launcher, const std::string& unit);

// One line for an administrator, with the setting that raises the hard limit.
std::string hard_limit_request(const UlimitSetting& setting, Launcher launcher);

// "in the job's script, before the program"
std::string_view place_for_ulimit(Launcher launcher);

inline bool is_service(Launcher launcher) {
  return launcher == Launcher::Systemd || launcher == Launcher::UserSystemd;
}

inline bool is_container(Launcher launcher) { return launcher >= Launcher::Podman; }

}  // namespace verbscope
