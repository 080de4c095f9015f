#include "analysis/limits/fullness.h"

#include <fmt/core.h>

namespace verbscope {

Fullness fullness_of(const Report& report) {
  constexpr double kTypicalLimit = 1e5;
  Fullness fullness;
  const auto note = [&](const LimitUse& limit, const std::string& owner) {
    if (limit.ratio() < report.near) return;
    fullness.score += limit.ratio();
    fullness.near_limits.insert(fmt::format("{} {} {} {}", name_of(limit.kind), limit.device,
                                            limit.resource ? name_of(*limit.resource) : "", owner));
  };
  for (const DeviceReport& device : report.devices) {
    for (const Figure& figure : device.resources.values) {
      const double limit =
          figure.limit ? std::clamp(static_cast<double>(*figure.limit), 1.0, kTypicalLimit) : kTypicalLimit;
      fullness.score += static_cast<double>(figure.used.value_or(0)) / limit;
    }
    for (const LimitUse& limit : device.limits) note(limit, "");
  }
  // An owner's other figures, such as its open files, drift without any RDMA cause.
  // They count only when near.
  for (const OwnerReport& owner : report.owners) {
    for (const LimitUse& limit : owner.limits) note(limit, owner.owner.describe());
  }
  return fullness;
}

}  // namespace verbscope
