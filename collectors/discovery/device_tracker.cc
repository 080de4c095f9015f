#include "collectors/discovery/device_tracker.h"

#include "collectors/discovery/locate.h"
#include "model/device_use.h"
#include "model/drivers.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

struct IdentityState {
  Cached<Identity> reading{{10min, 45s}};
  Identity best;

  // Most attributes are optional, so one that is missing is no error. Only reading again shows it to be back,
  // or a guess of the driver to be wrong.
  bool is_to_be_read_again(const DeviceAddress& address, TimePoint now) const {
    const bool is_whole =
        best.verbs_abi && (profile_of(best.driver).is_software() ||
                           (best.pci_vendor_id && best.pci_device_id && !best.bar_bytes.empty()));
    return (!is_whole || address.netlink_driver.empty()) && now - reading.schedule().last_read() >= 45s;
  }
};

auto listing_read(const Sample& sample) {
  return [sysfs = sample.options.paths.sysfs] { return list_devices(sysfs); };
}

void queue_uverbs_references(Sample& sample) {
  sample.read(
      {.what = "ib_uverbs", .may_be_absent = true},
      [sysfs = sample.options.paths.sysfs] { return read_number(sysfs + "/module/ib_uverbs/refcnt"); },
      into(sample.uverbs_references));
}

// The sysfs inode is the best witness, as netlink's indexes start again when ib_core is reloaded. But a
// device that moves to another network namespace leaves the agent's sysfs, and then only its index stays.
bool is_same_device(const DeviceAddress& before, const DeviceAddress& now) {
  if (!(before.inode && now.inode) && before.netlink && now.netlink)
    return before.netlink->index == now.netlink->index;
  return before.sysfs_inode() == now.sysfs_inode();
}

}  // namespace

void DeviceTracker::discover(Sample& sample) {
  // A listing that fails says nothing about the devices, so the last one stands.
  sample.attempt({}, listing_read(sample), [this, &sample](Reading<DeviceListing> listing) {
    sample.note({}, listing.errors);
    if (!listing.value) return;
    if (!listing.errors.empty() && listing_) listing.value->uverbs = listing_->uverbs;
    if (listing_ != listing.value) ++listings_;
    listing_ = std::move(listing.value);
  });
  queue_uverbs_references(sample);
  sample.run();
  uverbs_references_ = sample.uverbs_references;
  if (listing_) locate(sample, *listing_);
  sample.snapshot.all_devices_excluded =
      devices_.empty() && listing_ && !listing_->devices.empty() && sample.snapshot.problems.empty();
  attach(sample);
  identify(sample);
  missing_.report(sample);
  listed_at_ = sample.snapshot.taken_at;
}

std::vector<Uverbs> DeviceTracker::read_all_uverbs(Sample& sample, const DeviceListing& listing) {
  std::erase_if(uverbs_, [&](const auto& known) {
    return find_by(listing.uverbs, &FolderEntry::name, known.first) == nullptr;
  });
  std::vector<Uverbs> all;
  for (const FolderEntry& entry : listing.uverbs) {
    sample.refresh(
        {.what = "uverbs", .instance = entry.inode, .may_be_absent = true},
        uverbs_.try_emplace(entry.name, kOnce).first->second, Fingerprint().add({listings_}),
        [sysfs = sample.options.paths.sysfs, entry] { return read_uverbs(sysfs, entry); },
        [&all](const Uverbs& uverbs) { all.push_back(uverbs); });
  }
  sample.run();
  return all;
}

void DeviceTracker::locate(Sample& sample, const DeviceListing& listing) {
  auto all_uverbs = read_all_uverbs(sample, listing);
  Fingerprint key = Fingerprint().add({listings_, all_uverbs.size()});
  for (const auto& device : devices_) {
    // A device that netlink does not show may come within reach when a process opens it.
    if (sample.options.on(Collector::Netlink) && !device->address.netlink)
      key.add({sample.uverbs_references.value_or(0)});
    if (std::exchange(device->is_lost, false)) locating_.make_due();
  }
  if (!locating_.is_due(sample.now, key)) return;

  const Subject subject{.what = "devices"};
  sample.attempt(
      subject,
      [listing, found = std::move(all_uverbs), options = sample.options,
       open = sample.platform.open_netlink] { return locate_devices(listing, found, options, open); },
      [&](Reading<std::vector<DeviceAddress>> reading) {
        if (reading.value) {
          // Its errors are reported with the devices that they concern.
          locating_.record(sample.now, key, reading.errors);
          adopt(std::move(*reading.value));
        } else {
          locating_.make_due();
          sample.note(subject, reading.errors);
        }
      });
  sample.run();
}

