// Each device's objects by owner. Three methods see them, and each has a collector of its own:
//  - netlink gives the totals, the contexts, and whose the verbs objects are;
//  - the census (`objects`) replaces netlink's expensive dumps, and adds DEVX queues and the bytes of queues;
//  - the hooks' counts (`failures`) give those last two where there is no census.
#include <unistd.h>

#include <limits>

#include "collectors/netlink/network_namespace.h"
#include "collectors/objects/inventory.h"
#include "collectors/sources.h"
#include "model/drivers.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

// What the methods remember of a device, and tell each other.
struct ObjectState {
  std::shared_ptr<InventoryReader> inventory = std::make_shared<InventoryReader>();
  TimePoint last_dump;
  uint64_t moves_of_pins_at_dump = 0;
  bool needs_dump = false;  // The cheap counts have changed, so an expensive dump is due.

  Cached<Census::Objects> census{{1h, 5min}};
  bool has_census = false;  // The census lists the objects of user space, so they need no dump.
};

ObjectState& state_of(const SampledDevice& device) { return device.tracked.state<ObjectState>(); }

bool pins_have_moved(const SampledDevice& device) {
  return device.tracked.moves_of_pins != state_of(device).moves_of_pins_at_dump;
}

// --- Netlink.

void take_inventory(Sample& sample, const SampledDevice& device, Reading<InventoryReading>& reading) {
  TrackedDevice& tracked = device.tracked;
  ObjectState& state = state_of(device);
  sample.note({.device = &tracked}, reading.errors);
  if (!reading.was_attempted()) return;  // After a recount that was not begun, the first count stands.
  if (sample.is_recount) state.last_dump = sample.now;
  if (sample.is_recount || !reading.value) state.moves_of_pins_at_dump = tracked.moves_of_pins;
  tracked.is_lost = !reading.value && reading.errors.front().kind != ErrorKind::Stuck;

  InventoryReading counted = std::move(reading.value).value_or(InventoryReading());
  state.needs_dump = counted.needs_dump;
  device.facts.now.tracked = counted.totals;
  device.facts.inventory = std::move(counted.inventory);
  sample.note({.device = &tracked}, counted.errors);
}

void ask_netlink(Sample& sample, const SampledDevice& device) {
  TrackedDevice& tracked = device.tracked;
  ObjectState& state = state_of(device);
  const Subject subject{.device = &tracked};
  if (!tracked.address.netlink) {
    state.needs_dump = false;
    state.moves_of_pins_at_dump = tracked.moves_of_pins;
    return sample.note(subject, tracked.address.netlink.error());
  }
  const bool has_firmware = !profile_of(device.facts.identity.driver).is_software();
  const InventoryPass pass{
      .may_dump = sample.is_recount,
      .pins_moved = pins_have_moved(device),
      .now = sample.now,
      .budget = sample.options.budget,
      .max_qp_dump = has_firmware ? sample.options.firmware_commands : std::numeric_limits<uint64_t>::max(),
      .has_census = state.has_census,
      .driver = device.facts.identity.driver,
      .never_listed = sample.options.never_listed};
  const auto ask = [reader = state.inventory, pass](Netlink& netlink, uint32_t index) {
    return reader->read(netlink, index, pass);
  };
  sample.attempt(
      subject, over_netlink(sample.platform, tracked.address, ask),
      [&sample, device](Reading<InventoryReading> reading) { take_inventory(sample, device, reading); });
}

// --- The census, which is laid over the contexts that netlink has listed.

constexpr std::array kCounted{Resource::Uar, Resource::Pd, Resource::Cq, Resource::Qp,
                              Resource::Srq, Resource::Mr, Resource::Ah};

// Changes with any object. Each holds a reference to its PD, and one of DEVX takes a firmware command.
// Without the hooks' count of changes, the census is also taken anew every five minutes.
Fingerprint census_key(const SampledDevice& device, const Sample& sample) {
  const auto period = static_cast<uint64_t>(sample.now.time_since_epoch() / 5min);
  Fingerprint key = Fingerprint().add({sample.changes.value_or(period), device.tracked.moves_of_pins});
  for (const Context& context : device.facts.inventory.contexts) {
    key.add({context.number.value_or(0), context.held[Resource::Pd], context.pd_users, context.cq_users});
    for (const auto& [depth, cqs] : context.cq_depths) key.add({depth, cqs});
  }
  if (const auto& firmware = device.facts.firmware) {
    for (const FirmwareCommand& command : firmware->commands) key.add({command.sent});
  }
  return key;
}

// What the census leaves of a total is the kernel's. But the total is a moment older, and may have objects of
// a job that has since ended. Each of the kernel's objects refers to one of its PDs, so the number of those
// references caps the rest.
void give_rest_to_kernel(Device& device, uint64_t xrc_targets) {
  Inventory& inventory = device.inventory;
  inventory.kernel[Resource::Ah] = 0;  // Nothing counts the kernel's.
  for (const Resource resource : {Resource::Qp, Resource::Srq, Resource::Mr}) {
    Count rest = device.now.tracked[resource];
    if (!rest || inventory.kernel[resource]) continue;
    for (const Context& context : inventory.contexts) rest = minus(*rest, context.held[resource]);
    const uint64_t most =
        inventory.kernel_pd_users.value_or(0) + (resource == Resource::Qp ? xrc_targets : 0);
    inventory.kernel[resource] = std::min(*rest, most);
  }
}

