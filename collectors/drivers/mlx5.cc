// Connect-IB, ConnectX-4 and later. Its debugfs shows what netlink cannot: UARs, DEVX queues and refusals.
#include <net/if_arp.h>

#include "base/files.h"
#include "collectors/drivers/mlx5_commands.h"
#include "collectors/drivers/mlx5_queues.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

uint64_t count_ipoib_interfaces(const std::string& parent) {
  const auto interfaces = entries_or_none(parent + "/net");
  return static_cast<uint64_t>(std::ranges::count_if(interfaces, [&](const FolderEntry& interface) {
    return read_number(parent + "/net/" + interface.name + "/type").value_or(0) == ARPHRD_INFINIBAND;
  }));
}

class Mlx5Source final : public Source {
 public:
  // The kernel's own objects and refusals pass no hook, but show in the statistics of firmware commands.
  void look_for_change(Sample& sample) override {
    for (const SampledDevice& device : sample.devices) {
      if (device.facts.identity.driver != "mlx5") continue;
      const State& state = device.tracked.state<State>();
      sample.is_brief &= !state.has_unconfirmed_baseline;
      sample.attempt(
          {.what = kCommands, .device = &device.tracked},
          [reader = state.commands, folder = debugfs_folder(sample, device)] {
            return Result<bool>(reader->has_sent_more(folder));
          },
          [&sample](const Reading<bool>& has_sent_more) { sample.is_brief &= has_sent_more.value == false; });
    }
  }

  void count(Sample& sample) override {
    for (const SampledDevice& device : sample.devices) {
      if (device.facts.identity.driver != "mlx5") continue;
      State& state = device.tracked.state<State>();
      const auto read_commands = [reader = state.commands, folder = debugfs_folder(sample, device),
                                  parent = device.tracked.address.parent] {
        auto reading = reader->read(folder);
        if (reading && reading->live[Resource::Qp] > reading->firmware.listed[Resource::Qp])
          reading->firmware.ipoib_interfaces = count_ipoib_interfaces(parent);
        return reading;
      };
      const Subject subject{.what = kCommands, .device = &device.tracked};
      state.counts_uars = false;
      sample.read(subject, read_commands, [&sample, &state, subject, device](CommandReading reading) {
        remember_idle_baseline(state, reading, device.facts);
        reading.firmware.unlisted_when_idle = state.unlisted_when_idle;
        device.facts.now.firmware = reading.live;
        device.facts.firmware = std::move(reading.firmware);
        state.queue_turnover = reading.queue_turnover;
        state.counts_uars = reading.live[Resource::Uar].has_value();
        sample.note(subject, reading.errors);
      });
    }
  }

  void complete(Sample& sample, const Plan& plan) override {
    if (sample.options.never_listed.contains(Resource::Qp)) return;
    for (const SampledDevice& device : sample.devices) {
      // The agent's own open has just freed a UAR, which must not count as one that a refused job held.
      State& state = device.tracked.state<State>();
      if (state.counts_uars && device.facts.probe && !std::exchange(state.was_probed, true))
        read_uars_and_qps(sample, device, [](const Counts& /*live*/) {});

      QueueRequest request{.cqs = plan.cqs_to_list.contains(device.facts.name)};
      // Without netlink, nothing else tells whose the queues are.
      request.everything = !sample.options.on(Collector::Netlink) || !device.tracked.address.netlink;
      if (const auto wanted = plan.queues_to_size.find(device.facts.name);
          wanted != plan.queues_to_size.end())
        request.processes = wanted->second;
      if (request.everything || request.cqs || !request.processes.empty())
        read_queues(sample, device, request);
    }
  }

  void poll(Sample& sample) override {
    for (const SampledDevice& device : sample.devices) {
      if (device.tracked.state<State>().counts_uars && !sample.is_quiet)
        read_uars_and_qps(sample, device, into(device.facts.now.firmware));
    }
  }

 private:
  // A sample and a poll share the reader, and so must share this name.
  static constexpr std::string_view kCommands = "commands";

  struct State {
    std::shared_ptr<CommandReader> commands = std::make_shared<CommandReader>();
    std::shared_ptr<QueueReader> queues = std::make_shared<QueueReader>();
    Fingerprint queue_turnover;
    bool counts_uars = false;
    bool was_probed = false;
    Counts unlisted_when_idle;
    Counts last_unlisted;
    bool has_unconfirmed_baseline = false;
  };

  static std::string debugfs_folder(const Sample& sample, const SampledDevice& device) {
    return sample.options.paths.sysfs + "/kernel/debug/mlx5/" + device.tracked.address.parent_name;
  }

  static void read_uars_and_qps(Sample& sample, const SampledDevice& device,
                                std::function<void(const Counts&)> use) {
    sample.read(
        {.what = kCommands, .device = &device.tracked},
        [reader = device.tracked.state<State>().commands, folder = debugfs_folder(sample, device)] {
          return Result<Counts>(reader->read_uars_and_qps(folder));
        },
        std::move(use));
  }

  // Tells the kernel's unlisted queues from DEVX ones.
  //
  // The command statistics count every queue that the firmware made, while debugfs lists only those that went
  // through mlx5_core's own helpers (mlx5_debug_qp_add in mlx5/core/debugfs.c). DEVX queues bypass those, but
  // so do some of the kernel's, such as IPoIB's. With no context open there is no DEVX queue, so what is
  // unlisted then is the kernel's. If 5 are live and 3 listed on an idle device, the kernel has 2 unlisted
  // ones. With 70 live and 4 listed later on, DEVX has 64.
  //
  // A job may start between the count of contexts and this reading, so a new baseline must be seen twice.
  static void remember_idle_baseline(State& state, const CommandReading& reading, const Device& facts) {
    state.has_unconfirmed_baseline = false;
    for (const Resource queue : {Resource::Qp, Resource::Cq}) {
      const Count live = reading.live[queue];
      const Count listed = reading.firmware.listed[queue];
      const bool is_idle = live && listed && facts.now.tracked[Resource::Context] == 0U;
      const Count unlisted = is_idle ? Count(minus(*live, *listed)) : std::nullopt;
      const bool is_confirmed = unlisted == state.last_unlisted[queue];
      if (is_idle && (is_confirmed || !state.unlisted_when_idle[queue]))
        state.unlisted_when_idle[queue] = unlisted;
      state.last_unlisted[queue] = unlisted;
      state.has_unconfirmed_baseline |= is_idle && unlisted != state.unlisted_when_idle[queue];
    }
  }

  static void read_queues(Sample& sample, const SampledDevice& device, QueueRequest request) {
    if (!device.facts.firmware) return;
    const State& state = device.tracked.state<State>();
    request.folder = debugfs_folder(sample, device);
    request.procfs = sample.options.paths.procfs;
    request.turnover = state.queue_turnover;
    request.commands = sample.options.firmware_commands;
    request.now = sample.now;
    request.budget = sample.options.budget;
    const Subject subject{.what = "queues", .device = &device.tracked};
    sample.read(
        subject, [reader = state.queues, request] { return reader->read(request); },
        [&sample, subject, &firmware = *device.facts.firmware](QueueReading reading) {
          firmware.queues = std::move(reading.groups);
          firmware.queues_complete = reading.complete;
          firmware.queues_have_cqs = reading.has_all_cqs;
          if (!reading.complete)
            sample.note(subject, {ErrorKind::Budget, "not all new queues could be sized in one sample"});
        });
  }
};

}  // namespace

SourceType mlx5_source() { return source_type<Mlx5Source>(Collector::Debugfs); }

}  // namespace verbscope
