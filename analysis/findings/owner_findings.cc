// Findings on one owner: its own limits, its memory, and contexts that it wastes.

#include <fmt/format.h>

#include "analysis/causes/causes.h"
#include "analysis/drivers/driver.h"
#include "analysis/findings/findings.h"
#include "analysis/usage/process_limits.h"

namespace verbscope {

namespace {

constexpr uint64_t kManyContexts = 8;
constexpr uint64_t kSmallMemlockBytes = uint64_t{64} << 20;

// What a process has of a limit of its own, as the end of a sentence about its owner.
std::string own_use_text(const LimitUse& use) {
  const Quota quota = use.quota.value_or(Quota());
  return fmt::format("{} of {}{}", amount_text(use, quota.used), amount_text(use, quota.limit),
                     use.device.empty() ? "" : " on " + use.device);
}

std::string contexts_brief(const Owner& owner, uint64_t contexts, const std::string& device) {
  return with_remark(owner.describe(), fmt::format("{} on {}", contexts, device));
}

void add_own_limits(Findings& findings, const Report& report, const OwnerReport& owner) {
  const std::string name = owner.owner.describe();
  for (const LimitUse& use : owner.limits) {
    if (use.ratio() < report.near) continue;
    findings.push_back(
        {.id = FindingId::NearLimit,
         .severity = use.ratio() >= kCriticalRatio ? Severity::Critical : Severity::Warning,
         .device = use.device,
         .limit = use.kind,
         .text = fmt::format("The limit on {} is {} in {}, with {}.", limit_name(use.kind),
                             use.ratio() >= 1 ? "reached" : "near", owner_text(owner), own_use_text(use)),
         .fix = limit_fix(use, report, owner.owner, owner.launcher),
         .brief = with_remark(name, own_use_text(use))});
  }
  if (!owner.memlock_limit_bytes || *owner.memlock_limit_bytes > kSmallMemlockBytes) return;
  const std::string limit = bytes_text(*owner.memlock_limit_bytes);
  findings.push_back(
      {.id = FindingId::SmallMemlock,
       .limit = LimitKind::Memlock,
       .text = fmt::format("A process of {} may lock only {} of memory (ulimit -l). Registered memory "
                           "counts against that, and on hardware so do QPs and CQs.",
                           owner_text(owner), limit),
       .fix = limit_fix({.kind = LimitKind::Memlock}, report, owner.owner, owner.launcher),
       .brief = with_remark(name, limit)});
}

// All-to-all, twice the ranks hold four times the QPs, so three times as much again must be free.
void add_queue_memory(Findings& findings, const Report& report, const OwnerReport& owner) {
  uint64_t bytes = 0;
  for (const auto& [device, usage] : owner.usage) bytes += usage.qp_bytes.value_or(0);
  const ProcessReport* process = find_by(report.processes, &ProcessReport::owner, owner.owner);
  if (process == nullptr || owner.processes < 2) return;
  for (const LimitUse& use : memory_limits(process->facts, report.cgroups, report.host)) {
    const Count room = use.room();
    if (!room || bytes <= *room / 3) continue;
    findings.push_back(
        {.id = FindingId::QueueMemory,
         .limit = LimitKind::Memory,
         .text = fmt::format("The {} processes of {} hold {} of QP buffers. If each rank connects to every "
                             "other, twice the ranks would hold {}, and only {} more is free {}. "
                             "`verbscope fit` tells how many fit.",
                             owner.processes, owner_text(owner), bytes_text(bytes), bytes_text(4 * bytes),
                             bytes_text(*room), use.cgroup.empty() ? "on the host" : "in their cgroup"),
         .fix = limit_fix(use, report, owner.owner, owner.launcher),
         .brief = with_remark(owner.owner.describe(), bytes_text(bytes))});
    return;
  }
}

void add_idle_contexts(Findings& findings, const OwnerReport& owner, const DeviceReport& device,
                       const Usage& usage) {
  const Count uar_limit = device.resources[Resource::Uar].limit;
  const bool fill_the_device = uar_limit && usage.idle_contexts >= std::max<uint64_t>(*uar_limit / 10, 1);
  if (usage.idle_contexts < kManyContexts && !fill_the_device) return;
  findings.push_back(
      {.id = FindingId::IdleContexts,
       .severity = uar_limit ? Severity::Warning : Severity::Info,
       .device = device.name,
       .text = fmt::format("{} of {} on {} are idle: they have no QP, CQ or MR.{}",
                           count_text(usage.idle_contexts, Resource::Context), owner_text(owner), device.name,
                           uar_limit ? " Each still takes a doorbell page (UAR)." : ""),
       .fix = privileged(
           {"Libraries such as librdmacm may open every device. Name the one to use (`UCX_NET_DEVICES`, "
            "`NCCL_IB_HCA`), upgrade rdma-core, or give the job only the /dev/infiniband nodes that it "
            "needs."},
           {.own = "Libraries may open every device. Name the one to use (`UCX_NET_DEVICES`, `NCCL_IB_HCA`).",
            .request = "Upgrade rdma-core, or give jobs only the devices that they need."}),
       .brief = contexts_brief(owner.owner, usage.idle_contexts, device.name)});
}

void add_many_contexts(Findings& findings, const OwnerReport& owner, const std::string& device,
                       const Usage& usage) {
  // A few may be closed between the list of contexts and that of descriptors.
  if (usage.closed_contexts >= kManyContexts) {
    findings.push_back(
        {.id = FindingId::LeakedContexts,
         .device = device,
         .text = fmt::format("{} of {} on {} have no open descriptor. That is a leak: the device was closed "
                             "while a queue of each was still mapped, so they and their objects live on "
                             "until the process ends.",
                             count_text(usage.closed_contexts, Resource::Context), owner_text(owner), device),
         .fix = {"Have the program destroy its QPs, CQs and completion channels before `ibv_close_device`. "
                 "Until then, restarting it frees them."},
         .brief = contexts_brief(owner.owner, usage.closed_contexts, device)});
  } else if (usage.contexts_per_process >= kManyContexts) {
    findings.push_back(
        {.id = FindingId::ManyContexts,
         .severity = Severity::Info,
         .device = device,
         .text =
             fmt::format("One process of {} has {} contexts on {}. Many contexts in one process have been "
                         "reported to get a lower message rate than as many processes; no cause is known.",
                         owner_text(owner), usage.contexts_per_process, device),
         .fix = {"Share one context among the threads, or compare with one process for each context."},
         .brief = contexts_brief(owner.owner, usage.contexts_per_process, device)});
  }
}

// Where nothing can show who holds a context, an unknown owner is no news.
void add_unknown_owner(Findings& findings, const Owner& owner, const DeviceReport& device,
                       const Usage& usage) {
  const uint64_t contexts = usage.used[Resource::Context].value_or(0);
  if (owner.scope != Scope::Unknown || device.driver->context_cost(contexts).value_or(0) == 0) return;
  findings.push_back(
      {.id = FindingId::UnknownOwner,
       .severity = Severity::Info,
       .device = device.name,
       .text = fmt::format("No process was found for {} on {}.", count_text(contexts, Resource::Context),
                           device.name),
       .fix = privileged(
           {"That is normal while a job exits. If it lasts, run as root in the host's PID namespace "
            "(`hostPID: true`)."},
           {.own = "None is needed while a job exits.",
            .request = "If it lasts, let the agent see all of the host's processes."})});
}

}  // namespace

void add_owner_findings(Findings& findings, const Report& report, const OwnerReport& owner) {
  add_own_limits(findings, report, owner);
  add_queue_memory(findings, report, owner);
  for (const auto& [name, usage] : owner.usage) {
    const DeviceReport& device = *find_by(report.devices, &DeviceReport::name, name);
    add_idle_contexts(findings, owner, device, usage);
    add_many_contexts(findings, owner, name, usage);
    add_unknown_owner(findings, owner.owner, device, usage);
  }
}

}  // namespace verbscope
