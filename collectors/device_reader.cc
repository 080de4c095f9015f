#include "collectors/device_reader.h"

#include <limits>

#include "collectors/netlink/qp_states.h"
#include "collectors/sysfs/identity.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

// Makes a job of `read(netlink, index)`.
template <class Read>
auto over_netlink(const DeviceAddress& address, Read read) {
  return [space = address.space, index = address.netlink->index, read = std::move(read)] {
    return open_netlink(space).and_then([&](Netlink&& netlink) { return read(netlink, index); });
  };
}

}  // namespace

// The index stays when a device moves to another network namespace, and is never given out twice.
bool DeviceReader::is_at(const DeviceAddress& address) const {
  if (address.netlink && address_.netlink) return address.netlink->index == address_.netlink->index;
  return address.incarnation == address_.incarnation;
}

void DeviceReader::move_to(DeviceAddress address) {
  if (address.folder != address_.folder) port_pace_ = {};
  // Sysfs fills in after the device appears, and netlink is the better witness of its driver.
  if (address.node.has_value() != address_.node.has_value() ||
      address.netlink_driver != address_.netlink_driver) {
    identity_.reset();
  }
  address_ = std::move(address);
  lost_ = false;
}

void DeviceReader::note_all(Collector collector, const std::vector<Error>& errors) {
  for (const Error& error : errors) jobs_.note(collector, address_.name, error);
}

void DeviceReader::queue_identity(Device& device) {
  device.name = address_.name;
  device.probe = if_known(probe_);
  if (identity_) {
    device.identity = identity_->value;
    return;
  }
  jobs_.add_noting(
      Collector::Sysfs, address_.name,
      [address = address_] { return Result<Partial<Identity>>(read_identity(address)); },
      [this, &device](Partial<Identity> reading) {
        device.identity = reading.value;
        identity_ = std::move(reading);
        if (device.identity.driver == "mlx5" && options_.on(Collector::Debugfs)) {
          debugfs_ = options_.paths.sysfs + "/kernel/debug/mlx5/" + address_.parent_name;
        }
      });
}

void DeviceReader::queue_inventory(Device& device, bool thorough) {
  const bool has_firmware = !identity_ || !is_software(identity_->value);
  const InventoryPass pass{
      .thorough = thorough,
      .pins_moved = pins_moved_,
      .budget = options_.budget,
      .max_qp_dump = has_firmware ? options_.firmware_commands : std::numeric_limits<uint64_t>::max()};
  if (thorough) pins_moved_ = false;
  const auto read = [reader = inventory_, pass](Netlink& netlink, uint32_t index) {
    return reader->read(netlink, index, pass);
  };
  jobs_.add(Collector::Netlink, address_.name, over_netlink(address_, read),
            [this, &device](Result<InventoryReading> result) {
              lost_ = !result && result.error().cause != Cause::Stuck;
              auto reading = result ? std::move(*result) : InventoryReading{.errors = {result.error()}};
              wants_thorough_pass_ = reading.wants_thorough_pass;
              device.now.tracked = reading.totals;
              device.inventory = std::move(reading.inventory);
              note_all(Collector::Netlink, reading.errors);
            });
}

void DeviceReader::queue_hardware_contexts(Totals& totals) {
  const Count limit = identity_ ? identity_->value.hardware_context_limit : std::nullopt;
  if (!limit) return;
  jobs_.add_noting(
      Collector::Sysfs, address_.name,
      [address = address_, most = *limit] { return read_hardware_contexts(address, most); },
      [&totals](uint64_t used) { totals.hardware_contexts = used; });
}

void DeviceReader::queue_objects(Device& device, bool thorough) {
  if (has_netlink()) {
    queue_inventory(device, thorough);
  } else {
    wants_thorough_pass_ = pins_moved_ = false;
  }
  queue_hardware_contexts(device.now);
  if (!debugfs_.empty()) queue_command_counts(device);
}

void DeviceReader::queue_command_counts(Device& device) {
  const auto read = [reader = commands_, folder = debugfs_, parent = address_.parent] {
    auto reading = reader->read(folder);
    if (reading && reading->live[Resource::Qp] > reading->firmware.listed[Resource::Qp])
      reading->firmware.ipoib_interfaces = count_ipoib_interfaces(parent);
    return reading;
  };
  jobs_.add_noting(Collector::Debugfs, address_.name, read, [this, &device](CommandReading reading) {
    for (const Resource queue : {Resource::Qp, Resource::Cq}) {
      const Count live = reading.live[queue];
      const Count listed = reading.firmware.listed[queue];
      const bool is_idle = live && listed && device.now.tracked[Resource::Context] == 0U;
      const Count unlisted = is_idle ? Count(minus(*live, *listed)) : std::nullopt;
      // A job may have started since the contexts were counted, so a change must be seen twice.
      const bool repeats = std::exchange(last_unlisted_[queue], unlisted) == unlisted;
      if (is_idle && (repeats || !unlisted_when_idle_[queue])) unlisted_when_idle_[queue] = unlisted;
    }
    reading.firmware.unlisted_when_idle = unlisted_when_idle_;
    device.now.firmware = reading.live;
    device.firmware = std::move(reading.firmware);
    queue_turnover_ = reading.queue_turnover;
    note_all(Collector::Debugfs, reading.errors);
  });
}

