#include "collectors/objects/object_source.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

constexpr std::array kCounted{Resource::Uar, Resource::Pd, Resource::Cq, Resource::Qp,
                              Resource::Srq, Resource::Mr, Resource::Ah};

// Changes with any object. Each holds a reference to its PD, and one of DEVX takes a firmware command.
Fingerprint key_of(const SampledDevice& device, Count changes) {
  Fingerprint key = Fingerprint().add({changes.value_or(0), device.tracked.moves_of_pins});
  for (const Holding& holding : device.facts.inventory.holdings) {
    key.add({holding.context.value_or(0), holding.held[Resource::Pd], holding.pd_users, holding.cq_users});
    for (const auto& [depth, cqs] : holding.cq_depths) key.add({depth, cqs});
  }
  if (const auto& firmware = device.facts.firmware) {
    for (const FirmwareCommand& command : firmware->commands) key.add({command.sent});
  }
  return key;
}

// What the census leaves of a total is the kernel's. But the total is a moment older, and may have objects of
// a job that has since ended. So it is capped by the references to the kernel's PDs, of which each object has
// one.
void give_rest_to_kernel(Device& device, uint64_t xrc_targets) {
  Inventory& inventory = device.inventory;
  inventory.kernel[Resource::Ah] = 0;  // Nothing counts the kernel's.
  for (const Resource resource : {Resource::Qp, Resource::Srq, Resource::Mr}) {
    Count rest = device.now.tracked[resource];
    if (!rest || inventory.kernel[resource]) continue;
    for (const Holding& holding : inventory.holdings) rest = minus(*rest, holding.held[resource]);
    const uint64_t most =
        inventory.kernel_pd_users.value_or(0) + (resource == Resource::Qp ? xrc_targets : 0);
    inventory.kernel[resource] = std::min(*rest, most);
  }
}

void take_objects(Device& device, const Census::Objects& objects) {
  Inventory& inventory = device.inventory;
  // The census is the newer, so a context that it lacks has been closed.
  std::erase_if(inventory.holdings, [&](const Holding& holding) {
    return holding.context && !objects.contexts.contains(*holding.context);
  });
  for (Holding& holding : inventory.holdings) {
    // A holding with no context is left with its CM ids.
    static const Holding kNone;
    const Holding& counted = holding.context ? objects.contexts.at(*holding.context) : kNone;
    for (const Resource resource : kCounted) holding.held[resource] = counted.held[resource];
    holding.mr_bytes = counted.mr_bytes;
    holding.pinned_mrs = counted.pinned_mrs;
    holding.pinned_mr_pages = counted.pinned_mr_pages;
    holding.queues = counted.queues;
  }
  inventory.mr_lengths_known = true;
  inventory.qp_method = inventory.mr_method = CountMethod::Census;
  give_rest_to_kernel(device, objects.xrc_targets);
}

void take_openers(Sample& sample, Device& device, const std::map<uint32_t, Census::Opener>& openers) {
  for (Holding& holding : device.inventory.holdings) {
    const auto found = holding.context ? openers.find(*holding.context) : openers.end();
    if (found == openers.end()) continue;
    const auto& [pid, mappings] = found->second;
    holding.pid = pid;
    if (pid && mappings) sample.mapping_counts[*pid] = *mappings;
  }
}

class ObjectSource final : public Source {
 public:
  void count(Sample& sample) override {
    // The dumps that were left out for the census's sake are needed after all if it fails.
    std::vector<TrackedDevice*> relied_on;
    std::set<std::string> drivers;
    for (const auto& [tracked, facts] : sample.devices) {
      if (std::exchange(tracked.has_census, false)) relied_on.push_back(&tracked);
      // An agent also checks the drivers of idle devices, so that it can say at once what it will lack.
      const bool is_needed = sample.options.keeps_running || facts.now.tracked[Resource::Context] > 0U;
      if (is_needed && tracked.address.uverbs && sample.options.on(Collector::Netlink))
        drivers.insert(facts.identity.driver);
    }
    if (const auto census = drivers.empty() ? nullptr : loaded_census(sample)) {
      drivers = drivers_with_types(sample, drivers, census);
      for (const SampledDevice& device : sample.devices) {
        if (drivers.contains(device.facts.identity.driver)) count_on(sample, device, census);
      }
      sample.run();
      census->release_types();
    }
    for (TrackedDevice* tracked : relied_on) tracked->needs_dump |= !tracked->has_census;
  }

 private:
  struct State {
    Cached<Census::Objects> objects{every(5min)};
  };

  std::shared_ptr<Census> loaded_census(Sample& sample) {
    if (!sample.platform.load_census) return nullptr;
    sample.refresh(
        {}, census_, {},
        [load = sample.platform.load_census, options = sample.options] { return load(options); },
        [](const auto&) {});
    sample.run();
    return census_.value().value_or(nullptr);
  }

  // What is missing is noted once, and not for each device.
  static std::set<std::string> drivers_with_types(Sample& sample, const std::set<std::string>& drivers,
                                                  const std::shared_ptr<Census>& census) {
    const auto check = [census, drivers] {
      Partial<std::set<std::string>> described;
      for (const std::string& driver : drivers) {
        const auto checked = census->check_types(driver);
        if (checked) described.value.insert(driver);
        if (!checked) described.errors.push_back(checked.error());
      }
      return described;
    };
    std::set<std::string> described;
    sample.read({}, check, into(described));
    sample.run();
    return described;
  }

  static void count_on(Sample& sample, const SampledDevice& device, const std::shared_ptr<Census>& census) {
    TrackedDevice& tracked = device.tracked;
    Device& facts = device.facts;
    // The census knows a context by the number that netlink gives it.
    if (!facts.inventory.kernel[Resource::Context] || !tracked.address.uverbs) return;
    if (facts.now.tracked[Resource::Context] == 0U) {
      tracked.has_census = true;
      facts.inventory.kernel[Resource::Ah] = 0;
      return;
    }
    const auto count_objects = [census, uverbs = *tracked.address.uverbs, driver = facts.identity.driver,
                                budget = sample.options.budget] {
      return census->count_objects(uverbs, driver, budget);
    };
    sample.refresh({.what = "objects", .device = &tracked}, tracked.state<State>().objects,
                   key_of(device, sample.changes), count_objects, [&](const Census::Objects& objects) {
                     take_objects(facts, objects);
                     tracked.has_census = true;
                   });
    // These are cheap, and an opener may end while its contexts live on in a child.
    sample.read(
        {.what = "openers", .device = &tracked},
        [census, uverbs = *tracked.address.uverbs, driver = facts.identity.driver] {
          return census->list_openers(uverbs, driver);
        },
        [&](const auto& openers) { take_openers(sample, facts, openers); });
  }

  Cached<std::shared_ptr<Census>> census_{{kNever, 30min}};
};

}  // namespace

SourceType object_source() { return source_type<ObjectSource>(Collector::Objects); }

}  // namespace verbscope
