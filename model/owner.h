// Whom a process belongs to, and what started it. analysis/usage/owner.h works both out; the record of
// failures stores them, because the process is gone by the time that they are asked for.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace verbscope {

using Pid = uint32_t;

// `Other` is the sum of the small owners in the metrics, and elsewhere one whose name the reader may not
// know.
enum class Scope { Process, Kernel, Unknown, Other };

inline constexpr std::array kScopeNames{"process", "kernel", "unknown", "other"};
constexpr std::string_view name_of(Scope scope) { return kScopeNames.at(static_cast<size_t>(scope)); }

inline constexpr std::array<std::string_view, 9> kOwnerLabels{
    "scope",        "pod_namespace", "pod_name", "pod_uid", "container_name",
    "slurm_job_id", "batch_job_id",  "unit",     "comm"};

// A field that does not apply is empty.
struct Owner {
  Scope scope = Scope::Process;
  std::string pod_namespace;
  std::string pod_name;
  std::string pod_uid;
  std::string container_name;
  std::string slurm_job_id;
  std::string batch_job_id;  // Of any other scheduler.
  std::string unit;
  std::string comm;  // With the scope of the kernel, a module.

  std::strong_ordering operator<=>(const Owner&) const = default;

  // In the order of kOwnerLabels.
  std::array<std::string_view, kOwnerLabels.size()> label_values() const;

  const std::string& job_id() const { return slurm_job_id.empty() ? batch_job_id : slurm_job_id; }

  // Such as "pod team/trainer-0 (main)".
  std::string describe() const;
};

// It decides where a limit is raised. A later one here can run within an earlier one.
enum class Launcher {
  Shell,
  Systemd,
  UserSystemd,
  Pbs,
  Torque,
  Lsf,
  Flux,
  GridEngine,
  Condor,
  Slurm,
  Podman,
  Nerdctl,
  Docker,
  Kubernetes
};

inline constexpr std::array kLauncherNames{"shell",  "systemd", "user_systemd", "pbs",       "torque",
                                           "lsf",    "flux",    "grid_engine",  "htcondor",  "slurm",
                                           "podman", "nerdctl", "docker",       "kubernetes"};
constexpr std::string_view name_of(Launcher launcher) {
  return kLauncherNames.at(static_cast<size_t>(launcher));
}

}  // namespace verbscope