void take_objects(Device& device, const Census::Objects& objects) {
  Inventory& inventory = device.inventory;
  // The census is the newer, so a context that it lacks has been closed.
  std::erase_if(inventory.contexts, [&](const Context& context) {
    return context.number && !objects.contexts.contains(*context.number);
  });
  for (Context& context : inventory.contexts) {
    // An entry with no number keeps only its CM ids.
    static const Context kNone;
    const Context& counted = context.number ? objects.contexts.at(*context.number) : kNone;
    for (const Resource resource : kCounted) context.held[resource] = counted.held[resource];
    context.mr_bytes = counted.mr_bytes;
    context.pinned_mrs = counted.pinned_mrs;
    context.pinned_mr_pages = counted.pinned_mr_pages;
    context.queues = counted.queues;
  }
  inventory.mr_lengths_known = true;
  inventory.qp_method = inventory.mr_method = CountMethod::Census;
  give_rest_to_kernel(device, objects.xrc_targets);
}

void take_openers(Sample& sample, Device& device, const std::map<uint32_t, Census::Opener>& openers) {
  for (Context& context : device.inventory.contexts) {
    const auto found = context.number ? openers.find(*context.number) : openers.end();
    if (found == openers.end()) continue;
    const auto& [pid, mappings] = found->second;
    context.pid = pid;
    if (pid && mappings) sample.mapping_counts[*pid] = *mappings;
  }
}

// What is missing is noted once, and not for each device.
std::set<std::string> drivers_with_types(Sample& sample, const std::set<std::string>& drivers,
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

void take_census(Sample& sample, const SampledDevice& device, const std::shared_ptr<Census>& census) {
  TrackedDevice& tracked = device.tracked;
  Device& facts = device.facts;
  ObjectState& state = state_of(device);
  // The census knows a context by the number that netlink gives it.
  if (!facts.inventory.kernel[Resource::Context] || !tracked.address.uverbs) return;
  if (facts.now.tracked[Resource::Context] == 0U) {
    state.has_census = true;
    facts.inventory.kernel[Resource::Ah] = 0;
    return;
  }
  const auto count_objects = [census, uverbs = *tracked.address.uverbs, driver = facts.identity.driver,
                              budget = sample.options.budget] {
    return census->count_objects(uverbs, driver, budget);
  };
  sample.refresh({.what = "objects", .device = &tracked}, state.census, census_key(device, sample),
                 count_objects, [&](const Census::Objects& objects) {
                   take_objects(facts, objects);
                   state.has_census = true;
                 });
  // The openers are cheap to list, and one may end while its contexts live on in a child.
  sample.read(
      {.what = "openers", .device = &tracked},
      [census, uverbs = *tracked.address.uverbs, driver = facts.identity.driver] {
        return census->list_openers(uverbs, driver);
      },
      [&](const auto& openers) { take_openers(sample, facts, openers); });
}

// --- The hooks' counts.

// The hooks know a context by its descriptor, and netlink by a number that rises with each open. So the two
// are matched in the order of opening.
std::vector<WatchedContext> watched_contexts_of(const Sample& sample, const Process& process,
                                                const SampledDevice& device) {
  const auto files = sample.open_uverbs.find(process.pid);
  if (files == sample.open_uverbs.end()) return {};
  const Seconds started(static_cast<double>(process.start_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)));
  std::vector<WatchedContext> contexts;
  for (const OpenUverbs& file : files->second) {
    if (file.device != device.facts.name) continue;
    const auto context = sample.watched_context(process.pid, file.descriptor);
    // One that is older than the process is of an earlier process with the same pid.
    if (context && context->device == device.tracked.address.uverbs->number &&
        context->opened_since_boot >= started)
      contexts.push_back(*context);
  }
  std::ranges::sort(contexts, {}, &WatchedContext::opened_since_boot);
  return contexts;
}

// If the two disagree, the process is making queues right now, or a child has made some in its context.
SeenQueues queues_for(const Context& listed, const WatchedContext& watched) {
  SeenQueues queues = watched.queues;
  if (listed.held[Resource::Qp] != watched.held[Resource::Qp]) queues.qp_bytes.reset();
  if (listed.held[Resource::Cq] != watched.held[Resource::Cq]) queues.cq_bytes.reset();
  if (listed.held[Resource::Srq] > watched.held[Resource::Srq]) queues.srq_bytes.reset();
  return queues;
}

