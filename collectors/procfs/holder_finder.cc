#include "collectors/procfs/holder_finder.h"

#include "collectors/host/host.h"
#include "collectors/procfs/process.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

std::pair<std::optional<uint32_t>, Pid> key_of(const Holding& holding) {
  return {holding.context, holding.context ? 0 : holding.pid.value_or(0)};
}

}  // namespace

void HolderFinder::name_creators(const std::vector<Device*>& freshly_read) {
  for (auto& [device, creators] : creators_) {
    std::erase_if(creators, [&](const auto& known) { return forgotten_.contains(known.second.pid); });
  }
  forgotten_.clear();

  std::map<Pid, std::vector<Creator*>> unnamed;
  for (const Device* device : freshly_read) {
    Creators& creators = creators_[device->name];
    const Creators before = std::exchange(creators, {});
    for (const Holding& holding : device->inventory.holdings) {
      const auto known = before.find(key_of(holding));
      if (known != before.end() && known->second.pid != 0 &&
          holding.pid.value_or(known->second.thread) == known->second.thread) {
        creators.insert(*known);
      } else if (holding.pid) {
        unnamed[*holding.pid].push_back(&creators[key_of(holding)]);
      }
    }
  }
  for (const auto& entry : unnamed) {
    jobs_.add(
        Collector::Procfs, "status " + std::to_string(entry.first),
        [procfs = options_.paths.procfs, thread = entry.first] { return read_thread_group(procfs, thread); },
        [this, &entry](const Result<Pid>& pid) {
          if (!pid && pid.error().cause != Cause::Absent)
            jobs_.note(Collector::Procfs, "status", pid.error());
          for (Creator* creator : entry.second) *creator = {entry.first, pid.value_or(0)};
        });
  }
  jobs_.run();

  for (Device* device : freshly_read) {
    const Creators& creators = creators_[device->name];
    for (Holding& holding : device->inventory.holdings) {
      const auto creator = creators.find(key_of(holding));
      const bool named = creator != creators.end() && creator->second.pid != 0;
      holding.pid = named ? std::optional(creator->second.pid) : std::nullopt;
    }
  }
}

std::optional<Fingerprint> HolderFinder::reason_to_search(const std::vector<Device>& devices) {
  std::optional<Fingerprint> reason;
  const auto add = [&](uint64_t number) { reason = reason.value_or(Fingerprint()).add({number}); };
  bool contexts_are_listed = true;
  for (const Device& device : devices) {
    contexts_are_listed &= device.inventory.kernel[Resource::Context].has_value();
    for (const Holding& holding : device.inventory.holdings) {
      if (!holding.pid && holding.held[Resource::Context] > 0) add(holding.context.value_or(0));
    }
  }
  if (contexts_are_listed) return reason;

  // The module's reference count misses one open that takes another's place, so time is a reason too.
  const Count references = read_verbs_references(options_.paths);
  if (fallback_pace_.take_turn(references ? 5min : 1min)) ++fallback_round_;
  add(references.value_or(0));
  add(fallback_round_);
  return reason;
}

bool HolderFinder::search_if_needed(const std::vector<Device>& devices, const DeviceNames& names) {
  const auto reason = names.empty() ? std::nullopt : reason_to_search(devices);
  if (!reason) {
    found_.clear();
    search_key_.reset();
    resume_below_.reset();
    blind_.reset();
    return false;
  }
  // A search that was cut short is finished before another begins, or old processes would never be reached.
  if (!resume_below_) {
    if (reason == search_key_) return false;
    search_key_ = reason;
    blind_.reset();
  }
  jobs_.add(
      Collector::Procfs, "search",
      [procfs = options_.paths.procfs, names, below = resume_below_, budget = options_.budget] {
        return search_for_holders(procfs, names, below, Budget(budget));
      },
      [this](const Result<Search>& result) {
        const Search search = result ? *result : Search{.blind = result.error()};
        found_.insert(search.found.begin(), search.found.end());
        resume_below_ = search.resume_below;
        if (search.blind) blind_ = search.blind;
        if (!result) search_key_.reset();
      });
  jobs_.run();
  return true;
}

void HolderFinder::forget(Pid pid) {
  forgotten_.insert(pid);
  // Its contexts may live on in a child that no search has seen yet.
  if (found_.erase(pid) != 0) search_key_ = Fingerprint();
}

void HolderFinder::finish_sample(const std::vector<Device>& devices) {
  std::erase_if(creators_,
                [&](const auto& known) { return find_by(devices, &Device::name, known.first) == nullptr; });
  if (blind_) jobs_.note(Collector::Procfs, "fd", *blind_);
  if (resume_below_)
    jobs_.note(Collector::Procfs, "search", {Cause::Budget, "the search of all processes is not finished"});
}

}  // namespace verbscope
