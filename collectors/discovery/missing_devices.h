// Remembers the devices that have gone, and whether their adapters are still on the bus.
#pragma once

#include "collectors/discovery/locate.h"
#include "collectors/sampling/source.h"

namespace verbscope {

class MissingDevices {
 public:
  // For a device that is no longer among those that are sampled. `listing` may still have it, under a name
  // that the settings leave out.
  void note_departure(const TrackedDevice& device, const Identity& identity, const DeviceListing& listing,
                      double last_seen);

  // Puts them into the snapshot: a physical function until it is back, and any other once.
  void report(Sample& sample);

 private:
  struct Entry {
    MissingDevice device;
    std::string parent_folder;
    std::vector<Pid> users;    // Until the first report.
    bool is_doubtful = false;  // It may be only sysfs that has gone.
  };
  std::vector<Entry> entries_;
};

}  // namespace verbscope
