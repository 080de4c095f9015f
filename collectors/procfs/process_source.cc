#include "collectors/procfs/process_source.h"

#include "collectors/base/text.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

std::set<Pid> holders_of(const std::vector<Device*>& devices) {
  std::set<Pid> pids;
  for (const Device* device : devices) {
    for (const Holding& holding : device->inventory.holdings) {
      if (holding.pid) pids.insert(*holding.pid);
    }
  }
  return pids;
}

uint64_t distance(Count a, Count b) { return std::max(a, b).value_or(0) - std::min(a, b).value_or(0); }

// The longest unread first, so that a budget starves nobody.
template <class Map, class Member>
auto by_age(Map& tracked, Member kept) {
  std::vector<typename Map::mapped_type*> order;
  order.reserve(tracked.size());
  for (auto& [pid, process] : tracked) order.push_back(&process);
  std::ranges::stable_sort(order, {}, [&](const auto* process) { return (process->*kept).at; });
  return order;
}

// What the holders of one device add up to.
struct NodeTotals {
  uint64_t contexts = 0;
  Count descriptors = 0;
  Count doorbell_pages = 0;

  void add(const UverbsUse& use, uint64_t listed_contexts) {
    contexts += std::max(use.descriptors.value_or(0), listed_contexts);
    descriptors = plus(descriptors, use.descriptors);
    doorbell_pages =
        plus(doorbell_pages, use.mappings ? Count(occurrences(use.mappings->doorbells)) : std::nullopt);
  }

  // A sum stands only if no context of the device is missing from it.
  void write_to(Totals& totals, bool saw_all_processes) const {
    const Count tracked = totals.tracked[Resource::Context];
    if (!tracked && saw_all_processes) totals.descriptors = descriptors;
    if (tracked ? contexts >= *tracked : saw_all_processes) totals.doorbell_pages = doorbell_pages;
  }
};

}  // namespace

void ProcessReader::set_nodes(const std::vector<DeviceAddress>& addresses) {
  DeviceNames names;
  const auto before = std::exchange(node_names_, {});
  for (const DeviceAddress& address : addresses) {
    if (!address.node) continue;
    names[address.node->number] = address.name;
    node_names_[address.name] = address.node->name;
  }
  // What was read under other names is void.
  if (names != *names_ || node_names_ != before) ++nodes_version_;
  names_ = std::make_shared<DeviceNames>(std::move(names));
}

void ProcessReader::read_cheap_files(const std::set<Pid>& pids) {
  for (const Pid pid : pids) {
    jobs_.add(
        Collector::Procfs, "status " + std::to_string(pid),
        [procfs = options_.paths.procfs, pid] { return read_process(procfs, pid); },
        [this, pid](Result<ProcessReading> reading) {
          if (!reading && reading.error().cause != Cause::Absent)
            jobs_.note(Collector::Procfs, "status", reading.error());
          const auto known = tracked_.find(pid);
          const bool is_same = reading && known != tracked_.end() &&
                               known->second.reading.process.start_ticks == reading->process.start_ticks;
          if (!is_same && (tracked_.erase(pid) != 0 || !reading)) finder_.forget(pid);
          if (!reading) return;
          Process& process = reading->process;
          Tracked& tracked = tracked_[pid];
          // The first name stays, so that no label changes while its process lives.
          if (is_same) process.comm = tracked.reading.process.comm;
          process.pinned_drift_bytes = distance(process.pinned_bytes, tracked.reading.process.pinned_bytes);
          tracked.reading = std::move(*reading);
        });
  }
  jobs_.run();
}

void ProcessReader::drop_the_departed(const std::vector<Device*>& devices) const {
  for (Device* device : devices) {
    for (Holding& holding : device->inventory.holdings) {
      if (holding.pid && !tracked_.contains(*holding.pid)) holding.pid.reset();
    }
  }
}

std::set<std::string> ProcessReader::read_holders(const std::vector<Device*>& freshly_read,
                                                  const std::vector<Device>& all) {
  finder_.name_creators(freshly_read);
  std::set<Pid> pids = holders_of(freshly_read);
  pids.insert(finder_.found().begin(), finder_.found().end());
  read_cheap_files(pids);
  drop_the_departed(freshly_read);

  if (std::exchange(may_search_, false) && finder_.search_if_needed(all, *names_)) {
    ++searches_;
    std::set<Pid> found;
    std::ranges::set_difference(finder_.found(), pids, std::inserter(found, found.end()));
    read_cheap_files(found);
  }

  const auto has_moved = [&](Pid pid) {
    const auto known = tracked_.find(pid);
    return known != tracked_.end() && known->second.reading.process.pinned_drift_bytes != 0;
  };
  const bool found_has_moved = std::ranges::any_of(finder_.found(), has_moved);
  std::set<std::string> moved;
  for (const Device& device : all) {
    for (const Holding& holding : device.inventory.holdings) {
      if (holding.pid ? has_moved(*holding.pid) : found_has_moved) moved.insert(device.name);
    }
  }
  return moved;
}

