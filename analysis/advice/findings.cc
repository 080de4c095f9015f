#include "analysis/advice/findings.h"

#include <fmt/core.h>

#include "analysis/advice/failure_advice.h"
#include "analysis/advice/fixes.h"
#include "analysis/advice/launcher_fixes.h"
#include "analysis/advice/port_findings.h"
#include "analysis/advice/wording.h"
#include "analysis/failures/summary.h"
#include "analysis/limits/fullness.h"
#include "analysis/limits/process_limits.h"

namespace verbscope {
namespace {

constexpr uint64_t kManyContexts = 8;
constexpr uint64_t kSmallUarLimit = 512;
constexpr uint64_t kUsualBarBytes = uint64_t{32} << 20;
constexpr uint64_t kSmallMemlockBytes = uint64_t{64} << 20;
constexpr double kFloodLinesPerSecond = 10;

Severity severity_of(const LimitUse& use) {
  return use.ratio() >= kCriticalRatio ? Severity::Critical : Severity::Warning;
}

class Finder {
 public:
  explicit Finder(const Report& report) : report_(report) {}

  std::vector<Finding> find() && {
    failures();
    for (const DeviceReport& device : report_.devices) {
      shared_limits(device);
      recent_peaks(device);
      refusals(device);
      small_bar(device);
      for (Finding& finding : port_findings(device)) add(std::move(finding));
    }
    for (const OwnerReport& owner : report_.owners) {
      own_limits(owner);
      queue_memory(owner);
      for (const auto& [device, usage] : owner.usage) contexts(owner.owner, device, usage);
    }
    logging();
    for (const Problem& problem : report_.problems) {
      add({FindingId::SourceUnreadable,
           is_fault(problem.cause) ? Severity::Warning : Severity::Info,
           problem.device,
           {},
           problem_text(problem),
           problem_fix(problem)});
    }
    std::ranges::stable_sort(findings_, {}, &Finding::severity);
    return std::move(findings_);
  }

 private:
  void add(Finding finding) { findings_.push_back(std::move(finding)); }

  std::string largest_holder(const std::string& device, Resource resource) const {
    const OwnerReport* largest = nullptr;
    uint64_t most = 0;
    for (const OwnerReport& owner : report_.owners) {
      const uint64_t held = owner.count(device, resource);
      if (held <= most) continue;
      most = held;
      largest = &owner;
    }
    return largest == nullptr
               ? ""
               : fmt::format(" The most, {}, are held by {}.", most, largest->owner.describe());
  }

  void failures() {
    for (const FailureGroup& group : group_failures(report_.record.failures)) {
      const RecordedFailure& failure = *group.first;
      add({FindingId::FailedCall, failure.wall ? Severity::Critical : Severity::Warning, failure.device,
           failure.wall,
           fmt::format("{} {} ago: {}{}. {}", what_failed(failure),
                       duration_text(report_.taken_at - group.last_time), failure.owner.describe(),
                       group.entries > 1 ? fmt::format(", {} processes", group.entries) : "",
                       why_it_failed(failure)),
           failure_fix(failure)});
    }
  }

  void shared_limits(const DeviceReport& device) {
    for (const LimitUse& use : device.limits) {
      if (use.ratio() < report_.near) continue;
      std::string text = fmt::format("Wall {}: {} are in use.", name_of(use.kind), use_text(use));
      const Count contexts = device.resources[Resource::Context].headroom;
      if (use.kind == LimitKind::Uar && contexts) {
        text += fmt::format(" There is room for {}{}.", count_text(*contexts, Resource::Context),
                            device.uar_room_is_upper_bound ? " at most" : "");
        if (const auto what_fails = device.driver->what_fails_without_uars(); !what_fails.empty())
          text.append(" ").append(what_fails);
      }
      if (use.resource) text += largest_holder(device.name, *use.resource);
      const Severity severity = is_by_design(use, device) ? Severity::Info : severity_of(use);
      add({FindingId::NearLimit, severity, device.name, use.kind, text, limit_fix(use, report_)});
    }
  }

  void recent_peaks(const DeviceReport& device) {
    for (LimitUse use : device.limits) {
      if (!use.resource || !use.quota || use.ratio() >= report_.near || is_by_design(use, device)) continue;
      use.quota->used = device.resources[*use.resource].peak.value_or(0);
      if (use.ratio() < report_.near) continue;
      add({FindingId::RecentPeak, Severity::Warning, device.name, use.kind,
           fmt::format(
               "Wall {}: {} were in use a short while ago. `verbscope status --replay` shows who held them.",
               name_of(use.kind), use_text(use)),
           limit_fix(use, report_)});
    }
  }

