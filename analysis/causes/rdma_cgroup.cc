// The causes `cgroup_handles` and `cgroup_objects`: the two limits in a cgroup's rdma.max.

#include "analysis/causes/rule.h"
#include "base/text.h"

namespace verbscope {

namespace {

template <LimitKind kKind>
Ruling test_rdma_cgroup(const Inquiry& inquiry, Event& event) {
  constexpr size_t kLongestPathKept = 1024;
  const FailedCall& call = inquiry.call;
  if (call.refused_by != kKind)
    return inquiry.is_unwatched_suspect(kKind) ? Ruling::NoSign : Ruling::RuledOut;
  if (call.quota) std::tie(event.used, event.limit) = std::tie(call.quota->used, call.quota->limit);
  if (call.limiting_cgroup.size() <= kLongestPathKept) event.cgroup = call.limiting_cgroup;
  return Ruling::Proven;
}

std::string rdma_cgroup_text(const Event& event) {
  const bool is_of_handles = event.limit_kind() == LimitKind::CgroupHandles;
  const auto* what = is_of_handles ? "contexts (hca_handle)" : "objects (hca_object)";
  if (!event.limit)
    return fmt::format("Its cgroup, or one above it, had reached its limit in rdma.max on {}.", what);
  return fmt::format("Its cgroup had reached a limit in rdma.max: {} allows {} {} on {}, and {} were in use.",
                     event.cgroup, *event.limit, what, event.device, event.used.value_or(0));
}

// The command gets pasted into a root shell, and a replayed snapshot can hold any path. Quoting keeps the
// path from the shell, and this keeps it from leading to another file.
bool stays_in_cgroup_tree(std::string_view path) {
  return path.starts_with('/') && std::ranges::count(split(path, '/'), "..") == 0;
}

Fix raise_rdma_max(const Event& event) {
  const char* key = event.limit_kind() == LimitKind::CgroupHandles ? "hca_handle" : "hca_object";
  const bool is_own_container = event.cgroup == "/";
  if (is_own_container || !stays_in_cgroup_tree(event.cgroup)) {
    return {fmt::format("From the host, raise `{}` of {} to {} in the `rdma.max` of {}.", key,
                        shell_word(event.device), raised_limit(event),
                        is_own_container ? "this container" : "its cgroup")};
  }
  return {"Raise the cgroup's limit:",
          fmt::format("echo {} > {}",
                      shell_quoted(fmt::format("{} {}={}", event.device, key, raised_limit(event))),
                      shell_quoted("/sys/fs/cgroup" + event.cgroup + "/rdma.max")),
          ". On cgroup v1, the file is under /sys/fs/cgroup/rdma."};
}

Fix rdma_cgroup_fix(const Event& event) {
  const bool is_of_contexts = event.limit_kind() == LimitKind::CgroupHandles;
  const UserFix for_user{.own = is_of_contexts
                                    ? "Open the device less often, or run fewer ranks on this node."
                                    : "Make fewer QPs, CQs and MRs, or run fewer ranks on this node.",
                         .request = fmt::format("Raise the job's cgroup limit on RDMA {} (rdma.max).",
                                                is_of_contexts ? "contexts" : "objects")};
  if (!event.limit)
    return privileged(
        {"Raise the limit in the `rdma.max` of the job's cgroup, or of the one above it that sets it."},
        for_user);
  Fix fix = raise_rdma_max(event);
  if (event.count > 0)
    fix.remark += " If the cgroup has ended with its job, raise the limit where it is set for new ones.";
  return privileged(fix, for_user);
}

template <LimitKind kKind>
CauseRule rdma_cgroup_rule() {
  return {.name = name_of(kKind),
          .test = test_rdma_cgroup<kKind>,
          .text = rdma_cgroup_text,
          .fix = rdma_cgroup_fix};
}

}  // namespace

CauseRule cgroup_handles_rule() { return rdma_cgroup_rule<LimitKind::CgroupHandles>(); }
CauseRule cgroup_objects_rule() { return rdma_cgroup_rule<LimitKind::CgroupObjects>(); }

}  // namespace verbscope