void ProcessReader::take_holdings(const std::vector<Device>& devices) {
  for (auto& [pid, tracked] : tracked_) {
    tracked.listed_contexts.clear();
    tracked.queues = Fingerprint();
    tracked.mrs = 0;
  }
  for (const Device& device : devices) {
    for (const Holding& holding : device.inventory.holdings) {
      if (!holding.pid) continue;
      Tracked& tracked = tracked_.at(*holding.pid);
      const auto& held = holding.held;
      tracked.listed_contexts[device.name] += held[Resource::Context];
      tracked.queues.add(
          {holding.context.value_or(0), held[Resource::Cq], held[Resource::Qp], held[Resource::Srq]});
      tracked.mrs += held[Resource::Mr];
    }
  }
  std::erase_if(tracked_, [&](const auto& known) {
    return known.second.listed_contexts.empty() && !finder_.found().contains(known.first);
  });
}

template <class T, class Read>
void ProcessReader::queue_dear(const std::string& file, Pid pid, Kept<T>& kept, const Fingerprint& key,
                               const Budget& budget, Read read) {
  jobs_.add(
      Collector::Procfs, file + " " + std::to_string(pid),
      [budget, read = std::move(read)] { return budget.spent() ? Kept<T>().value : read(); },
      [&kept, key, pid](Result<T> value) {
        const bool is_final =
            value || (value.error().cause != Cause::Budget && value.error().cause != Cause::Stuck);
        kept.key = is_final ? std::optional(key) : std::nullopt;
        if (is_final) kept.at = SteadyClock::now();
        kept.value =
            std::move(value).map_error([pid](const Error& error) { return without_pid(error, pid); });
      });
}

bool ProcessReader::read_due_descriptors() {
  const Budget budget(options_.budget);
  bool any = false;
  for (Tracked* tracked : by_age(tracked_, &Tracked::descriptors)) {
    // A new MR may be of a GPU that was opened since.
    const Fingerprint key = Fingerprint(tracked->queues).add({tracked->mrs, nodes_version_, searches_});
    if (tracked->descriptors.key == key) continue;
    any = true;
    const Pid thread = tracked->reading.live_thread;
    queue_dear("fd", thread, tracked->descriptors, key, budget,
               [folder = process_folder(options_.paths.procfs, thread), names = names_] {
                 return read_descriptors(folder, *names);
               });
  }
  jobs_.run();
  return any;
}

void ProcessReader::share_files(bool descriptors_changed) {
  Fingerprint holders;
  for (const auto& [pid, tracked] : tracked_) holders.add({pid});
  if (std::exchange(holders_, holders) == holders && !descriptors_changed) return;

  const auto has_surplus = [](const Tracked* tracked) {
    uint64_t listed = 0;
    for (const auto& [device, contexts] : tracked->listed_contexts) listed += contexts;
    return tracked->descriptors.value->nodes.size() > listed;
  };
  std::vector<Tracked*> order;
  for (auto& [pid, tracked] : tracked_) {
    tracked.files.clear();
    if (tracked.descriptors.value) order.push_back(&tracked);
  }
  if (std::ranges::none_of(order, has_surplus)) {
    for (Tracked* tracked : order) {
      for (const OpenNode& node : tracked->descriptors.value->nodes) ++tracked->files[node.device].own;
    }
    return;
  }
  // A file is its opener's: that of a process whose contexts netlink accounts for, or else the oldest's.
  std::ranges::stable_sort(order, {}, [&](const Tracked* tracked) {
    return std::pair(has_surplus(tracked), tracked->reading.process.start_ticks);
  });
  std::vector<FileHolder> file_holders;
  for (const Tracked* tracked : order) {
    const ProcessReading& reading = tracked->reading;
    file_holders.push_back(
        {reading.process.pid, reading.live_thread, reading.parent, tracked->descriptors.value->nodes});
  }
  auto shares = share_out_files(file_holders);
  for (size_t index = 0; index < order.size(); ++index) order[index]->files = std::move(shares[index]);
}

