// What someone on call should know, in plain words, each with its fix.
#pragma once

#include "analysis/selection.h"

namespace verbscope {

enum class FindingId {
  FirmwareFault,
  DeviceRemoved,
  FailedCall,
  NearLimit,
  RecentPeak,
  FirmwareRefusals,
  SmallBar,
  PortDown,
  LinkLost,
  AddressChange,
  TransportErrors,
  SmallMemlock,
  QueueMemory,
  IdleContexts,
  LeakedContexts,
  ManyContexts,
  UnknownOwner,
  DebugEnabled,
  LogFlood,
  SourceUnreadable
};

std::string_view name_of(FindingId id);

// Its words name owners, never pids.
struct Finding {
  FindingId id = FindingId::NearLimit;
  Severity severity = Severity::Warning;
  std::string device;
  std::optional<LimitKind> limit;
  std::string text;
  Fix fix;
  std::string brief;  // Stands for it after a like finding: "Slurm job 43 (8 MiB)". If empty, `device` does.
  std::string variety;  // What else two findings must share to be alike, such as the call that failed.
};

using Findings = std::vector<Finding>;

// The most severe first, and of equally severe ones, in the order of FindingId.
Findings findings_of(const Selection& selection);
inline Findings findings_of(const Report& report) { return findings_of(selection_of(report)); }

// --- device_findings.cc

void add_device_findings(Findings& findings, const Selection& selection, const DeviceReport& device);

// Null if nobody is known to hold any.
const OwnerReport* largest_holder(const LimitUse& use, const Report& report);

// The owner's part of what the limit limits.
uint64_t held_by(const OwnerReport& owner, const LimitUse& use);

// "118 of its 128 doorbell pages (UARs)"
std::string share_of_device_text(const LimitUse& use);

// "mlx4_0 can be opened only 10 more times: 118 of its 128 doorbell pages (UARs) are in use. The largest
// holder is Slurm job 4200, with 112."
std::string near_device_limit_text(const LimitUse& use, const DeviceReport& device, const Report& report);

// --- owner_findings.cc

void add_owner_findings(Findings& findings, const Report& report, const OwnerReport& owner);

// --- host_findings.cc

void add_host_findings(Findings& findings, const Selection& selection);

// The problem, and what is missing because of it.
std::string problem_text(const Problem& problem);
Fix problem_fix(const Problem& problem);

}  // namespace verbscope
