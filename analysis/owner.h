// Whom a process belongs to, by its cgroup.
#pragma once

#include <compare>
#include <string>
#include <vector>

#include "collectors/snapshot/snapshot.h"

namespace verbscope {

enum class Scope { Process, Kernel, Unknown, Other };

inline constexpr std::array<std::string_view, 8> kOwnerLabels{
    "scope", "pod_namespace", "pod_name", "pod_uid", "container_name", "slurm_job_id", "unit", "comm"};

// A field that does not apply is empty.
struct Owner {
  Scope scope = Scope::Process;
  std::string pod_namespace;
  std::string pod_name;
  std::string pod_uid;
  std::string container_name;
  std::string slurm_job_id;
  std::string unit;
  std::string comm;

  std::strong_ordering operator<=>(const Owner&) const = default;

  // In the order of kOwnerLabels.
  std::array<std::string_view, kOwnerLabels.size()> label_values() const;

  // Such as "pod team/trainer-0 (main)".
  std::string describe() const;
};

Owner owner_of(const Process& process, const std::vector<Pod>& pods);

}  // namespace verbscope