std::vector<WantedNode> ProcessReader::wanted_nodes(const Tracked& tracked) const {
  FileShares files = tracked.files;
  for (const auto& [device, contexts] : tracked.listed_contexts) files[device];
  std::vector<WantedNode> wanted;
  for (const auto& [device, share] : files) {
    const auto name = node_names_.find(device);
    if (name == node_names_.end() || (share.own == 0 && !tracked.listed_contexts.contains(device))) continue;
    const auto& descriptors = tracked.descriptors.value;
    const OpenNode* open = descriptors ? find_by(descriptors->nodes, &OpenNode::device, device) : nullptr;
    wanted.push_back({device, name->second, open == nullptr ? std::nullopt : Count(open->inode),
                      share.inherited, process_folder(options_.paths.procfs, share.inherited_from)});
  }
  return wanted;
}

void ProcessReader::read_due_mappings(bool uars_changed) {
  const Budget budget(options_.budget);
  for (Tracked* tracked : by_age(tracked_, &Tracked::mappings)) {
    Fingerprint key = Fingerprint(tracked->queues).add({nodes_version_});
    for (const auto& [device, share] : tracked->files)
      key.add({share.own, share.inherited, share.inherited_from});
    // Most programs map and unmap all the time, so that alone is a reason only now and then.
    const bool resized = tracked->reading.virtual_bytes != tracked->mapped_at_size &&
                         (uars_changed || SteadyClock::now() - tracked->mappings.at >= 1min);
    if (tracked->mappings.key == key && !resized) continue;
    auto wanted = wanted_nodes(*tracked);
    if (wanted.empty()) continue;
    tracked->mapped_at_size = tracked->reading.virtual_bytes;
    const Pid thread = tracked->reading.live_thread;
    queue_dear("maps", thread, tracked->mappings, key, budget,
               [folder = process_folder(options_.paths.procfs, thread), wanted = std::move(wanted)] {
                 return read_mappings(folder, wanted);
               });
  }
  jobs_.run();
}

Process ProcessReader::describe(const Tracked& tracked) {
  Process process = tracked.reading.process;
  const auto& descriptors = tracked.descriptors.value;
  const auto& mappings = tracked.mappings.value;
  for (const WantedNode& node : wanted_nodes(tracked)) {
    UverbsUse& use = process.uverbs.emplace_back(UverbsUse{.device = node.device});
    const auto files = tracked.files.find(node.device);
    if (descriptors) use.descriptors = files == tracked.files.end() ? 0 : files->second.own;
    if (mappings && mappings->nodes.contains(node.device)) use.mappings = mappings->nodes.at(node.device);
  }
  if (mappings) process.mappings = mappings->count;
  process.has_foreign_memory =
      (descriptors && descriptors->foreign_memory) || (mappings && mappings->foreign_memory);

  const auto note = [&](const char* file, const Error& error) {
    if (error.cause != Cause::Absent) jobs_.note(Collector::Procfs, file, error);
  };
  for (const Error& error : tracked.reading.errors)
    note(contains(error.message, "/PID/fd") ? "fd" : "status", error);
  if (!descriptors) note("fd", descriptors.error());
  if (!mappings && !process.uverbs.empty()) note("maps", mappings.error());
  return process;
}

std::vector<Process> ProcessReader::finish_sample(std::vector<Device>& devices) {
  Fingerprint firmware_uars;
  std::vector<Device*> all;
  for (Device& device : devices) {
    all.push_back(&device);
    firmware_uars.add({device.now.firmware[Resource::Uar].value_or(0)});
  }
  drop_the_departed(all);
  take_holdings(devices);
  share_files(read_due_descriptors());
  read_due_mappings(std::exchange(firmware_uars_, firmware_uars) != firmware_uars);
  finder_.finish_sample(devices);
  may_search_ = true;

  std::vector<Process> processes;
  std::map<std::string, NodeTotals> totals;
  bool saw_all = finder_.search_is_complete();
  for (const auto& [pid, tracked] : tracked_) {
    const auto& descriptors = tracked.descriptors.value;
    saw_all &= descriptors || descriptors.error().cause == Cause::Absent;
    Process process = describe(tracked);
    for (const UverbsUse& use : process.uverbs) {
      const auto listed = tracked.listed_contexts.find(use.device);
      totals[use.device].add(use, listed == tracked.listed_contexts.end() ? 0 : listed->second);
    }
    // A child that only shares its parent's contexts holds nothing.
    if (!process.uverbs.empty() || !tracked.listed_contexts.empty()) processes.push_back(std::move(process));
  }
  for (Device& device : devices)
    totals[device.name].write_to(device.now, saw_all && node_names_.contains(device.name));
  return processes;
}

}  // namespace verbscope
