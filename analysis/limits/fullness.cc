#include "analysis/limits/fullness.h"

#include <fmt/core.h>

namespace verbscope {

Fullness fullness_of(const Report& report) {
  constexpr double kTypicalLimit = 1e5;
  Fullness fullness;
  const auto note = [&](const Gauge& wall, const std::string& owner) {
    if (wall.ratio() < report.near) return;
    fullness.score += wall.ratio();
    fullness.near_walls.insert(fmt::format("{} {} {} {}", name_of(wall.wall), wall.device,
                                           wall.resource ? name_of(*wall.resource) : "", owner));
  };
  for (const DeviceReport& device : report.devices) {
    for (const Figure& figure : device.resources.values) {
      const double limit =
          figure.limit ? std::clamp(static_cast<double>(*figure.limit), 1.0, kTypicalLimit) : kTypicalLimit;
      fullness.score += static_cast<double>(figure.used.value_or(0)) / limit;
    }
    for (const Gauge& wall : device.walls) note(wall, "");
  }
  // An owner's other figures, such as its open files, drift without any RDMA cause. They count only when
  // near.
  for (const OwnerReport& owner : report.owners) {
    for (const Gauge& wall : owner.walls) note(wall, owner.owner.describe());
  }
  return fullness;
}

}  // namespace verbscope
