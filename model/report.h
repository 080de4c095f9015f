// What a snapshot means: first a Measurement of who holds what, and then a Report, which sets that against
// the history. An empty figure is unknown. Both can outlive their snapshot.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <set>
#include "model/fix.h"
#include "model/method.h"

#include "model/history.h"
#include "model/queues.h"

namespace verbscope {

class Driver;

enum class Basis { Reported, Derived, Configured, Observed };

constexpr std::string_view name_of(Basis basis) {
  switch (basis) {
    case Basis::Reported:
      return "reported";
    case Basis::Derived:
      return "derived";
    case Basis::Configured:
      return "configured";
    case Basis::Observed:
      return "observed";
  }
  return {};
}

// One limit, and how much of it is used.
struct LimitUse {
  LimitKind kind = LimitKind::Device;
  std::string device;  // For the shared limits and the rdma cgroup's.
  // For the shared limits. A device limit without one is of registered bytes.
  std::optional<Resource> resource;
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
  uint64_t closed_contexts = 0;       // They live on, although no descriptor is left.
  Methods methods;
};

// The starting value for the kernel's and the unknown owner's rows. Only processes are charged bytes.
inline constexpr Usage kNoBytes{.qp_bytes = 0, .cq_bytes = 0, .registered_bytes = 0};

// A process's mappings of one verbs node.
struct MappedMemory {
  uint64_t count = 0;
  uint64_t bytes = 0;
  Count first_doorbell;
};

// A process's part of one device, with what it takes to tell the cost of more. A large node has tens of
// thousands of these, so it has sums in place of the snapshot's lists.
struct ProcessUse {
  Usage usage;
  std::optional<MappedMemory> mapped;
  ByQueue<uint32_t> verbs_queues;
  ByQueue<uint32_t> newest_context;  // Its verbs queues. More QPs are taken to go into this one.
  // Those that netlink does not track, as DEVX makes them. Where only their sum over several processes is
  // known, an equal part of that. Empty if there may be any number.
  ByQueue<std::optional<float>> untracked{0, 0, 0};
  uint32_t contexts_with_qps = 0;
  uint32_t devx_umems = 0;
  uint64_t record_bytes = 0;  // Pinned for doorbell records.
  Count mr_pinned_bytes;
  Count qp_only_bytes;                  // Without those of SRQs.
  bool qp_only_bytes_is_bound = false;  // Then they may be fewer.
  bool lists_queues = false;            // Else `verbs_queues` says nothing.
  bool is_partial = false;              // More of its objects are among those of no known owner.

  // Of the objects that are known to be its own.
  uint64_t count(Resource resource) const { return usage.used[resource].value_or(0); }
};

struct ProcessReport {
  Process facts;  // Without `uverbs`, which the shares sum up.
  Owner owner;
  std::string user;                          // A name, or else a uid. Empty if not known.
  std::map<std::string, ProcessUse> shares;  // By device.
};

struct OwnerReport {
  Owner owner;
  Launcher launcher = Launcher::Shell;
  std::map<std::string, Usage> usage;  // By device.
  uint64_t processes = 0;
  std::set<std::string> users;
  Count pinned_bytes;
  Count memlock_limit_bytes;
  std::vector<LimitUse> limits;  // The fullest of each kind and device.

  // Of the objects that are known to be its own.
  uint64_t count(const std::string& device, Resource resource) const {
    const auto found = usage.find(device);
    return found == usage.end() ? 0 : found->second.used[resource].value_or(0);
  }
};

// Those of which a device reports its maximum.
inline constexpr std::array kWithMaximum{Resource::Pd, Resource::Cq, Resource::Qp, Resource::Srq,
                                         Resource::Mr};

struct Figure {
  Count used;
  Count peak;
  Count limit;
  Basis basis = Basis::Reported;
  Count stated_limit;  // The limit as it would be if none had been learnt.
  Count headroom;
  Count refusals;
  bool is_refusing = false;         // It was refused lately with room to spare, so the headroom is unknown.
  bool is_refusing_kernel = false;  // And one of those refusals was of a kernel module's request.
};

// Why a port that is not active ought to be.
enum class PortNeed {
  InUse,      // Programs have queues on the device, or had when the port went down.
  WasActive,  // It has been active since its driver was loaded.
  Connected,  // It has a cable, or it is a software device that somebody added.
};

struct PortOutage {
  std::string port;
  PortNeed need = PortNeed::InUse;
};

struct DeviceReport {
  std::string name;
  Identity identity;
  const Driver* driver = nullptr;
  Count first_doorbell;  // The lowest offset that any context has mapped.
  ByResource<Figure> resources;
  Count bar_bytes;
  uint64_t uars_per_context = 0;  // Of one that makes one QP.
  uint64_t uncounted_uars = 0;    // The kernel's, where they could not be counted.
  bool uar_room_is_upper_bound = false;
  bool maxima_were_read = false;
  Count most_uars;  // That it can have, by its own statistics, once it has refused one.
  std::optional<double> seconds_since_calibration;
  Count qp_bytes;
  Count cq_bytes;
  Count registered_bytes;
  Methods methods;
  Count registered_limit_bytes;
  Count firmware_memory_bytes;
  std::vector<LimitUse> limits;  // Those that all its users share, where limited or unknown.
  std::vector<Port> ports;
  std::vector<PortOutage> outages;  // Without the ports that nobody uses.
  std::vector<Counter> counters;
  std::vector<QpState> qp_states;

  // No program has it open. That is false where its contexts could not be counted.
  bool is_idle() const { return resources[Resource::Context].used == 0U; }
};

// It follows from one snapshot and the policy alone. Its devices have no learnt limits, no headroom and no
// list of `limits` yet.
struct Measurement {
  double taken_at = 0;
  std::optional<double> holders_read_at;
  double near = 0;
  uint64_t max_owners = 0;  // For the metrics. Here every owner has its own entry.
  std::vector<std::string> job_patterns;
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

struct Report : Measurement {
  History recent;  // Of the recent events, only the failures.
  std::optional<double> next_in_seconds;
};

enum class Severity { Critical, Warning, Info };
constexpr std::string_view name_of(Severity severity) {
  return std::array{"critical", "warning", "info"}.at(static_cast<size_t>(severity));
}

inline constexpr double kCriticalRatio = 0.95;

}  // namespace verbscope
