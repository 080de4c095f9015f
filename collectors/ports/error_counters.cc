// For processes whose completion rings cannot be read: whether a port's counters of transport errors rose
// while they ran. A reading costs firmware commands, so it is made only when such a process comes or goes,
// and when somebody asks about a job.
#include <fmt/core.h>

#include "base/files.h"
#include "collectors/sources.h"
#include "model/drivers.h"

namespace verbscope {
namespace {

// By port, which is empty for the whole device, and by name.
using ErrorCounts = std::map<std::pair<std::string, std::string>, uint64_t>;

// A counter that is missing or refused is left out. Which ones there are depends on the kernel and the
// adapter.
ErrorCounts read_error_counts(const std::string& folder, const std::vector<std::string>& ports,
                              const DriverProfile& driver) {
  ErrorCounts counts;
  const auto read_group = [&](const std::string& port, const std::string& group) {
    const auto read = [&](std::string_view name) { return if_known(read_number(group + std::string(name))); };
    if (!driver.first_counter.empty()) read(driver.first_counter);
    for (const auto& [name, substitute] : driver.error_counters) {
      if (const Count value = read(name)) {
        counts[{port, std::string(name)}] = *value;
      } else if (const Count other = substitute.empty() ? std::nullopt : read(substitute)) {
        counts[{port, std::string(substitute)}] = *other;
      }
    }
  };
  for (const std::string& port : ports)
    read_group(port, fmt::format("{}/ports/{}/hw_counters/", folder, port));
  if (counts.empty()) read_group("", folder + "/hw_counters/");
  return counts;
}

void add_rises(std::vector<PortChange>& changes, const ErrorCounts& before, const ErrorCounts& now,
               const PortChange& like) {
  std::map<std::string, PortChange> by_port;
  for (const auto& [counter, value] : now) {
    const auto known = before.find(counter);
    if (known == before.end() || value <= known->second) continue;
    PortChange& change = by_port.try_emplace(counter.first, like).first->second;
    change.port = counter.first;
    change.count += value - known->second;
    change.counters.push_back(counter.second);
  }
  for (auto& [port, change] : by_port) changes.push_back(std::move(change));
}

class ErrorCounterSource final : public Source {
 public:
  void combine(Sample& sample) override {
    if (!sample.options.keeps_running) return;
    std::set<Pid> unread;
    for (const auto& [tracked, facts] : sample.devices) {
      std::set<Pid>& holders = tracked.state<State>().holders = {};
      for (const Context& context : facts.inventory.contexts) {
        const bool has_qps =
            context.held[Resource::Qp] > 0 || (context.queues && context.queues->devx_qps > 0);
        if (has_qps && context.pid && !(sample.reads_rings_of && sample.reads_rings_of(*context.pid)))
          holders.insert(*context.pid);
      }
      unread.insert(holders.begin(), holders.end());
    }
    for (Process& process : sample.snapshot.processes)
      process.has_unread_rings = unread.contains(process.pid);
  }

  void complete(Sample& sample, const Plan& plan) override {
    for (const auto& [tracked, facts] : sample.devices) {
      State& state = tracked.state<State>();
      const DriverProfile& driver = profile_of(facts.identity.driver);
      // A job that hangs neither comes nor goes.
      const bool is_due =
          state.holders != state.holders_at_reading || (plan.lists_cgroups && !state.holders.empty());
      if (!is_due || driver.error_counters.empty() || tracked.address.folder.empty()) continue;
      std::vector<std::string> ports;
      for (const Port& port : facts.ports) ports.push_back(port.number);
      sample.read(
          {.what = "error counters", .device = &tracked},
          [folder = tracked.address.folder, ports, &driver] {
            return Result<ErrorCounts>(read_error_counts(folder, ports, driver));
          },
          [&state, &snapshot = sample.snapshot, name = facts.name](ErrorCounts counts) {
            // With no such process at the last reading, a rise may be days old, and another job's.
            if (!state.holders_at_reading.empty()) {
              add_rises(snapshot.port_changes, state.counts, counts,
                        {.change = DeviceChange::TransportErrors,
                         .device = name,
                         .since = state.read_at,
                         .count = 0,
                         .was_in_use = true});
            }
            state = {state.holders, state.holders, std::move(counts), snapshot.taken_at};
          });
    }
  }

 private:
  struct State {
    std::set<Pid> holders;  // Of QPs, whose rings are not read.
    std::set<Pid> holders_at_reading;
    ErrorCounts counts;
    double read_at = 0;
  };
};

}  // namespace

SourceType error_counter_source() { return source_type<ErrorCounterSource>(Collector::Ports); }

}  // namespace verbscope
