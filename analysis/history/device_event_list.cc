// Merging device events, so that a port that flaps or a second agent cannot flood the history.

#include "analysis/history/device_events.h"

namespace verbscope {
namespace {

bool are_of_one_kind(const DeviceEvent& a, const DeviceEvent& b) {
  return std::tie(a.change, a.device, a.port) == std::tie(b.change, b.device, b.port);
}

void add_names(std::vector<std::string>& names, const std::vector<std::string>& more) {
  constexpr size_t kMostNames = 16;
  for (const std::string& name : more) {
    if (names.size() < kMostNames && std::ranges::count(names, name) == 0) names.push_back(name);
  }
}

void absorb(DeviceEvent& later, const DeviceEvent& earlier) {
  later.since = std::min(later.since, earlier.since);
  later.count += earlier.count;
  later.was_switched_off &= earlier.was_switched_off;
  later.has_more_users |= earlier.has_more_users;
  for (const DeviceUser& user : earlier.users) add_user(later, user);
  add_names(later.added_addresses, earlier.added_addresses);
  add_names(later.removed_addresses, earlier.removed_addresses);
  add_names(later.counters, earlier.counters);
}

// The two that are closest in time become one, which so claims the least time in which all was well. The
// newest is left as it is, because a failure that is yet to be explained is set against it.
void merge_closest_of_kind(std::vector<DeviceEvent>& events, size_t newest) {
  std::vector<size_t> earlier;
  for (size_t index = 0; index < newest; ++index) {
    if (events[index].count > 0 && are_of_one_kind(events[index], events[newest])) earlier.push_back(index);
  }
  if (earlier.size() < kMostAlikeDeviceEvents) return;
  const auto pause_after = [&](size_t place) {
    return events[earlier[place + 1]].since - events[earlier[place]].until.value_or(0);
  };
  size_t closest = 0;
  for (size_t place = 1; place + 1 < earlier.size(); ++place) {
    if (pause_after(place) < pause_after(closest)) closest = place;
  }
  absorb(events[earlier[closest + 1]], events[earlier[closest]]);
  events[earlier[closest]].count = 0;
}

}  // namespace

void add_user(DeviceEvent& event, DeviceUser user) {
  const auto is_the_same = [&](const DeviceUser& known) {
    return known.owner == user.owner && known.uid == user.uid;
  };
  if (std::ranges::any_of(event.users, is_the_same)) return;
  if (event.users.size() == kMostDeviceUsers) {
    event.has_more_users = true;
    return;
  }
  event.users.push_back({.owner = std::move(user.owner), .uid = user.uid});
}

std::vector<DeviceEvent> take_excess(std::vector<DeviceEvent>& events) {
  for (size_t index = 0; index < events.size(); ++index) merge_closest_of_kind(events, index);
  std::erase_if(events, [](const DeviceEvent& event) { return event.count == 0; });

  // Devices that are made and destroyed with each pod must not push out what befell a job.
  const auto weight_of = [](const DeviceEvent& event) {
    return std::pair(event.is_lasting_fault(), event.may_have_harmed_jobs());
  };
  std::vector<DeviceEvent> excess;
  while (events.size() > kMostDeviceEvents) {
    const auto lightest = std::ranges::min_element(events, {}, weight_of);
    excess.push_back(std::move(*lightest));
    events.erase(lightest);
  }
  return excess;
}

void join_device_event(std::vector<DeviceEvent>& events, DeviceEvent event) {
  const auto same = std::ranges::find_if(events, [&](const DeviceEvent& known) {
    if (known.change != event.change || known.boot_id != event.boot_id) return false;
    // Each agent reads the whole log, and finds the device of a line only if that is there at the time.
    if (event.change == DeviceChange::FirmwareFault && !event.pci_address.empty())
      return known.pci_address == event.pci_address &&
             (known.log_seconds >= event.log_seconds || !known.until);
    return are_of_one_kind(known, event) && known.overlaps(event.since, event.until.value_or(HUGE_VAL));
  });
  if (same == events.end()) return events.push_back(std::move(event));
  if (same->until || event.log_seconds < same->log_seconds) return;
  std::tie(same->until, same->last_time, same->log_seconds) =
      std::tie(event.until, event.last_time, event.log_seconds);
  same->may_pass &= event.may_pass;
}

}  // namespace verbscope