  void refusals(const DeviceReport& device) {
    for (const Resource resource : kResources) {
      const uint64_t refused = device.resources[resource].refusals.value_or(0);
      if (refused == 0) continue;
      const bool is_uar = resource == Resource::Uar;
      const LimitUse use{is_uar ? LimitKind::Uar : LimitKind::Device, device.name, resource, "", {}};
      const Figure& figure = device.resources[resource];
      Fix fix = limit_fix(use, report_);
      std::string meaning =
          fmt::format("The real limit may be below the {} one.", is_uar ? "derived" : "reported");
      if (figure.basis == Basis::Observed) {
        meaning = fmt::format("It refused with {} in use, which is now taken as the limit.",
                              figure.limit.value_or(0));
      } else {
        fix.remark += " Set the real limit under `limits` in the config file, once it is known.";
      }
      add({FindingId::FirmwareRefusals, Severity::Warning, device.name, use.kind,
           fmt::format("The firmware of {} has refused {} since its driver was loaded. {}", device.name,
                       count_text(refused, resource), meaning),
           fix});
    }
  }

  void small_bar(const DeviceReport& device) {
    const Figure& uars = device.resources[Resource::Uar];
    if (!uars.limit || *uars.limit >= kSmallUarLimit || uars.basis == Basis::Configured || !device.bar_bytes)
      return;
    if (device.bar_bytes >= kUsualBarBytes) return;  // With 64 KiB pages that gives 508, on every such node.
    add({FindingId::SmallBar, Severity::Warning, device.name, LimitKind::Uar,
         fmt::format(
             "The BAR of {} is only {}, which gives {}, or about {} with a QP each.", device.name,
             bytes_text(device.bar_bytes.value_or(0)), count_text(*uars.limit, Resource::Uar),
             count_text(*uars.limit / std::max<uint64_t>(device.uars_per_context, 1), Resource::Context)),
         uar_fix(device.identity, 2)});
  }

  void own_limits(const OwnerReport& owner) {
    for (const LimitUse& use : owner.limits) {
      if (use.ratio() < report_.near) continue;
      add({FindingId::NearLimit, severity_of(use), use.device, use.kind,
           fmt::format("Wall {}: {} is at {}.", name_of(use.kind), owner.owner.describe(), use_text(use)),
           limit_fix(use, report_, owner.owner, owner.launcher)});
    }
    if (owner.memlock_limit_bytes && *owner.memlock_limit_bytes <= kSmallMemlockBytes) {
      add({FindingId::SmallMemlock, Severity::Warning, "", LimitKind::Memlock,
           fmt::format(
               "The memlock limit of {} is only {}. MRs count against it, and on hardware so do QPs and CQs.",
               owner.owner.describe(), bytes_text(*owner.memlock_limit_bytes)),
           memlock_fix(owner.launcher, owner.owner.unit)});
    }
  }

  // All-to-all, twice the ranks hold four times the QPs, so three times as much again must be free.
  void queue_memory(const OwnerReport& owner) {
    uint64_t bytes = 0;
    for (const auto& [device, usage] : owner.usage) bytes += usage.qp_bytes.value_or(0);
    const ProcessReport* process = find_by(report_.processes, &ProcessReport::owner, owner.owner);
    if (process == nullptr || owner.processes < 2) return;
    for (const LimitUse& use : memory_limits(process->facts, report_.cgroups, report_.host)) {
      const Count room = use.room();
      if (!room || bytes <= *room / 3) continue;
      add({FindingId::QueueMemory, Severity::Warning, "", LimitKind::Memory,
           fmt::format(
               "Wall memory: the {} processes of {} hold {} of QP buffers. All-to-all, twice the ranks would "
               "hold {}, and only {} more is free {}. `verbscope fit` tells how many fit.",
               owner.processes, owner.owner.describe(), bytes_text(bytes), bytes_text(4 * bytes),
               bytes_text(*room), use.cgroup.empty() ? "on the host" : "in their cgroup"),
           limit_fix(use, report_, owner.owner, owner.launcher)});
      return;
    }
  }

