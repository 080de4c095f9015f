// Who holds a device's objects, from as few netlink dumps as will do.
#pragma once

#include <map>

#include "collectors/base/fingerprint.h"
#include "collectors/netlink/nldev.h"

namespace verbscope {

struct InventoryPass {
  bool thorough = false;    // May run the dumps that are dear.
  bool pins_moved = false;  // A holder's pinned memory changed, as when one MR takes another's place.
  Duration budget{};
  uint64_t max_qp_dump = 0;  // On hardware each row is a firmware command.
};

struct InventoryReading {
  Counts totals;
  Inventory inventory;  // Each `pid` is still that of the creating thread.
  bool wants_thorough_pass = false;
  std::vector<Error> errors;
};

// Contexts, PDs and CQs are few, and are dumped each time. QPs follow from the CQs' users.
// The other dumps are kept until the cheap ones show a change.
class InventoryReader {
 public:
  Result<InventoryReading> read(Netlink& netlink, uint32_t device, const InventoryPass& pass);

 private:
  class Session;

  // A row's PD, or for want of one its creator. A kept thread id would go stale; a PD is looked up afresh.
  using Parent = std::pair<std::optional<uint32_t>, std::optional<Pid>>;
  struct Sum {
    uint64_t objects = 0;
    uint64_t bytes = 0;
    uint64_t pinned = 0;
    uint64_t pinned_pages = 0;
  };
  struct Tally {
    std::map<Parent, Sum> users;
    uint64_t kernel = 0;
  };
  struct Kept {
    Fingerprint key;
    TimePoint at;
    uint64_t total = 0;
    Result<Tally> tally;
    bool failed_before = false;
  };

  ByResource<std::optional<Kept>> kept_;
  Count kernel_qps_;  // When last beyond doubt.
};

}  // namespace verbscope
