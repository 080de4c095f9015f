// The sources that a sample reads.
#pragma once

#include <array>
#include <string_view>

#include "collectors/base/result.h"

namespace verbscope {

enum class Collector {
  Sysfs,
  Procfs,
  Netlink,
  Verbs,
  Debugfs,
  Cgroup,
  Pods,
  Ports,
  KernelLog,
  DebugSwitches,
  Counters,
  QpStates,
};

enum class Presence { Always, OnByDefault, OptIn };

struct CollectorInfo {
  Collector id;
  std::string_view name;
  Presence presence;
  std::string_view gives;
};

inline constexpr std::array<CollectorInfo, 12> kCollectors{{
    {Collector::Sysfs, "sysfs", Presence::Always, "devices, their identity and their BAR sizes"},
    {Collector::Procfs, "procfs", Presence::Always, "owners, their mappings and their own limits"},
    {Collector::Netlink, "netlink", Presence::OnByDefault, "object counts and who holds them"},
    {Collector::Verbs, "verbs", Presence::OnByDefault, "device maxima"},
    {Collector::Debugfs, "debugfs", Presence::OnByDefault, "mlx5's DEVX objects, refusals and QP sizes"},
    {Collector::Cgroup, "cgroup", Presence::OnByDefault, "cgroup limits"},
    {Collector::Pods, "pods", Presence::OnByDefault, "pod and container names"},
    {Collector::Ports, "ports", Presence::OnByDefault, "port states"},
    {Collector::KernelLog, "kernel_log", Presence::OnByDefault, "kernel log rates"},
    {Collector::DebugSwitches, "debug_switches", Presence::OnByDefault, "debug switches"},
    {Collector::Counters, "counters", Presence::OptIn, "port and hardware counters"},
    {Collector::QpStates, "qp_states", Presence::OptIn, "QPs by state and type"},
}};

constexpr const CollectorInfo& info_of(Collector id) { return kCollectors.at(static_cast<size_t>(id)); }
constexpr std::string_view name_of(Collector id) { return info_of(id).name; }

inline constexpr std::array kCauseNames{"absent", "denied", "malformed", "io", "stuck", "budget", "deferred"};

constexpr std::string_view name_of(Cause cause) { return kCauseNames.at(static_cast<size_t>(cause)); }

}  // namespace verbscope