  void contexts(const Owner& owner, const std::string& device, const Usage& usage) {
    const DeviceReport& figures = *find_by(report_.devices, &DeviceReport::name, device);
    const Count uar_limit = figures.resources[Resource::Uar].limit;
    if (usage.idle_contexts >= kManyContexts ||
        (uar_limit && usage.idle_contexts > 0 && usage.idle_contexts >= *uar_limit / 10)) {
      add({FindingId::IdleContexts,
           uar_limit ? Severity::Warning : Severity::Info,
           device,
           {},
           fmt::format("{} of {} on {} are idle: no QP, CQ or MR.{}",
                       count_text(usage.idle_contexts, Resource::Context), owner.describe(), device,
                       uar_limit ? " Each still takes a UAR." : ""),
           {"Libraries such as librdmacm may open every device. Name the one to use (`UCX_NET_DEVICES`, "
            "`NCCL_IB_HCA`), upgrade rdma-core, or give the job only the /dev/infiniband nodes that it "
            "needs."}});
    }
    // A few may be closed between the list of contexts and that of descriptors.
    const bool leaks = usage.closed_contexts >= kManyContexts;
    if (leaks) {
      add({FindingId::LeakedContexts,
           Severity::Warning,
           device,
           {},
           fmt::format("{} of {} on {} have no open descriptor. That is a leak: the device was closed while "
                       "a queue of "
                       "each was still mapped, so they and their objects live on until the process ends.",
                       count_text(usage.closed_contexts, Resource::Context), owner.describe(), device),
           {"Have the program destroy its QPs, CQs and completion channels before `ibv_close_device`. Until "
            "then, "
            "restarting it frees them."}});
    }
    if (!leaks && usage.contexts_per_process >= kManyContexts) {
      add({FindingId::ManyContexts,
           Severity::Info,
           device,
           {},
           fmt::format("One process of {} has {} contexts on {}. Many contexts in one process have been "
                       "reported to get "
                       "a lower message rate than as many processes; no cause is known.",
                       owner.describe(), usage.contexts_per_process, device),
           {"Share one context among the threads, or compare with one process for each context."}});
    }
    // Where nothing can show who holds a context, an unknown owner is no news.
    const uint64_t contexts = usage.used[Resource::Context].value_or(0);
    if (owner.scope == Scope::Unknown && figures.driver->context_cost(contexts) > 0U) {
      add({FindingId::UnknownOwner,
           Severity::Info,
           device,
           {},
           fmt::format("No process was found for {} on {}.", count_text(contexts, Resource::Context), device),
           {"That is normal while a job exits. If it lasts, run as root in the host's PID namespace "
            "(`hostPID: true`)."}});
    }
  }

  void logging() {
    for (const DebugSwitch& on : report_.debug_switches) {
      add({FindingId::DebugEnabled,
           Severity::Warning,
           "",
           {},
           fmt::format("The debug switch {} of {} is on. It can flood the kernel log and cap throughput.",
                       on.parameter, on.module),
           debug_switch_fix(on)});
    }
    for (const LogRate& rate : report_.log_rates) {
      if (rate.lines_per_second < kFloodLinesPerSecond) continue;
      add({FindingId::LogFlood,
           Severity::Warning,
           "",
           {},
           fmt::format("{} floods the kernel log with {:.0f} lines a second.", rate.module,
                       rate.lines_per_second),
           {"Read", "dmesg | tail", " for the cause, and turn off any debug switch of that module."}});
    }
  }

  const Report& report_;
  std::vector<Finding> findings_;
};

}  // namespace

std::string_view name_of(Severity severity) {
  switch (severity) {
    case Severity::Critical:
      return "critical";
    case Severity::Warning:
      return "warning";
    case Severity::Info:
      return "info";
  }
  return {};
}

std::string_view name_of(FindingId id) {
  switch (id) {
    case FindingId::FailedCall:
      return "failed_call";
    case FindingId::NearLimit:
      return "near_wall";
    case FindingId::RecentPeak:
      return "recent_peak";
    case FindingId::FirmwareRefusals:
      return "firmware_refusals";
    case FindingId::SmallBar:
      return "small_bar";
    case FindingId::PortDown:
      return "port_down";
    case FindingId::SmallMemlock:
      return "small_memlock";
    case FindingId::QueueMemory:
      return "queue_memory";
    case FindingId::IdleContexts:
      return "idle_contexts";
    case FindingId::LeakedContexts:
      return "leaked_contexts";
    case FindingId::ManyContexts:
      return "many_contexts";
    case FindingId::UnknownOwner:
      return "unknown_owner";
    case FindingId::DebugEnabled:
      return "debug_enabled";
    case FindingId::LogFlood:
      return "log_flood";
    case FindingId::SourceUnreadable:
      return "source_unreadable";
  }
  return {};
}

std::vector<Finding> findings_of(const Report& report) { return Finder(report).find(); }

}  // namespace verbscope
