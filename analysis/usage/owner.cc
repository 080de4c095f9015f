#include "analysis/usage/owner.h"

#include "analysis/usage/batch_jobs.h"
#include "base/text.h"

namespace verbscope {
namespace {

// "podU", or "kubepods-Q-podU_.slice" with anything after it. A static pod's UID has no dashes.
std::string pod_uid_in(std::string_view segment) {
  const size_t at = segment.starts_with("pod") ? 0 : segment.find("-pod");
  if (at == std::string_view::npos) return {};
  const auto rest = segment.substr(at == 0 && segment.starts_with("pod") ? 3 : at + 4);
  std::string uid(rest.substr(0, rest.find_first_of(".:")));
  std::ranges::replace(uid, '_', '-');
  return (uid.size() == 32 || uid.size() == 36) && consists_of(uid, "0123456789abcdef-") ? uid
                                                                                         : std::string();
}

// "job_42" below a Slurm folder. From Slurm 26.05 an id of "s" and 13 characters takes its place.
std::string slurm_job_in(std::string_view segment, std::string_view parent) {
  const bool in_scope = parent.ends_with("slurmstepd.scope");
  if (segment.starts_with("job_") && consists_of(segment.substr(4), "0123456789") &&
      (in_scope || parent.starts_with("uid_"))) {
    return std::string(segment.substr(4));
  }
  const bool is_sluid = in_scope && segment.size() == 14 && segment.front() == 's' &&
                        consists_of(segment.substr(1), "0123456789ABCDEFGHJKMNPQRSTVWXYZ");
  return is_sluid ? std::string(segment) : std::string();
}

// Segments are matched, never a prefix, and the innermost wins: paths may be nested or relative.
Owner from_path(std::string_view path) {
  Owner owner;
  std::string_view parent;
  for (const auto segment : split(path, '/')) {
    if (auto uid = pod_uid_in(segment); !uid.empty()) owner.pod_uid = std::move(uid);
    if (auto job = slurm_job_in(segment, parent); !job.empty()) owner.slurm_job_id = std::move(job);
    if (segment.ends_with(".service") || segment.ends_with(".scope")) owner.unit = segment;
    parent = segment;
  }
  return owner;
}

void name_pod(Owner& owner, const Process& process, std::span<const Pod> pods) {
  const Pod* pod = find_by(pods, &Pod::uid, owner.pod_uid);
  if (pod == nullptr) return;
  owner.pod_namespace = pod->name_space;
  owner.pod_name = pod->name;
  for (const Container& container : pod->containers) {
    const auto has_id = [&](const std::string& path) { return contains(path, container.id); };
    if (container.id.empty() ? owner.container_name.empty() : std::ranges::any_of(process.cgroups, has_id)) {
      owner.container_name = container.name;
    }
  }
}

// A container's cgroup is "docker-ID.scope", "libpod-ID.scope" or "nerdctl-ID.scope" under systemd, and else
// "docker/ID" or "libpod_parent/libpod-ID".
Launcher launcher_in(std::string_view path) {
  const Owner owner = from_path(path);
  if (!owner.pod_uid.empty()) return Launcher::Kubernetes;
  // user@UID.service is the manager of a user's session, and no program's own unit.
  const bool is_service = owner.unit.ends_with(".service") && !owner.unit.starts_with("user@");
  const Launcher manager = contains(path, "/user@") ? Launcher::UserSystemd : Launcher::Systemd;
  Launcher launcher = !owner.slurm_job_id.empty() ? Launcher::Slurm : is_service ? manager : Launcher::Shell;
  if (const auto job = launcher == Launcher::Slurm ? std::nullopt : batch_job_in(path, {}))
    launcher = job->launcher.value_or(launcher);
  for (const auto segment : split(path, '/')) {
    if (segment == "docker" || (segment.starts_with("docker-") && segment.ends_with(".scope")))
      return Launcher::Docker;
    if (segment.starts_with("libpod-")) return Launcher::Podman;
    if (segment.starts_with("nerdctl-") && segment.ends_with(".scope")) return Launcher::Nerdctl;
  }
  return launcher;
}

}  // namespace

Owner owner_of(const Process& process, const OwnerNames& names) {
  Owner owner;
  for (const std::string& path : process.cgroups) {
    const Owner seen = from_path(path);
    if (owner.pod_uid.empty()) owner.pod_uid = seen.pod_uid;
    if (owner.slurm_job_id.empty()) owner.slurm_job_id = seen.slurm_job_id;
    if (owner.unit.empty()) owner.unit = seen.unit;
    if (owner.batch_job_id.empty())
      owner.batch_job_id = batch_job_in(path, names.job_patterns).value_or(BatchJob()).id;
  }
  if (!owner.slurm_job_id.empty()) owner.batch_job_id.clear();
  if (owner.pod_uid.empty() && owner.job_id().empty()) {
    owner.comm = process.comm;
  } else {
    owner.unit.clear();
    name_pod(owner, process, names.pods);
  }
  return owner;
}

Launcher launcher_of(const std::vector<std::string>& cgroups) {
  Launcher launcher = Launcher::Shell;
  for (const std::string& path : cgroups) launcher = std::max(launcher, launcher_in(path));
  return launcher;
}

bool is_of_job(const Owner& owner, std::string_view jobs) {
  while (!jobs.empty() && !owner.job_id().empty()) {
    std::string_view job = take_until(jobs, ',');
    if (!owner.batch_job_id.empty() && names_batch_job(job, owner.batch_job_id)) return true;
    if (!owner.slurm_job_id.empty() && take_until(job, '.') == owner.slurm_job_id) return true;
  }
  return false;
}

bool is_of_pod(const Owner& owner, std::string_view pods) {
  if (owner.pod_uid.empty()) return false;
  const std::string full_name = owner.pod_namespace + "/" + owner.pod_name;
  while (!pods.empty()) {
    const std::string_view pod = take_until(pods, ',');
    if (pod == full_name || pod == owner.pod_name || pod == owner.pod_uid) return true;
  }
  return false;
}

}  // namespace verbscope
