#include "analysis/history/summary.h"

#include "analysis/causes/exhaustion.h"

namespace verbscope {

std::vector<FailureGroup> group_failures(std::span<const Event> failures) {
  const auto kind_of = [](const Event& it) {
    return std::tie(it.owner, it.uid, it.source, it.device, it.call, it.resource, it.error, it.status,
                    it.cause);
  };
  std::vector<FailureGroup> groups;
  std::map<decltype(kind_of(failures.front())), size_t> open_groups;
  for (const Event& failure : failures) {
    const auto [open, is_new] = open_groups.try_emplace(kind_of(failure), groups.size());
    const bool is_apart = !is_new && (failure.time - groups[open->second].last_time > kSameIncidentSeconds ||
                                      failure.pid == groups[open->second].first->pid);
    if (is_new || is_apart) {
      open->second = groups.size();
      groups.push_back({.first = &failure});
    }
    FailureGroup& group = groups[open->second];
    ++group.entries;
    group.count += failure.count;
    std::ranges::copy(failure.connections, std::back_inserter(group.connections));
    group.last_time = std::max(group.last_time, failure.last_time);
  }
  std::ranges::reverse(groups);
  return groups;
}

Count recent_peak_of(const DeviceReport& device, Resource resource, std::span<const Event> failures) {
  Count peak = std::max(device.resources[resource].used, device.resources[resource].peak);
  for (const Event& failure : failures) {
    if (tells_of_exhausted(failure, device.name, resource) && !failure.limit_is_in_bytes)
      peak = std::max(peak, failure.used);
  }
  return peak;
}

}  // namespace verbscope
