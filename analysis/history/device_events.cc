// Turns a sample's signs of trouble with a port or an adapter into events, and ends those that are over.
#include "analysis/history/device_events.h"

#include "analysis/causes/exhaustion.h"

namespace verbscope {
namespace {

// The drivers look at their firmware every few seconds, and mlx5 waits for three missed heartbeats.
constexpr double kNoticeDelaySeconds = 10;

// As is_in_use has it for a whole device.
bool works_with_device(const ProcessUse& share) {
  return !share.usage.used[Resource::Cq] || share.count(Resource::Qp) > 0 || share.count(Resource::Cq) > 0 ||
         share.count(Resource::Mr) > 0;
}

std::vector<DeviceUser> users_in(const Measurement& now, const History& history) {
  std::map<Owner, std::map<std::pair<std::string, std::optional<uint32_t>>, bool>> has_unread_rings;
  for (const ProcessReport& process : now.processes) {
    auto& of_owner = has_unread_rings[process.owner];
    for (const auto& [device, share] : process.shares) {
      if (works_with_device(share)) of_owner[{device, process.facts.uid}] |= process.facts.has_unread_rings;
    }
  }
  std::vector<DeviceUser> users;
  for (const auto& [owner, uses] : has_unread_rings) {
    for (const auto& [use, is_unread] : uses)
      users.push_back({use.first, owner, use.second, is_unread, true});
  }
  // A device that goes in the middle of a sample is left out of that one, and is found missing in the next.
  for (const DeviceUser& user : history.device_users) {
    if (user.device_was_sampled && find_by(now.devices, &DeviceReport::name, user.device) == nullptr)
      users.emplace_back(user).device_was_sampled = false;
  }
  return users;
}

class DeviceFollower {
 public:
  DeviceFollower(History& history, const Snapshot& snapshot, const Measurement& now, const Step& step)
      : events_(history.device_events),
        snapshot_(snapshot),
        step_(step),
        known_(events_.size()),
        earlier_users_(std::exchange(history.device_users, users_in(now, history))),
        users_(history.device_users) {}

  void take(const PortChange& change) {
    // A link can only be lost again once it was back.
    for (DeviceEvent& event : events_) {
      if (!event.until && std::tie(event.change, event.device, event.port) ==
                              std::tie(change.change, change.device, change.port))
        end(event, snapshot_.taken_at);
    }
    DeviceEvent& event = add({.change = change.change,
                              .device = change.device,
                              .port = change.port,
                              .since = change.since,
                              .count = change.count,
                              .was_switched_off = change.was_switched_off,
                              .added_addresses = change.added_addresses,
                              .removed_addresses = change.removed_addresses,
                              .counters = change.counters},
                             change.was_in_use);
    if (change.change != DeviceChange::LinkDown) event.until = snapshot_.taken_at;
  }

  // VFs, subfunctions and software devices come and go by design, and so does the driver of an idle node.
  void take(const MissingDevice& missing) {
    const Identity& identity = missing.identity;
    DeviceEvent like{.change = DeviceChange::Removed,
                     .device = missing.name,
                     .since = missing.last_seen,
                     .pci_address = identity.pci_address};
    DeviceEvent* event = lasting(like);
    if (event == nullptr) event = &add(like, missing.was_in_use);
    if (identity.is_physical_function()) {
      event->has_left_bus |= missing.has_left_bus;
      const bool is_fault = event->has_left_bus || was_taken_from_a_job(missing);
      has_changed_ |= is_fault && !event->is_fault;
      event->is_fault |= is_fault;
      return;
    }
    like.change = DeviceChange::FirmwareFault;
    if (DeviceEvent* fault = lasting(like)) end(*fault, snapshot_.taken_at);
  }

  void take(const FirmwareNotice& notice) {
    const Device* device = find_by(snapshot_.devices, &Device::name, notice.device);
    DeviceEvent like{.change = DeviceChange::FirmwareFault,
                     .device = notice.device.empty() ? notice.function : notice.device,
                     .since = notice.time - kNoticeDelaySeconds,
                     .log_line = notice.log_line,
                     .pci_address = notice.function,
                     .sysfs_inode = device != nullptr ? device->sysfs_inode : std::nullopt};
    // A new agent reads the log from its start, and so does each command.
    const auto has_it = [&](const DeviceEvent& event) {
      return is_like(event, like) && event.log_seconds >= notice.log_seconds;
    };
    if (std::any_of(events_.begin(), events_.begin() + static_cast<ptrdiff_t>(known_), has_it)) return;

    DeviceEvent* event = lasting(like);
    if (event == nullptr) {
      if (notice.state == FirmwareState::Started) return;
      like.is_fault = notice.state != FirmwareState::Late;
      like.may_pass = notice.state == FirmwareState::Silent;
      // Those who use the device now may not have done so at the time of an old line.
      event = &add(like, true, snapshot_.taken_at - notice.time < kSameIncidentSeconds);
      if (!like.is_fault) event->until = std::min(notice.time + kNoticeDelaySeconds, snapshot_.taken_at);
    } else if (notice.state == FirmwareState::Started) {
      event->until = notice.time;
    } else if (notice.state != FirmwareState::Silent) {
      // A log that is read back to the boot may have one late command weeks after a heartbeat that came back.
      const bool is_unrelated =
          notice.state == FirmwareState::Late && notice.time - event->last_time >= kRecentSeconds;
      event->may_pass &= is_unrelated;
    }
    event->log_seconds = notice.log_seconds;
    event->last_time = notice.time;
    has_changed_ = true;
  }

