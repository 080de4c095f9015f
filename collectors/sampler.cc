#include "collectors/sampler.h"

#include "collectors/host/host.h"
#include "collectors/snapshot/sanitize.h"

namespace verbscope {

using namespace std::chrono_literals;

Sampler::Sampler(SamplerOptions options, Planner planner, std::stop_token stop)
    : options_(std::move(options)),
      planner_(std::move(planner)),
      jobs_(options_.budget + options_.timeout, std::move(stop)) {}

Result<DeviceListing> Sampler::list() {
  Result<DeviceListing> listing;
  jobs_.add(
      Collector::Sysfs, "", [sysfs = options_.paths.sysfs] { return list_devices(sysfs); },
      [&](Result<DeviceListing> result) { listing = std::move(result); });
  jobs_.run();
  return listing;
}

void Sampler::discover() {
  const auto listing = list();
  if (!listing) jobs_.note(Collector::Sysfs, "", listing.error());

  // A device that netlink does not show may come within reach when a process opens it.
  const bool unreached =
      options_.on(Collector::Netlink) &&
      std::ranges::any_of(devices_, [](const auto& device) { return !device->address().netlink; });
  const Count references = read_verbs_references(options_.paths);
  const bool worth_a_try = unreached && (references != verbs_references_ || relocation_.take_turn(1min));
  verbs_references_ = references;
  if (listing_ == if_known(listing) && !worth_a_try && std::ranges::none_of(devices_, &DeviceReader::is_lost))
    return;

  using Addresses = Result<std::vector<DeviceAddress>>;
  jobs_.add_noting(
      Collector::Sysfs, "devices",
      [found = listing.value_or(DeviceListing()), options = options_] {
        return Addresses(locate_devices(found, options));
      },
      [&](std::vector<DeviceAddress> addresses) {
        listing_ = if_known(listing);
        processes_.set_nodes(addresses);
        auto before = std::exchange(devices_, {});
        for (DeviceAddress& address : addresses) {
          const auto same =
              std::ranges::find_if(before, [&](const auto& old) { return old && old->is_at(address); });
          devices_.push_back(same != before.end() ? std::move(*same)
                                                  : std::make_unique<DeviceReader>(options_, jobs_));
          devices_.back()->move_to(std::move(address));
        }
      });
  jobs_.run();
}

// A first, cheap pass is all that a steady sample needs. Where it shows a change, a second one runs the dear
// dumps. Pinned memory is read before and after those, which tells how well the two fit together.
void Sampler::read_objects(Snapshot& snapshot) {
  for (const bool thorough : {false, true}) {
    std::vector<Device*> read;
    for (size_t index = 0; index < devices_.size(); ++index) {
      if (thorough && !devices_[index]->wants_thorough_pass()) continue;
      read.push_back(&snapshot.devices[index]);
      devices_[index]->queue_objects(*read.back(), thorough);
    }
    if (thorough && read.empty()) break;
    jobs_.run();
    const auto moved = processes_.read_holders(read, snapshot.devices);
    for (const auto& device : devices_) {
      if (moved.contains(device->address().name)) device->note_pins_moved();
    }
  }
  snapshot.processes = processes_.finish_sample(snapshot.devices);
}

void Sampler::follow_up(Snapshot& snapshot) {
  const bool any_to_plan = std::ranges::any_of(snapshot.devices, [&](const Device& device) {
    return device.firmware || (!device.probe && options_.on(Collector::Verbs));
  });
  Plan plan = any_to_plan ? planner_(snapshot) : Plan();
  const auto prober = std::make_shared<VerbsProber>();
  for (size_t index = 0; index < devices_.size(); ++index) {
    Device& device = snapshot.devices[index];
    devices_[index]->queue_probe(device, plan.safe_to_open.contains(device.name), prober);
  }
  for (size_t index = 0; index < devices_.size(); ++index) {
    Device& device = snapshot.devices[index];
    devices_[index]->queue_queue_sizes(device, plan.queues_to_size[device.name]);
    devices_[index]->queue_ports_and_counters(device);
  }
  jobs_.run();
}

// A device that went away in mid-sample is no fault, and neither are the reads that failed with it.
void Sampler::drop_vanished(Snapshot& snapshot) {
  const auto concerns = [](const Problem& problem, const Device& device) {
    return problem.subject == device.name || problem.subject.starts_with(device.name + " ");
  };
  const bool any_failed = std::ranges::any_of(snapshot.problems, [](const Problem& problem) {
    return problem.cause == Cause::Absent || problem.cause == Cause::Io;
  });
  const auto listing = any_failed ? if_known(list()) : listing_;
  if (!listing || listing == listing_) return;
  for (size_t index = devices_.size(); index-- > 0;) {
    const uint64_t incarnation = devices_[index]->address().incarnation;
    if (find_by(listing->devices, &FolderEntry::inode, incarnation) != nullptr ||
        find_by(listing->verbs_nodes, &FolderEntry::inode, incarnation) != nullptr) {
      continue;
    }
    const auto device = snapshot.devices.begin() + static_cast<ptrdiff_t>(index);
    std::erase_if(snapshot.problems, [&](const Problem& problem) { return concerns(problem, *device); });
    snapshot.devices.erase(device);
  }
}

Snapshot Sampler::sample(const std::set<std::string>& other_cgroups) {
  Snapshot snapshot{.taken_at = unix_time()};
  discover();
  snapshot.all_devices_excluded = devices_.empty() && listing_ && !listing_->devices.empty();
  snapshot.devices.resize(devices_.size());
  for (size_t index = 0; index < devices_.size(); ++index)
    devices_[index]->queue_identity(snapshot.devices[index]);
  jobs_.run();
  read_objects(snapshot);
  surroundings_.read(snapshot, other_cgroups);
  follow_up(snapshot);
  for (size_t index = 0; index < devices_.size(); ++index)
    devices_[index]->finish_sample(snapshot.devices[index]);

  snapshot.problems = jobs_.take_problems();
  drop_vanished(snapshot);
  for (const Collector collector : options_.collectors) {
    snapshot.collectors.push_back({collector, jobs_.take_seconds(collector)});
  }
  repair_text(snapshot);
  return snapshot;
}

Change Sampler::look() {
  for (const auto& device : devices_) device->queue_look();
  Change change =
      if_known(list()) == listing_ ? Change::None : Change::Jumped;  // This runs the queued reads too.
  bool contexts_are_counted = true;
  for (const auto& device : devices_) {
    change = std::max(change, device->finish_look());
    contexts_are_counted &= device->counts_contexts();
  }
  if (!contexts_are_counted && read_verbs_references(options_.paths) > verbs_references_)
    change = Change::Jumped;
  // Faults and times are a sample's to report.
  jobs_.take_problems();
  for (const Collector collector : options_.collectors) jobs_.take_seconds(collector);
  return change;
}

}  // namespace verbscope
