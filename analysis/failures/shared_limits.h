// Fills in a failure at a limit that all users of a device share, and learns that limit from it.
#pragma once

#include "analysis/failures/moment.h"

namespace verbscope {

class SharedLimits {
 public:
  // All four must outlive it. `record` has the failures of earlier samples.
  SharedLimits(const Report& now, const EarlierSample& earlier, const FailureRecord& record,
               const std::vector<Victim>& victims)
      : now_(now), earlier_(earlier), record_(record), victims_(victims) {}

  // Null if the resource is not counted, or if nothing is left of that time.
  const Moment* moment_at(const DeviceReport& device, Resource resource, double time);

  // Without `may_teach`, the failure is no proof that the device was full at this count.
  void blame(RecordedFailure& failure, const DeviceReport& device, std::optional<Resource> resource,
             bool may_teach);

  const std::vector<ObservedLimit>& learnt() const { return learnt_; }

 private:
  bool is_a_new_limit(const RecordedFailure& failure, const DeviceReport& device, Resource resource,
                      const Moment& moment) const;
  bool is_still_rising(const DeviceReport& device, Resource resource) const;
  const ObservedLimit* learnt_for(const DeviceReport& device, Resource resource) const;

  const Report& now_;
  const EarlierSample& earlier_;
  const FailureRecord& record_;
  const std::vector<Victim>& victims_;
  std::map<std::tuple<const DeviceReport*, Resource, double>, std::optional<Moment>> moments_;
  std::vector<ObservedLimit> learnt_;
};

}  // namespace verbscope
