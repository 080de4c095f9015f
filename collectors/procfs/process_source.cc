// The processes that use RDMA, from /proc.

#include <map>

#include "collectors/procfs/descriptors.h"
#include "collectors/procfs/holder_finder.h"
#include "collectors/procfs/process.h"
#include "collectors/sampling/schedule.h"
#include "collectors/sources.h"
#include "model/drivers.h"

namespace verbscope {
namespace {

using UverbsNames = std::map<std::string, std::string>;  // Such as "uverbs0", by device.

// What is remembered about a process that uses RDMA.
struct TrackedProcess {
  ProcessReading reading;  // Of the cheap files, in this sample.

  // What netlink says it holds, in this sample.
  std::map<std::string, uint64_t> listed_contexts;  // By each device on which netlink names it.
  Fingerprint queues;
  uint64_t mrs = 0;
  Count counted_mappings;  // By the census, for which `maps` need not be read.

  // The expensive files are read when its objects change. The periods catch what does not show in those: a
  // GPU that is opened later, or mappings that fork protection has split with no change in their size.
  Cached<Descriptors> descriptors{{std::chrono::minutes(5), std::chrono::minutes(1)}};
  Cached<Mappings> mappings{every(std::chrono::minutes(1))};
  uint64_t virtual_bytes_when_mapped = 0;
  DescriptorsByDevice files;

  // The devices whose mappings are its own to account for.
  std::vector<WantedUverbs> wanted_uverbs(const UverbsNames& names, const std::string& procfs) const;

  Process describe(const UverbsNames& names) const;

  // As a forked child does, or a process whose opening thread has exited.
  bool has_more_files_than_contexts() const;
};

std::vector<WantedUverbs> TrackedProcess::wanted_uverbs(const UverbsNames& names,
                                                        const std::string& procfs) const {
  DescriptorsByDevice shares = files;
  for (const auto& [device, contexts] : listed_contexts) shares.try_emplace(device);
  std::vector<WantedUverbs> wanted;
  for (const auto& [device, share] : shares) {
    const auto name = names.find(device);
    if (name == names.end() || (share.own == 0 && !listed_contexts.contains(device))) continue;
    const auto& open = descriptors.value();
    const OpenUverbs* file = open ? find_by(open->uverbs, &OpenUverbs::device, device) : nullptr;
    wanted.push_back({device, name->second, file == nullptr ? std::nullopt : Count(file->inode),
                      share.inherited, process_folder(procfs, share.inherited_from)});
  }
  return wanted;
}

Process TrackedProcess::describe(const UverbsNames& names) const {
  Process process = reading.process;
  const auto& open = descriptors.value();
  const auto& mapped = mappings.value();
  const auto wanted = wanted_uverbs(names, "");
  process.uverbs.reserve(wanted.size());
  for (const WantedUverbs& one : wanted) {
    UverbsUse& use = process.uverbs.emplace_back(
        UverbsUse{.device = one.device, .inherited_descriptors = one.inherited_contexts});
    const auto share = files.find(one.device);
    if (open) use.descriptors = share == files.end() ? 0 : share->second.own;
    if (mapped && mapped->devices.contains(one.device)) use.mappings = mapped->devices.at(one.device);
  }
  for (const auto& [device, count] : open ? open->psm : std::map<std::string, uint64_t>()) {
    if (!names.contains(device)) continue;
    if (find_by(process.uverbs, &UverbsUse::device, device) == nullptr) process.uverbs.push_back({device, 0});
    find_by(process.uverbs, &UverbsUse::device, device)->psm_descriptors = count;
  }
  if (mapped) process.mappings = mapped->count;
  if (counted_mappings) process.mappings = counted_mappings;
  process.has_foreign_memory = (open && open->foreign_memory) || (mapped && mapped->foreign_memory);
  return process;
}

bool TrackedProcess::has_more_files_than_contexts() const {
  uint64_t listed = 0;
  for (const auto& [device, contexts] : listed_contexts) listed += contexts;
  return descriptors.value() && descriptors.value()->uverbs.size() > listed;
}

uint64_t distance(Count a, Count b) { return std::max(a, b).value_or(0) - std::min(a, b).value_or(0); }

// What the holders of one device add up to.
struct UverbsTotals {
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

// Makes a read of one of a process's expensive files, which is not begun once the budget is spent.
template <class Read>
auto within(const Budget& budget, Pid pid, Read read) {
  return [budget, pid, read = std::move(read)]() -> decltype(read()) {
    if (budget.spent())
      return not_attempted(ErrorKind::Budget, "the time budget ran out before all processes were read");
    return read().map_error([pid](const Error& error) { return without_pid(error, pid); });
  };
}

class ProcessSource final : public Source {
 public:
  // Finds the holders, and reads their cheap files.
  void find_holders(Sample& sample) override {
    if (!sample.is_recount) take_device_names(sample);
    finder_.name_creators(sample);
    std::set<Pid> pids = finder_.found();
    for (const SampledDevice& device : sample.devices) {
      for (const Context& context : device.facts.inventory.contexts) {
        if (context.pid) pids.insert(*context.pid);
      }
    }
    read_cheap_files(sample, pids);
    disown_the_departed(sample.snapshot.devices);

    if (!sample.is_recount && finder_.search_if_needed(sample, *device_names_)) {
      ++searches_;
      std::set<Pid> newly_found;
      std::ranges::set_difference(finder_.found(), pids, std::inserter(newly_found, newly_found.end()));
      read_cheap_files(sample, newly_found);
    }
    tell_where_pins_moved(sample);
  }

