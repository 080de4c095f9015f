#include "model/owner.h"

#include <fmt/core.h>

namespace verbscope {

std::array<std::string_view, kOwnerLabels.size()> Owner::label_values() const {
  return {name_of(scope), pod_namespace, pod_name, pod_uid, container_name,
          slurm_job_id,   batch_job_id,  unit,     comm};
}

std::string Owner::describe() const {
  if (scope == Scope::Kernel) return comm.empty() ? "the kernel" : "kernel module " + comm;
  if (scope == Scope::Unknown) return "unknown owner";
  if (scope == Scope::Other) return "another workload";
  if (!slurm_job_id.empty()) return "Slurm job " + slurm_job_id;
  if (!batch_job_id.empty()) return "batch job " + batch_job_id;
  if (!pod_uid.empty() && pod_name.empty()) return "pod " + pod_uid;
  if (!pod_uid.empty()) {
    return fmt::format("pod {}/{}{}", pod_namespace, pod_name,
                       container_name.empty() ? "" : " (" + container_name + ")");
  }
  const std::string name = comm.empty() ? "a nameless process" : comm;
  return unit.empty() ? name : name + " in " + unit;
}

}  // namespace verbscope
