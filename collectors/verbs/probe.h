// A device's maxima, which only an open context can tell.
#pragma once

#include <memory>
#include <mutex>

#include "collectors/discovery/discovery.h"
#include "collectors/snapshot/snapshot.h"

struct ibv_device;

namespace verbscope {

// One serves a whole sample, because each listing of the devices reads them all.
class VerbsProber {
 public:
  // An open context uses up what the agent measures, so none outlives this call.
  Result<Probe> probe(const DeviceAddress& device);

 private:
  using DeviceList = std::shared_ptr<ibv_device*>;

  DeviceList own_devices();

  std::mutex mutex_;
  DeviceList own_devices_;
};

}  // namespace verbscope
