// What a snapshot means. An empty figure is unknown.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/drivers/driver.h"
#include "analysis/owner.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

enum class Basis { Reported, Derived, Configured };

constexpr std::string_view name_of(Basis basis) {
  return std::array{"reported", "derived", "configured"}.at(static_cast<size_t>(basis));
}

enum class LimitKind { Uar, Device, CgroupHandles, CgroupObjects, Memlock, OpenFiles, MapCount, Memory };

constexpr std::string_view name_of(LimitKind kind) {
  constexpr std::array kNames{"uar",     "device",     "cgroup_handles", "cgroup_objects",
                              "memlock", "open_files", "map_count",      "memory"};
  return kNames.at(static_cast<size_t>(kind));
}

// One limit, and how much of it is used.
struct LimitUse {
  LimitKind kind = LimitKind::Device;
  std::string device;  // For the shared limits and the rdma cgroup's.
  std::optional<Resource>
      resource;        // For the shared limits. A device limit without one is of registered bytes.
  std::string cgroup;  // The one that sets the limit.
  std::optional<Quota> quota;

  Count room() const { return quota ? Count(minus(quota->limit, quota->used)) : std::nullopt; }
  double ratio() const {
    if (!quota) return 0;
    return quota->limit == 0 ? 1 : static_cast<double>(quota->used) / static_cast<double>(quota->limit);
  }
  bool is_in_bytes() const {
    return kind == LimitKind::Memlock || kind == LimitKind::Memory ||
           (kind == LimitKind::Device && !resource);
  }
};

// A process's, an owner's or everybody's part of one device.
struct Usage {
  Counts used;
  Count qp_bytes;
  Count cq_bytes;
  Count registered_bytes;
  uint64_t idle_contexts = 0;
  uint64_t contexts_per_process = 0;  // The most in any one.
};

// A process's part of one device, with what it takes to tell the cost of more.
struct Share {
  Usage usage;
  std::vector<Holding> holdings;  // Oldest context first.
  std::optional<UverbsMappings> mappings;
  uint64_t record_pages = 0;
  Count mr_pinned_bytes;
  bool uses_devx = false;
  double devx_qps = 0;          // Nothing says whose they are, so those that use DEVX get equal parts.
  bool is_partial = false;      // More of its objects are among those of no known owner.
  bool wants_qp_sizes = false;  // Its pinned memory does not settle its QP bytes.

  // Of the objects that are known to be its own.
  uint64_t count(Resource resource) const { return usage.used[resource].value_or(0); }
  uint64_t work_queues() const { return count(Resource::Qp) + count(Resource::Srq); }
};

struct ProcessReport {
  Process facts;
  Owner owner;
  std::map<std::string, Share> shares;  // By device.
  std::vector<LimitUse> limits;         // Its own, where limited or unknown.
};

struct OwnerReport {
  Owner owner;
  std::map<std::string, Usage> usage;  // By device.
  uint64_t processes = 0;
  Count pinned_bytes;
  Count memlock_limit_bytes;
  std::vector<LimitUse> limits;  // The fullest of each kind and device.
};

struct Figure {
  Count used;
  Count peak;
  Count limit;
  Basis basis = Basis::Reported;
  Count headroom;
  Count refusals;
};

struct DeviceReport {
  std::string name;
  Identity identity;
  const Driver* driver = nullptr;
  Doorbells doorbells;
  ByResource<Figure> resources;
  Count bar_bytes;
  uint64_t uars_per_context = 0;  // Of one that makes one QP.
  uint64_t unseen_uars = 0;       // The kernel's, where they could not be counted.
  bool uar_room_is_upper_bound = false;
  Count qp_bytes;
  Count cq_bytes;
  Count registered_bytes;
  Count registered_limit_bytes;
  std::vector<LimitUse> limits;  // Those that all its users share, where limited or unknown.
  std::vector<Port> ports;
  std::vector<Counter> counters;
  std::vector<QpState> qp_states;
};

enum class Severity { Critical, Warning, Info };

constexpr std::string_view name_of(Severity severity) {
  return std::array{"critical", "warning", "info"}.at(static_cast<size_t>(severity));
}

// Its words name owners, never pids.
struct Finding {
  std::string_view id;
  Severity severity = Severity::Warning;
  std::string device;
  std::optional<LimitKind> limit;
  std::string text;
  std::string fix;
};

struct Report {
  double taken_at = 0;
  std::optional<double> next_in_seconds;
  double near = 0;
  Host host;
  std::vector<DeviceReport> devices;
  bool all_devices_excluded = false;
  std::vector<ProcessReport> processes;
  std::vector<OwnerReport> owners;  // The largest first.
  std::vector<Cgroup> cgroups;      // Sorted by path.
  bool cgroups_known = false;
  std::vector<DebugSwitch> debug_switches;
  std::vector<LogRate> log_rates;
  std::vector<CollectorRun> collectors;
  std::vector<Problem> problems;
};

inline constexpr double kCriticalRatio = 0.95;
inline constexpr uint64_t kPortActive = 4;
inline constexpr uint64_t kPortDisabled = 3;  // A physical state.

}  // namespace verbscope