  // Reads their expensive files, and fills in the devices' totals.
  void read(Sample& sample) override {
    disown_the_departed(sample.snapshot.devices);
    take_contexts(sample.snapshot.devices);
    read_descriptors_if_due(sample);
    share_files_if_changed(sample);
    read_mappings_if_due(sample);
    finder_.note_problems(sample);
    write_processes(sample);
  }

  // Netlink and the kernel's log name threads that /proc hides from this user.
  void complete(Sample& sample, const Plan& /*plan*/) override {
    if (!sample.snapshot.host.hides_processes) return;
    for (Device& device : sample.snapshot.devices) {
      for (Context& context : device.inventory.contexts) {
        if (!context.pid) context.thread = 0;
      }
    }
    for (Refusal& refusal : sample.snapshot.refusals) {
      if (refusal.thread && !processes_.contains(*refusal.thread)) refusal.thread.reset();
    }
  }

 private:
  void take_device_names(const Sample& sample) {
    DeviceNames device_names;
    UverbsNames uverbs_names;
    for (const SampledDevice& device : sample.devices) {
      const DeviceAddress& address = device.tracked.address;
      if (!address.uverbs) continue;
      device_names[address.uverbs->number] = address.name;
      uverbs_names[address.name] = address.uverbs->name;
    }
    if (device_names == *device_names_ && uverbs_names == uverbs_names_) return;
    ++renames_;  // What was read under other names is void.
    device_names_ = std::make_shared<DeviceNames>(std::move(device_names));
    uverbs_names_ = std::move(uverbs_names);
  }

  void read_cheap_files(Sample& sample, const std::set<Pid>& pids) {
    for (const Pid pid : pids) {
      const Subject subject = process_file("status", pid);
      const auto read = [procfs = sample.options.paths.procfs, pid] { return read_process(procfs, pid); };
      sample.attempt(subject, read, [this, &sample, subject, pid](Reading<ProcessReading> reading) {
        sample.note(subject, reading.errors);
        take_reading(pid, std::move(reading.value));
      });
    }
    sample.run();
  }

  void take_reading(Pid pid, std::optional<ProcessReading> reading) {
    const auto known = processes_.find(pid);
    const bool was_known = known != processes_.end();
    const bool is_same =
        reading && was_known && known->second.reading.process.start_ticks == reading->process.start_ticks;
    if (!reading || (was_known && !is_same)) {
      processes_.erase(pid);
      finder_.forget(pid);
    }
    if (!reading) return;
    Process& process = reading->process;
    TrackedProcess& tracked = processes_[pid];
    // The first name stays, so that no label changes while its process lives.
    if (is_same) process.comm = tracked.reading.process.comm;
    process.pinned_drift_bytes = distance(process.pinned_bytes, tracked.reading.process.pinned_bytes);
    tracked.reading = std::move(*reading);
  }

  void disown_the_departed(std::vector<Device>& devices) const {
    for (Device& device : devices) {
      for (Context& context : device.inventory.contexts) {
        if (context.pid && !processes_.contains(*context.pid)) context.pid.reset();
      }
    }
  }