// Gives `queues` to the contexts of each process whose contexts on the device the hooks have all followed.
void add_watched_queues(const Sample& sample, const SampledDevice& device) {
  Inventory& inventory = device.facts.inventory;
  std::map<Pid, std::vector<Context*>> by_process;  // Each process's are in the order of their numbers.
  for (Context& context : inventory.contexts) {
    if (context.pid && context.number) by_process[*context.pid].push_back(&context);
  }
  // Before Linux 5.13 netlink lists no contexts, and so shows only those that have a PD or a CQ.
  const auto is_listed = [&](const WatchedContext& context) {
    return inventory.kernel[Resource::Context] || context.held[Resource::Pd] + context.held[Resource::Cq] > 0;
  };

  std::vector<Context> added;
  for (const Process& process : sample.snapshot.processes) {
    auto watched = watched_contexts_of(sample, process, device);
    const auto unlisted = std::stable_partition(watched.begin(), watched.end(), is_listed);
    const std::vector<Context*>& listed = by_process[process.pid];
    if (std::cmp_not_equal(unlisted - watched.begin(), listed.size())) continue;
    for (size_t index = 0; index < listed.size(); ++index)
      listed[index]->queues = queues_for(*listed[index], watched[index]);
    for (const WatchedContext& context : std::span(unlisted, watched.end()))
      added.push_back({.pid = process.pid, .queues = context.queues});
  }
  std::ranges::move(added, std::back_inserter(inventory.contexts));
}

// Each method runs in a step of its own, as the census needs the drivers' counts, and the hooks' counts need
// the processes' descriptors.
class ObjectSource final : public Source {
 public:
  // An agent also checks the drivers of idle devices, so that it can say at once what it will lack.
  void prepare(Sample& sample) override {
    if (sample.options.keeps_running) find_drivers_for_census(sample);
  }

  void count(Sample& sample) override {
    if (!works_as(Collector::Netlink, sample)) return;
    // Where the dumps of all devices take longer than a sample may, each gets its turn at going first.
    std::vector<const SampledDevice*> order;
    for (const SampledDevice& device : sample.devices) order.push_back(&device);
    if (sample.is_recount)
      std::ranges::stable_sort(order, {}, [](const auto* device) { return state_of(*device).last_dump; });
    for (const SampledDevice* device : order) ask_netlink(sample, *device);
  }

  void find_holders(Sample& sample) override {
    if (!works_as(Collector::Objects, sample)) return;
    if (!sample.options.keeps_running) find_drivers_for_census(sample);
    std::vector<ObjectState*> relied_on;
    for (const SampledDevice& device : sample.devices) {
      if (std::exchange(state_of(device).has_census, false)) relied_on.push_back(&state_of(device));
      if (census_drivers_.contains(device.facts.identity.driver))
        take_census(sample, device, census_.value().value());
    }
    sample.run();
    // The dumps that were left out for the census's sake are needed after all if the census has failed.
    for (ObjectState* state : relied_on) state->needs_dump |= !state->has_census;
  }

  bool needs_recount(const SampledDevice& device) const override {
    return state_of(device).needs_dump || pins_have_moved(device);
  }

  void combine(Sample& sample) override {
    if (!works_as(Collector::Failures, sample) || !sample.watched_context) return;
    for (const SampledDevice& device : sample.devices) {
      if (profile_of(device.facts.identity.driver).has_devx() && !state_of(device).has_census &&
          device.tracked.address.uverbs)
        add_watched_queues(sample, device);
    }
  }

  void poll(Sample& sample) override {
    if (!works_as(Collector::Netlink, sample) || sample.is_quiet) return;
    const auto ask = [](Netlink& netlink, uint32_t index) { return netlink.summary(index); };
    for (const auto& [tracked, facts] : sample.devices) {
      if (!tracked.address.netlink) continue;
      sample.read({.device = &tracked}, over_netlink(sample.platform, tracked.address, ask),
                  into(facts.now.tracked));
    }
  }

 private:
  // Gives the step's problems and time to a method's collector. Returns whether that collector is on.
  static bool works_as(Collector collector, Sample& sample) {
    sample.collector = collector;
    return sample.options.on(collector);
  }

  void find_drivers_for_census(Sample& sample) {
    census_drivers_.clear();
    if (!works_as(Collector::Objects, sample) || !sample.options.on(Collector::Netlink)) return;
    std::set<std::string> drivers;
    for (const auto& [tracked, facts] : sample.devices) {
      const bool is_needed = sample.options.keeps_running || facts.now.tracked[Resource::Context] > 0U;
      if (is_needed && tracked.address.uverbs) drivers.insert(facts.identity.driver);
    }
    const auto census = drivers.empty() ? nullptr : loaded_census(sample);
    if (!census) return;
    census_drivers_ = drivers_with_types(sample, drivers, census);
    census->release_types();
  }

  std::shared_ptr<Census> loaded_census(Sample& sample) {
    if (!sample.platform.load_census) return nullptr;
    sample.refresh(
        {}, census_, {},
        [load = sample.platform.load_census, options = sample.options] { return load(options); },
        [](const auto&) {});
    sample.run();
    return census_.value().value_or(nullptr);
  }

  Cached<std::shared_ptr<Census>> census_{{kNever, 30min}};
  std::set<std::string> census_drivers_;  // Those whose devices the census can count in this sample.
};

}  // namespace

SourceType object_source() {
  return source_type<ObjectSource>(Collector::Netlink, Collector::Objects, Collector::Failures);
}

}  // namespace verbscope
