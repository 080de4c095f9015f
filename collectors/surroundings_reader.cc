#include "collectors/surroundings_reader.h"

#include "collectors/host/cgroups.h"
#include "collectors/host/host.h"

namespace verbscope {

// `read` returns a Partial of the target's type.
template <class Read, class T>
void SurroundingsReader::queue(Collector collector, T& target, Read read) {
  if (!options_.on(collector)) return;
  jobs_.add_noting(
      collector, "", [read = std::move(read)] { return Result<Partial<T>>(read()); },
      [this, collector, &target](Partial<T> reading) {
        target = std::move(reading.value);
        for (const Error& error : reading.errors) jobs_.note(collector, "", error);
      });
}

void SurroundingsReader::resolve_cgroups(std::vector<Process>& processes) {
  const auto is_relative = [](const Process& process) {
    return std::ranges::any_of(process.cgroups,
                               [](const std::string& path) { return path.starts_with("/.."); });
  };
  if (!options_.on(Collector::Cgroup)) return;
  if (!cgroup_root_ && std::ranges::any_of(processes, is_relative)) {
    jobs_.add(
        Collector::Cgroup, "root", [paths = options_.paths] { return find_cgroup_namespace_root(paths); },
        [this](Result<std::string> root) { cgroup_root_ = std::move(root); });
    jobs_.run();
  }
  if (!cgroup_root_) return;
  const Result<std::string>& root = *cgroup_root_;
  if (!root) return jobs_.note(Collector::Cgroup, "", root.error());
  for (Process& process : processes) {
    for (std::string& path : process.cgroups) path = resolve_cgroup(*root, path);
    process.rdma_cgroup = resolve_cgroup(*root, process.rdma_cgroup);
    process.memory_cgroup = resolve_cgroup(*root, process.memory_cgroup);
  }
}

void SurroundingsReader::queue_cgroups_and_pods(Snapshot& snapshot, std::set<std::string> limited) {
  std::set<std::string> named;
  for (const Process& process : snapshot.processes) {
    named.insert(process.cgroups.begin(), process.cgroups.end());
    limited.insert({process.rdma_cgroup, process.memory_cgroup});
  }
  queue(Collector::Cgroup, snapshot.cgroups,
        [sysfs = options_.paths.sysfs, paths = std::move(limited)] { return read_cgroups(sysfs, paths); });
  queue(Collector::Pods, snapshot.pods, [reader = pods_, paths = options_.paths, cgroups = std::move(named)] {
    return reader->read(paths, cgroups);
  });
}

void SurroundingsReader::queue_log_and_switches(Snapshot& snapshot) {
  queue(Collector::KernelLog, snapshot.log_rates, [reader = log_, paths = options_.paths] {
    using Reading = Partial<std::vector<LogRate>>;
    auto rates = reader->read(paths, list_rdma_modules(paths.sysfs));
    return rates ? Reading{.value = std::move(*rates)} : Reading{.errors = {rates.error()}};
  });
  queue(Collector::DebugSwitches, snapshot.debug_switches,
        [reader = switches_, paths = options_.paths, logging = modules_are_logging_] {
          return reader->read(paths, list_rdma_modules(paths.sysfs), logging);
        });
}

void SurroundingsReader::read(Snapshot& snapshot, const std::set<std::string>& other_cgroups) {
  const bool with_devices = !snapshot.devices.empty();
  resolve_cgroups(snapshot.processes);
  queue(Collector::Procfs, snapshot.host,
        [paths = options_.paths, with_devices] { return read_host(paths, with_devices); });
  queue_cgroups_and_pods(snapshot, other_cgroups);
  if (with_devices) queue_log_and_switches(snapshot);
  jobs_.run();
  modules_are_logging_ =
      std::ranges::any_of(snapshot.log_rates, [](const LogRate& rate) { return rate.lines_per_second >= 1; });
}

}  // namespace verbscope