  // A recount may leave out some of a process's devices, so pins that moved during one are told again in the
  // next sample.
  void tell_where_pins_moved(const Sample& sample) {
    std::set<Pid> moved = std::exchange(moved_in_recount_, {});
    for (const auto& [pid, process] : processes_) {
      if (process.reading.process.pinned_drift_bytes != 0) moved.insert(pid);
    }
    const auto has_moved = [&](Pid pid) { return moved.contains(pid); };
    const bool unnamed_has_moved = std::ranges::any_of(finder_.found(), has_moved);
    for (const auto& [tracked, facts] : sample.devices) {
      const auto is_of_a_mover = [&](const Context& context) {
        return context.pid ? has_moved(*context.pid) : unnamed_has_moved;
      };
      if (std::ranges::any_of(facts.inventory.contexts, is_of_a_mover)) ++tracked.moves_of_pins;
    }
    if (sample.is_recount) moved_in_recount_ = std::move(moved);
  }

  void take_contexts(const std::vector<Device>& devices) {
    for (auto& [pid, process] : processes_) {
      process.listed_contexts.clear();
      process.queues = Fingerprint();
      process.mrs = 0;
    }
    for (const Device& device : devices) {
      for (const Context& context : device.inventory.contexts) {
        if (!context.pid) continue;
        TrackedProcess& process = processes_.at(*context.pid);
        const auto& held = context.held;
        process.listed_contexts[device.name] += held[Resource::Context];
        process.queues.add({context.number.value_or(0), held[Resource::Cq], held[Resource::Qp],
                            held[Resource::Srq], held[Resource::Uar]});
        process.mrs += held[Resource::Mr];
      }
    }
    std::erase_if(processes_, [&](const auto& known) {
      return known.second.listed_contexts.empty() && !finder_.found().contains(known.first);
    });
  }

  // The longest unread first, so that a budget starves nobody.
  template <class T>
  std::vector<TrackedProcess*> by_age_of(Cached<T> TrackedProcess::*file) {
    std::vector<TrackedProcess*> order;
    order.reserve(processes_.size());
    for (auto& [pid, process] : processes_) order.push_back(&process);
    std::ranges::stable_sort(order, {},
                             [&](const auto* process) { return (process->*file).schedule().last_read(); });
    return order;
  }

  void read_descriptors_if_due(Sample& sample) {
    const Budget budget(sample.options.budget);
    for (TrackedProcess* process : by_age_of(&TrackedProcess::descriptors)) {
      // A new MR may be of a GPU that was opened since.
      const Fingerprint key = Fingerprint(process->queues).add({process->mrs, renames_, searches_});
      const Pid thread = process->reading.live_thread;
      const auto read_fd = [folder = process_folder(sample.options.paths.procfs, thread),
                            names = device_names_] { return read_descriptors(folder, *names); };
      sample.refresh(process_file("fd", thread), process->descriptors, key, within(budget, thread, read_fd),
                     [](const Descriptors&) {});
    }
    sample.run();
  }

  // A forked child has its parent's files open too, and they must not count twice. Comparing them takes a
  // system call for each pair, so it is done only where some process has more files than netlink explains.
  void share_files_if_changed(Sample& sample) {
    Fingerprint key;
    std::vector<TrackedProcess*> order;
    for (auto& [pid, process] : processes_) {
      const auto read_at = process.descriptors.schedule().last_read().time_since_epoch().count();
      const auto& read_for = process.descriptors.schedule().key();
      key.add({pid, static_cast<uint64_t>(read_at)}).add_other(read_for.value_or(Fingerprint()));
      if (process.descriptors.value()) order.push_back(&process);
    }
    if (!sharing_.is_due(sample.now, key)) return;
    for (auto& [pid, process] : processes_) process.files.clear();
    if (std::ranges::none_of(order, &TrackedProcess::has_more_files_than_contexts)) {
      for (TrackedProcess* process : order) {
        for (const OpenUverbs& file : process->descriptors.value()->uverbs) ++process->files[file.device].own;
      }
      return sharing_.record(sample.now, key, {});
    }

    // A file is its opener's: that of a process whose contexts netlink accounts for, or else the oldest's.
    std::ranges::stable_sort(order, {}, [](const TrackedProcess* process) {
      return std::pair(process->has_more_files_than_contexts(), process->reading.process.start_ticks);
    });
    std::vector<ProcessFiles> holders;
    holders.reserve(order.size());
    for (const TrackedProcess* process : order) {
      const ProcessReading& reading = process->reading;
      holders.push_back(
          {reading.process.pid, reading.live_thread, reading.parent, process->descriptors.value()->uverbs});
    }
    // kcmp waits for a process that is in the middle of an exec. If kcmp hangs, the parents' files decide.
    sample.attempt(
        {.what = "kcmp"},
        [holders] {
          return Result<std::vector<DescriptorsByDevice>>(share_out_files(holders, compare_files));
        },
        [&](Reading<std::vector<DescriptorsByDevice>> reading) {
          sample.note({.what = "kcmp"}, reading.errors);
          sharing_.record(sample.now, key, reading.errors);
          auto shares = reading.value ? std::move(*reading.value) : share_out_files(holders, nullptr);
          for (size_t index = 0; index < order.size(); ++index)
            order[index]->files = std::move(shares[index]);
        });
    sample.run();
  }

