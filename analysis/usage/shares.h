// Each holder's figures on its device.
#pragma once

#include "analysis/usage/holders.h"
#include "analysis/usage/owner.h"
#include "model/report.h"

namespace verbscope {

// Without the bytes that only the process's pinned memory tells.
ProcessUse share_of(const Holder& holder, uint64_t page_bytes);

// --- Gives out what only a device's total shows: the queues that netlink does not track, and PSM's contexts.
//
// Some processes show signs of holding such things. If that is one process, they are its own. If it is
// several of one owner, as the ranks of a job are, they are that owner's, and no single process has a figure.
// With several owners nothing tells whose they are, so no owner has a figure, and all go to "unknown".

class Claims {
 public:
  Claims(const DeviceHolders& holders, const OwnerNames& names);

  // To be called once for each process on the device, with the figures that were made from its evidence.
  void settle(const Holder& holder, const Owner& owner, ProcessUse& share);

  std::map<Owner, Usage> joint;   // What an owner holds besides the figures of its processes.
  ByResource<bool> is_uncounted;  // Somebody holds more of it than the device's total has.

 private:
  // `amount` is what the claimants hold between them, beyond their figures. It is empty if that is not known.
  struct Claim {
    Resource resource;
    std::set<const Holder*> claimants;
    std::set<Owner> owners;
    Count amount;
    std::optional<float> equal_part;  // Of the untracked queues.

    bool is_of_one_process() const { return amount && claimants.size() == 1; }
    bool is_joint() const { return amount && owners.size() == 1 && claimants.size() > 1; }
  };

  void add(Claim claim, const OwnerNames& names);
  void give(const Claim& claim, bool is_claimant, const Owner& owner, Usage& usage);

  std::vector<Claim> claims_;
  bool has_psm_context_per_descriptor_ = false;
};

}  // namespace verbscope
