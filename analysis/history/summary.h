// Recorded failures, summed for people.
#pragma once

#include <span>

#include "model/report.h"

namespace verbscope {

// Failures of one kind and owner at about one time, as when all ranks of a job fail.
struct FailureGroup {
  const Event* first = nullptr;
  uint64_t entries = 0;  // One for each process.
  uint64_t count = 0;
  double last_time = 0;
  std::vector<Connection> connections;  // Of all the entries, since each rank may have lost another peer.

  // The first entry, with those.
  Event example() const {
    Event event = *first;
    event.connections = connections;
    return event;
  }
};

// `failures` are the oldest first, and the groups the newest first.
std::vector<FailureGroup> group_failures(std::span<const Event> failures);

// The peaks are polled, and can miss the moment at which the device refused. A failure has that moment's
// count.
Count recent_peak_of(const DeviceReport& device, Resource resource, std::span<const Event> failures);

}  // namespace verbscope