  void read_mappings_if_due(Sample& sample) {
    Fingerprint uars;
    bool may_have_changed_unseen = false;
    for (const Device& device : sample.snapshot.devices) {
      const Count counted = device.now.firmware[Resource::Uar];
      uars.add({counted.value_or(0)});
      may_have_changed_unseen |=
          !counted && !sample.is_quiet && profile_of(device.identity.driver).has_devx();
    }
    const bool uars_changed = std::exchange(uars_, uars) != uars || may_have_changed_unseen;

    const Budget budget(sample.options.budget);
    const std::string& procfs = sample.options.paths.procfs;
    for (TrackedProcess* process : by_age_of(&TrackedProcess::mappings)) {
      Fingerprint key = Fingerprint(process->queues).add({renames_});
      for (const auto& [device, share] : process->files)
        key.add({share.own, share.inherited, share.inherited_from});
      // A UAR that is taken without a queue shows only as a mapping, and so in the size of its taker.
      if (uars_changed && process->reading.virtual_bytes != process->virtual_bytes_when_mapped)
        process->mappings.make_due();
      const auto counted = sample.mapping_counts.find(process->reading.process.pid);
      process->counted_mappings =
          counted == sample.mapping_counts.end() ? std::nullopt : Count(counted->second);
      // With as many mappings and the same objects, the time that has passed is no reason to read them again.
      const auto& known = process->mappings.value();
      if (known && known->count == process->counted_mappings && process->mappings.schedule().key() == key)
        continue;

      auto wanted = process->wanted_uverbs(uverbs_names_, procfs);
      if (wanted.empty()) continue;
      if (process->mappings.is_due(sample.now, key))
        process->virtual_bytes_when_mapped = process->reading.virtual_bytes;
      const Pid thread = process->reading.live_thread;
      auto read_maps = [folder = process_folder(procfs, thread), devices = std::move(wanted)] {
        return read_mappings(folder, devices);
      };
      sample.refresh(process_file("maps", thread), process->mappings, key,
                     within(budget, thread, std::move(read_maps)), [](const Mappings&) {});
    }
    sample.run();
  }

  void write_processes(Sample& sample) const {
    std::map<std::string, UverbsTotals> totals;
    bool saw_all = finder_.search_is_complete();
    sample.snapshot.processes.reserve(processes_.size());
    for (const auto& [pid, tracked] : processes_) {
      sample.note(process_file("status", pid), tracked.reading.errors);
      if (const auto& error = tracked.reading.open_files_error) sample.note(process_file("fd", pid), *error);
      for (const Error& error : tracked.descriptors.errors()) saw_all &= error.kind == ErrorKind::Absent;
      if (const auto& open = tracked.descriptors.value()) sample.open_uverbs[pid] = open->uverbs;

      Process process = tracked.describe(uverbs_names_);
      for (const UverbsUse& use : process.uverbs) {
        const auto listed = tracked.listed_contexts.find(use.device);
        totals[use.device].add(use, listed == tracked.listed_contexts.end() ? 0 : listed->second);
      }
      // A child that only shares its parent's contexts holds nothing.
      if (!process.uverbs.empty() || !tracked.listed_contexts.empty())
        sample.snapshot.processes.push_back(std::move(process));
    }
    for (Device& device : sample.snapshot.devices)
      totals[device.name].write_to(device.now, saw_all && uverbs_names_.contains(device.name));
  }

  HolderFinder finder_;
  std::shared_ptr<const DeviceNames> device_names_ = std::make_shared<DeviceNames>();
  UverbsNames uverbs_names_;
  std::map<Pid, TrackedProcess> processes_;
  std::set<Pid> moved_in_recount_;
  uint64_t renames_ = 0;
  uint64_t searches_ = 0;
  Schedule sharing_{kOnce};
  Fingerprint uars_;
};

}  // namespace

SourceType process_source() { return source_type<ProcessSource>(Collector::Procfs); }

}  // namespace verbscope
