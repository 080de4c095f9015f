#include "analysis/limits/headroom.h"

#include "analysis/limits/demand.h"

namespace verbscope {
namespace {

constexpr uint64_t kBeyondAnyLimit = uint64_t{1} << 36;

const Gauge* first_broken(const std::vector<const Gauge*>& walls, const Demand& demand) {
  for (const Gauge* wall : walls) {
    const Amount need = need_at(*wall, demand);
    if (need && wall->room() && round_up(*need) > wall->room()) return wall;
  }
  return nullptr;
}

std::optional<Headroom> search(const Workload& like, const DeviceReport& device, Resource resource,
                               const std::vector<const Gauge*>& walls) {
  const auto demand = [&](uint64_t count) { return demand_of_more(like, device, resource, count); };
  const Demand most = demand(kBeyondAnyLimit);
  const Gauge* wall = first_broken(walls, most);
  if (wall == nullptr) return std::nullopt;

  // Demand is not proportional, as a context's first QPs take more than its later ones.
  uint64_t fits = 0;
  for (uint64_t too_many = kBeyondAnyLimit; too_many - fits > 1;) {
    const uint64_t middle = fits + (too_many - fits) / 2;
    if (const Gauge* broken = first_broken(walls, demand(middle))) {
      wall = broken;
      too_many = middle;
    } else {
      fits = middle;
    }
  }
  Headroom headroom{device.name, resource, fits, *wall, {}};
  for (const Gauge* other : walls) {
    const Amount need = need_at(*other, most);
    const bool unchecked = !need || (!other->quota && *need > 0);
    if (unchecked && std::ranges::count(headroom.unchecked, other->wall) == 0)
      headroom.unchecked.push_back(other->wall);
  }
  return headroom;
}

}  // namespace

std::vector<Headroom> headroom_of(const ProcessReport& process, const Report& report) {
  std::vector<Headroom> found;
  for (const auto& [name, share] : process.shares) {
    const DeviceReport& device = *find_by(report.devices, &DeviceReport::name, name);
    std::vector<const Gauge*> walls;
    for (const auto* list : {&process.walls, &device.walls}) {
      for (const Gauge& wall : *list) walls.push_back(&wall);
    }
    for (const Resource resource : {Resource::Context, Resource::Qp, Resource::Mr}) {
      if (auto headroom = search({process, report}, device, resource, walls))
        found.push_back(std::move(*headroom));
    }
  }
  return found;
}

}  // namespace verbscope