  FollowedDevices finish() {
    for (DeviceEvent& event : events_) {
      if (event.until) continue;
      const bool has_ended = is_seen_to_be_over(event);
      if (!has_ended && !is_out_of_sight(event)) continue;
      event.end_is_unknown = !has_ended;
      end(event, snapshot_.taken_at);
    }
    return {{events_.begin() + static_cast<ptrdiff_t>(known_), events_.end()}, has_changed_};
  }

 private:
  // An id that could not be read must not end a fault.
  bool is_of_this_boot(const DeviceEvent& event) const {
    const std::string& id = snapshot_.host.boot_id;
    return id.empty() || event.boot_id.empty() || event.boot_id == id;
  }

  // That it was in use a moment before is no proof: a script may end the last job and unload the driver at
  // once.
  bool was_taken_from_a_job(const MissingDevice& missing) const {
    const auto failed_on_it = [&](const FailedCall& call) {
      return call.device_was_removed && call.device == missing.name;
    };
    return missing.has_survivors || (missing.was_in_use && snapshot_.calls &&
                                     std::ranges::any_of(snapshot_.calls->failed, failed_on_it));
  }

  bool is_like(const DeviceEvent& event, const DeviceEvent& like) const {
    return event.change == like.change && is_of_this_boot(event) &&
           (event.device == like.device ||
            (!like.pci_address.empty() && event.pci_address == like.pci_address));
  }

  DeviceEvent* lasting(const DeviceEvent& like) {
    const auto found = std::ranges::find_if(
        events_, [&](const DeviceEvent& event) { return !event.until && is_like(event, like); });
    return found == events_.end() ? nullptr : &*found;
  }

  DeviceEvent& add(DeviceEvent event, bool had_users, bool is_of_now = true) {
    event.last_time = snapshot_.taken_at;
    event.boot_id = snapshot_.host.boot_id;
    if (is_of_now) add_users(event, had_users);
    has_changed_ = true;
    return events_.emplace_back(std::move(event));
  }

  void add_users(DeviceEvent& event, bool had_users) const {
    const bool is_of_counters = event.change == DeviceChange::TransportErrors;
    const auto add_all = [&](const std::vector<DeviceUser>& users) {
      for (const DeviceUser& user : users) {
        // A job whose rings are read has its own errors on record, and nothing to do with the others'.
        if (user.device == event.device && (user.has_unread_rings || !is_of_counters)) add_user(event, user);
      }
    };
    if (had_users) add_all(earlier_users_);
    // These came too late for a rise, and have a new device of the same name after a removal.
    if (!is_of_counters && event.change != DeviceChange::Removed) add_all(users_);
  }

  // A command that finds an old event to be over does not know when it ended, so that is no news.
  void end(DeviceEvent& event, double time) {
    event.until = time;
    if (step_.recorder && is_of_this_boot(event) && !event.may_pass) event.last_time = time;
    has_changed_ = true;
  }

  const Device* device_of(const DeviceEvent& event) const {
    const auto address_of = [](const Device& device) { return device.identity.pci_address; };
    const Device* device =
        event.pci_address.empty() ? nullptr : find_by(snapshot_.devices, address_of, event.pci_address);
    if (device != nullptr) return device;
    // After a reload the name may be another adapter's.
    device = find_by(snapshot_.devices, &Device::name, event.device);
    return device != nullptr && (event.pci_address.empty() || address_of(*device).empty()) ? device : nullptr;
  }

  // Reading a port's state takes firmware commands, and so does the open of a command that reads no ports.
  bool firmware_has_answered_since(const Device& device, double time) const {
    const auto was_read = [&](const Port& port) { return port.state && port.read_at >= time; };
    return std::ranges::any_of(device.ports, was_read) ||
           (!step_.recorder && device.probe && snapshot_.taken_at >= time);
  }

  bool is_out_of_sight(const DeviceEvent& event) const {
    const bool is_left_out =
        event.device != event.pci_address && step_.wants_device && !step_.wants_device(event.device);
    return !is_of_this_boot(event) || is_left_out ||
           (event.change == DeviceChange::LinkDown && device_of(event) == nullptr);
  }

  bool is_seen_to_be_over(const DeviceEvent& event) const {
    const Device* device = device_of(event);
    if (device == nullptr) return false;
    if (event.change == DeviceChange::LinkDown) {
      const Port* port = find_by(device->ports, &Port::number, event.port);
      return port != nullptr && port->is_active();
    }
    return event.change == DeviceChange::Removed || !is_of_this_boot(event) ||
           device->sysfs_inode != event.sysfs_inode ||
           (event.may_pass && firmware_has_answered_since(*device, event.last_time + kRecentSeconds));
  }

  std::vector<DeviceEvent>& events_;
  const Snapshot& snapshot_;
  const Step& step_;
  const size_t known_;  // The events from this index on are new.
  const std::vector<DeviceUser> earlier_users_;
  const std::vector<DeviceUser>& users_;
  bool has_changed_ = false;
};

}  // namespace

FollowedDevices follow_devices(History& history, const Snapshot& snapshot, const Measurement& now,
                               const Step& step) {
  DeviceFollower follower(history, snapshot, now, step);
  for (const FirmwareNotice& notice : snapshot.firmware_notices) follower.take(notice);
  for (const MissingDevice& missing : snapshot.missing_devices) follower.take(missing);
  for (const PortChange& change : snapshot.port_changes) follower.take(change);
  return follower.finish();
}

}  // namespace verbscope
