// How the history takes in what happens to ports and adapters, and keeps that bounded.
#pragma once

#include "analysis/history/history.h"

namespace verbscope {

// --- device_events.cc

struct FollowedDevices {
  std::vector<DeviceEvent> new_events;
  bool has_changed = false;
};

// Adds the events that the sample has signs of, each with the device's users, and ends those that are over.
FollowedDevices follow_devices(History& history, const Snapshot& snapshot, const Measurement& now,
                               const Step& step);

// --- device_event_list.cc

inline constexpr size_t kMostDeviceEvents = 200;
inline constexpr size_t kMostAlikeDeviceEvents = 8;  // Of one kind, device and port.
inline constexpr size_t kMostDeviceUsers = 64;       // Of one event.

void add_user(DeviceEvent& event, DeviceUser user);

// Merges the events of a port that flaps, and then removes those that are too many, which it returns.
std::vector<DeviceEvent> take_excess(std::vector<DeviceEvent>& events);

// Adds what another agent has seen, and may have seen at the same time.
void join_device_event(std::vector<DeviceEvent>& events, DeviceEvent event);

}  // namespace verbscope