std::unique_ptr<TrackedDevice> DeviceTracker::take_device_at(
    const DeviceAddress& address, std::vector<std::unique_ptr<TrackedDevice>>& known) {
  for (auto& device : known) {
    if (device && is_same_device(device->address, address)) return std::move(device);
  }
  for (auto& device : departed_) {
    if (device && device->address.name == address.name &&
        device->address.sysfs_inode() == address.sysfs_inode())
      return std::move(device);
  }
  return std::make_unique<TrackedDevice>(++last_id_);
}

void DeviceTracker::adopt(std::vector<DeviceAddress> addresses) {
  ++locatings_;
  auto before = std::exchange(devices_, {});
  for (DeviceAddress& address : addresses) {
    devices_.push_back(take_device_at(address, before));
    devices_.back()->address = std::move(address);
  }
  std::erase(before, nullptr);
  for (const auto& gone : before)
    missing_.note_departure(*gone, gone->state<IdentityState>().best, *listing_, listed_at_);
  if (!before.empty()) departed_ = std::move(before);
  const auto name_of_device = [](const auto& device) { return device->address.name; };
  std::erase_if(departed_, [&](const auto& gone) {
    return !gone || find_by(devices_, name_of_device, gone->address.name) != nullptr;
  });
}

void DeviceTracker::attach(Sample& sample) const {
  auto& all_facts = sample.snapshot.devices;
  if (all_facts.empty()) {
    for (const auto& device : devices_) {
      all_facts.push_back({.name = device->address.name,
                           .sysfs_inode = device->address.sysfs_inode(),
                           .identity = device->state<IdentityState>().best});
    }
  }
  for (size_t index = 0; index < devices_.size(); ++index)
    sample.devices.push_back({*devices_[index], all_facts.at(index)});
}

void DeviceTracker::identify(Sample& sample) const {
  for (const SampledDevice& device : sample.devices) {
    auto& state = device.tracked.state<IdentityState>();
    if (state.is_to_be_read_again(device.tracked.address, sample.now)) state.reading.make_due();
    const auto keep_the_better = [&state, &facts = device.facts](const Identity& identity) {
      if (is_to_replace(state.best, identity)) state.best = identity;
      facts.identity = state.best;
    };
    sample.refresh(
        {.what = "identity", .device = &device.tracked}, state.reading, Fingerprint().add({locatings_}),
        [address = device.tracked.address] { return read_identity(address); }, keep_the_better);
  }
  sample.run();
}

bool DeviceTracker::has_changed(Sample& sample) {
  sample.collector = Collector::Sysfs;
  bool changed = false;
  const double now = sample.platform.clock->unix_time();
  sample.attempt({}, listing_read(sample), [&](const Reading<DeviceListing>& listing) {
    changed = listing.errors.empty() && listing_ != listing.value;
    if (listing_ == listing.value) listed_at_ = now;
  });
  const auto is_counted = [](const Device& device) {
    return device.now.tracked[Resource::Context].has_value();
  };
  if (!std::ranges::all_of(sample.snapshot.devices, is_counted)) queue_uverbs_references(sample);
  sample.run();
  return changed || sample.uverbs_references > uverbs_references_;
}

void DeviceTracker::note_use(const Snapshot& snapshot) const {
  for (const auto& tracked : devices_) {
    const Device* device = find_by(snapshot.devices, &Device::name, tracked->address.name);
    if (device == nullptr) continue;
    tracked->was_in_use = is_in_use(*device);
    tracked->users = pids_using(*device);
  }
}

void DeviceTracker::drop_vanished(Sample& sample) const {
  Snapshot& snapshot = sample.snapshot;
  const auto may_be_of_a_removal = [](const Problem& problem) {
    return problem.kind == ErrorKind::Absent || problem.kind == ErrorKind::Io;
  };
  if (std::ranges::none_of(snapshot.problems, may_be_of_a_removal)) return;
  sample.collector = Collector::Sysfs;
  sample.devices.clear();  // They refer into the list that is about to shrink.
  sample.attempt({}, listing_read(sample), [&](const Reading<DeviceListing>& listing) {
    if (!listing.errors.empty()) return;
    std::set<std::string> vanished;
    for (const Device& device : snapshot.devices) {
      if (!listing.value->has(device.sysfs_inode.value_or(0))) vanished.insert(device.name);
    }
    std::erase_if(snapshot.devices, [&](const Device& device) { return vanished.contains(device.name); });
    std::erase_if(snapshot.problems,
                  [&](const Problem& problem) { return vanished.contains(problem.device); });
  });
  sample.run();
}

}  // namespace verbscope
