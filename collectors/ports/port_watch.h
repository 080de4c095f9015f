// Follows a device's ports from one reading to the next, and tells what has changed.
#pragma once

#include <map>

#include "model/snapshot.h"

namespace verbscope {

class PortWatch {
 public:
  // Takes in a look at a port's interface between two readings. Returns whether that has changed.
  bool note_interface(const std::string& port, const std::optional<PortInterface>& interface, double now);

  // A link that was as in its last reading at some time between these two, still was at the second.
  void note_calm(double from, double to);

  // To be called in every sample. It gives each port its history, and returns the changes since the last
  // reading. `is_fresh` says that the ports were read in this sample, and `was_in_use` that programs were
  // using the device just before it.
  std::vector<PortChange> follow(Device& device, bool is_fresh, bool was_in_use);

 private:
  struct Known {
    Port port;                      // The last reading that had a state.
    double unchanged_at = 0;        // When its link was last known to be as in that one.
    bool has_changed = false;       // Its interface has, since then.
    bool was_switched_off = false;  // Likewise, although it may be up again.
  };

  std::map<std::string, Known> known_;  // By number.
  bool stayed_in_use_ = false;          // In every sample from the last reading on.
};

}  // namespace verbscope
