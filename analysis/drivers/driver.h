// What is known about one driver. The defaults claim nothing.
#pragma once

#include <string_view>

#include "collectors/snapshot/snapshot.h"

namespace verbscope {

enum class QueueMemory {
  Unknown,
  Pinned,  // The process's own pages, which count against its memlock limit.
  Mapped,  // The kernel's pages, mapped through the verbs node.
};

struct DriverTraits {
  std::string_view name;
  QueueMemory queues = QueueMemory::Unknown;
  uint64_t mappings_per_qp = 0;
  uint64_t anonymous_mappings_per_context = 0;

  std::optional<size_t> uar_bar;    // Empty if the adapter has no UARs.
  bool uars_grow_with_qps = false;  // Else each context has exactly one.
  bool uar_limit_is_upper_bound = false;
  bool ethernet_takes_uars = false;   // An unknown number, for the kernel's send rings.
  bool has_untracked_queues = false;  // DEVX.
  std::string_view pf_bar_setting;    // In mlxconfig.
  std::string_view vf_bar_setting;
};

// What the contexts on a device, the agent's brief one included, have mapped. Empty if none was seen.
using Doorbells = Histogram;

class Driver : public DriverTraits {
 public:
  explicit Driver(const DriverTraits& traits) : DriverTraits(traits) {}
  virtual ~Driver() = default;

  // Before rounding to pages. `depth` is as the kernel reports it.
  virtual Count cq_bytes(const Identity& /*identity*/, uint64_t /*depth*/) const { return std::nullopt; }

  // The pages of doorbell records that one context pins beside its queues.
  virtual uint64_t record_pages(uint64_t /*cqs*/, uint64_t /*qps_and_srqs*/, uint64_t /*page_bytes*/) const {
    return 0;
  }

  // How many UARs can be handed out.
  virtual Count uar_capacity(const Identity& /*identity*/, uint64_t /*bar_pages*/, const Doorbells& /*seen*/,
                             const Host& /*host*/) const {
    return std::nullopt;
  }

  // Held by the kernel. Where UARs grow with QPs this is only what to allow for when it cannot be read.
  virtual uint64_t kernel_uars(const Host& /*host*/) const { return 0; }

  // Those of one context that has `qps` QPs.
  virtual uint64_t context_uars(uint64_t /*qps*/, const Doorbells& /*seen*/, uint64_t /*page_bytes*/) const {
    return uar_bar ? 1 : 0;
  }
};

// Never fails: a driver that has no file here gets the defaults.
const Driver& driver_for(std::string_view name);

const Driver& mlx4_driver();
const Driver& mlx5_driver();
const Driver& mthca_driver();
const Driver& rxe_driver();
const Driver& siw_driver();

}  // namespace verbscope
