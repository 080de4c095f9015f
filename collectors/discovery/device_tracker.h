// Follows the devices as they come, go, are renamed and move, so that each keeps its sources' state.
#pragma once

#include <map>
#include <memory>

#include "collectors/discovery/locate.h"
#include "collectors/discovery/missing_devices.h"
#include "collectors/sampling/source.h"

namespace verbscope {

class DeviceTracker {
 public:
  // Begins a sample: finds the devices, and gives each its name and identity in the snapshot.
  void discover(Sample& sample);

  // Pairs the devices of the last discover() with those of the snapshot, which get added if it has none.
  void attach(Sample& sample) const;

  // For a poll: whether a device came or went, or one whose contexts are not counted may have been opened.
  bool has_changed(Sample& sample);

  // Ends a sample. A device that went away in the middle of it is no fault, nor are the reads that failed.
  void drop_vanished(Sample& sample) const;

  // After that: remembers which devices are in use, for when one is gone in the next sample.
  void note_use(const Snapshot& snapshot) const;

 private:
  std::vector<Uverbs> read_all_uverbs(Sample& sample, const DeviceListing& listing);
  void locate(Sample& sample, const DeviceListing& listing);
  void adopt(std::vector<DeviceAddress> addresses);
  std::unique_ptr<TrackedDevice> take_device_at(const DeviceAddress& address,
                                                std::vector<std::unique_ptr<TrackedDevice>>& known);
  void identify(Sample& sample) const;

  std::optional<DeviceListing> listing_;  // The last that could be read.
  uint64_t listings_ = 0;                 // How many different ones there have been.
  double listed_at_ = 0;                  // When a sample or a poll last found it unchanged.
  std::map<std::string, Cached<Uverbs>> uverbs_;
  Schedule locating_{kOnce};
  uint64_t locatings_ = 0;
  Count uverbs_references_;
  std::vector<std::unique_ptr<TrackedDevice>> devices_;  // In the order of a snapshot's.
  // The devices that left last, until their names are taken. If sysfs was only unmounted for a while, they
  // come back with their peaks and their maxima. Earlier ones are forgotten, or devices that come and go
  // would add up.
  std::vector<std::unique_ptr<TrackedDevice>> departed_;
  MissingDevices missing_;
  uint64_t last_id_ = 0;
};

}  // namespace verbscope