void DeviceReader::queue_ports_and_counters(Device& device) {
  if (has_netlink() && options_.on(Collector::QpStates)) {
    const auto read = [budget = options_.budget](Netlink& netlink, uint32_t index) {
      return count_qp_states(netlink, index, Budget(budget));
    };
    jobs_.add_noting(Collector::QpStates, address_.name, over_netlink(address_, read),
                     [&device](std::vector<QpState> states) { device.qp_states = std::move(states); });
  }
  if (address_.folder.empty()) {
    ports_ = {.errors = {{Cause::Absent, "no sysfs shows the device's ports from its network namespace"}}};
    return;
  }
  if (options_.on(Collector::Ports) && port_pace_.take_turn(1min)) {
    using Reading = Result<Partial<std::vector<Port>>>;
    jobs_.add(
        Collector::Ports, address_.name,
        [reader = port_files_, folder = address_.folder] { return Reading(reader->read_ports(folder)); },
        [this](Reading reading) {
          if (!reading && Jobs::was_passed_over(reading.error())) port_pace_ = {};
          ports_ = reading ? std::move(*reading) : Reading::value_type{.errors = {reading.error()}};
        });
  }
  if (options_.on(Collector::Counters)) {
    using Reading = Result<Partial<std::vector<Counter>>>;
    jobs_.add_noting(
        Collector::Counters, address_.name,
        [reader = counter_files_, folder = address_.folder] {
          return Reading(reader->read_counters(folder));
        },
        [this, &device](Reading::value_type reading) {
          device.counters = std::move(reading.value);
          note_all(Collector::Counters, reading.errors);
        });
  }
}

void DeviceReader::queue_probe(Device& device, bool may_open, const std::shared_ptr<VerbsProber>& prober) {
  if (probe_ || !options_.on(Collector::Verbs)) return;
  if (!may_open && address_.node) {
    probe_ = fail(Cause::Deferred, "the device is not opened while its UARs may be nearly used up");
    return;
  }
  // A new device's node and its permissions can lag behind it, so the first retries come quickly.
  constexpr int kQuickTries = 5;
  if (!probe_pace_.take_turn(probe_tries_ < kQuickTries ? 1s : 60s)) return;
  ++probe_tries_;
  jobs_.add(
      Collector::Verbs, address_.name, [prober, address = address_] { return prober->probe(address); },
      [this, &device](Result<Probe> probe) {
        if (!probe && Jobs::was_passed_over(probe.error())) probe_pace_ = {};
        probe_ = std::move(probe);
        device.probe = if_known(probe_);
      });
}

void DeviceReader::queue_queue_sizes(Device& device, const std::set<Pid>& processes) {
  const bool everything = !has_netlink();
  if (!device.firmware || (processes.empty() && !everything)) return;
  const QueueRequest request{debugfs_,        options_.paths.procfs,      everything,     processes,
                             queue_turnover_, options_.firmware_commands, options_.budget};
  jobs_.add_noting(
      Collector::Debugfs, address_.name + " queues",
      [reader = queues_, request] { return reader->read(request); },
      [this, &firmware = *device.firmware](QueueReading reading) {
        firmware.queues = std::move(reading.groups);
        firmware.queues_complete = reading.complete;
        if (!reading.complete) {
          note_all(Collector::Debugfs, {{Cause::Budget, "not all new queues could be sized in one sample"}});
        }
      });
}

void DeviceReader::finish_sample(Device& device) {
  if (identity_) note_all(Collector::Sysfs, identity_->errors);
  if (options_.on(Collector::Netlink) && !address_.netlink)
    note_all(Collector::Netlink, {address_.netlink.error()});
  if (options_.on(Collector::Verbs) && !probe_) note_all(Collector::Verbs, {probe_.error()});
  if (options_.on(Collector::Ports)) note_all(Collector::Ports, ports_.errors);
  device.ports = ports_.value;
  sampled_ = device.now;
  peaks_.note(device.now, SteadyClock::now());
  device.peak = peaks_.highest();
}

void DeviceReader::queue_look() {
  looked_ = {};
  if (has_netlink()) {
    const auto read = [](Netlink& netlink, uint32_t index) { return netlink.summary(index); };
    jobs_.add_noting(Collector::Netlink, address_.name, over_netlink(address_, read),
                     [this](const Counts& totals) { looked_.tracked = totals; });
  }
  queue_hardware_contexts(looked_);
  if (!sampled_.firmware[Resource::Uar]) return;
  jobs_.add_noting(
      Collector::Debugfs, address_.name,
      [reader = commands_, folder = debugfs_] { return Result<Counts>(reader->read_uars_and_qps(folder)); },
      [this](const Counts& live) { looked_.firmware = live; });
}

Change DeviceReader::finish_look() {
  peaks_.note(looked_, SteadyClock::now());
  return change_between(sampled_, looked_);
}

}  // namespace verbscope
