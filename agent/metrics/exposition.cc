#include "agent/metrics/exposition.h"

#include "agent/metrics/series.h"
#include "agent/version.h"
#include "analysis/advice/fixes.h"

namespace verbscope {
namespace {

std::optional<double> figure(Count count) {
  return count ? std::optional(static_cast<double>(*count)) : std::nullopt;
}
std::optional<double> unless_zero(Count count) { return count == 0U ? std::nullopt : figure(count); }

void add_device(Series& series, const DeviceReport& device) {
  const std::string& name = device.name;
  const Identity& identity = device.identity;
  series.add(
      "device_info",
      {name, identity.driver, identity.model, identity.firmware, identity.pci_address, identity.function}, 1);
  for (const Resource resource : kResources) {
    const Figure& it = device.resources[resource];
    const auto kind = name_of(resource);
    series.add("device_used", {name, kind}, figure(it.used));
    series.add("device_used_peak", {name, kind}, figure(it.peak));
    series.add("device_limit", {name, kind}, figure(it.limit));
    if (it.limit) series.add("device_limit_info", {name, kind, name_of(it.basis)}, 1);
    series.add("device_headroom", {name, kind}, figure(it.headroom));
    series.add("device_refusals_total", {name, kind}, figure(it.refusals));
  }
  series.add("device_bar_bytes", {name}, figure(device.bar_bytes));
  series.add("device_buffer_bytes", {name, "qp"}, figure(device.qp_bytes));
  series.add("device_buffer_bytes", {name, "cq"}, figure(device.cq_bytes));
  series.add("device_registered_bytes", {name}, figure(device.registered_bytes));
  series.add("device_registered_limit_bytes", {name}, figure(device.registered_limit_bytes));
  for (const QpState& qps : device.qp_states)
    series.add("device_qps", {name, qps.type, qps.state}, figure(qps.qps));
}

void add_ports(Series& series, const DeviceReport& device) {
  const std::string& name = device.name;
  for (const Port& port : device.ports) {
    series.add("port_info", {name, port.number, port.link_layer}, 1);
    if (port.state) series.add("port_active", {name, port.number}, port.state == kPortActive ? 1 : 0);
    series.add("port_state_id", {name, port.number}, figure(port.state));
    series.add("port_physical_state_id", {name, port.number}, figure(port.physical_state));
    series.add("port_rate_bytes_per_second", {name, port.number}, figure(port.bytes_per_second));
  }
  for (const Counter& counter : device.counters) {
    const auto value = static_cast<double>(counter.value);
    if (counter.port.empty()) {
      series.add("device_hardware_events_total", {name, counter.name}, value);
    } else if (counter.hardware) {
      series.add("port_hardware_events_total", {name, counter.port, counter.name}, value);
    } else if (counter.name == "port_rcv_data" || counter.name == "port_xmit_data") {
      constexpr double kBytesPerWord = 4;
      series.add("port_data_bytes_total",
                 {name, counter.port, counter.name == "port_rcv_data" ? "receive" : "transmit"},
                 value * kBytesPerWord);
    } else {
      series.add("port_events_total", {name, counter.port, counter.name}, value);
    }
  }
}

void add_owner(Series& series, const OwnerReport& report) {
  const Owner* owner = &report.owner;
  for (const auto& [device, usage] : report.usage) {
    for (const Resource resource : kResources)
      series.add("owner_used", {device, name_of(resource)}, unless_zero(usage.used[resource]), owner);
    series.add("owner_buffer_bytes", {device, "qp"}, unless_zero(usage.qp_bytes), owner);
    series.add("owner_buffer_bytes", {device, "cq"}, unless_zero(usage.cq_bytes), owner);
    series.add("owner_registered_bytes", {device}, unless_zero(usage.registered_bytes), owner);
    series.add("owner_idle_contexts", {device}, unless_zero(usage.idle_contexts), owner);
    series.add("owner_contexts_per_process", {device}, unless_zero(usage.contexts_per_process), owner);
  }
  series.add("owner_processes", {}, unless_zero(report.processes), owner);
  series.add("owner_pinned_bytes", {}, unless_zero(report.pinned_bytes), owner);
  series.add("owner_memlock_limit_bytes", {}, figure(report.memlock_limit_bytes), owner);
  for (const LimitUse& limit : report.limits)
    series.add("owner_wall_ratio", {name_of(limit.kind), limit.device}, limit.ratio(), owner);
}

void add_collector(Series& series, const CollectorRun& run, const std::vector<Problem>& problems) {
  std::map<Cause, double> causes;
  bool failed = false;
  for (const Problem& problem : problems) {
    if (problem.collector != run.collector) continue;
    ++causes[problem.cause];
    failed |= is_fault(problem.cause);
  }
  const auto name = name_of(run.collector);
  series.add("collector_success", {name}, failed ? 0 : 1);
  series.add("collector_duration_seconds", {name}, run.seconds);
  for (const auto& [cause, count] : causes) series.add("collector_problems", {name, name_of(cause)}, count);
}

}  // namespace

std::string report_metrics(const Report& report) {
  Series series;
  for (const DeviceReport& device : report.devices) {
    add_device(series, device);
    add_ports(series, device);
  }
  for (const OwnerReport& owner : report.owners) add_owner(series, owner);
  for (const DebugSwitch& on : report.debug_switches)
    series.add("debug_enabled", {on.module, on.parameter}, 1);
  for (const LogRate& rate : report.log_rates)
    series.add("kernel_log_lines_total", {rate.module}, figure(rate.lines));
  for (const CollectorRun& run : report.collectors) add_collector(series, run, report.problems);
  return std::move(series).text();
}

std::string agent_metrics(std::optional<double> sample_age_seconds, const std::optional<AgentUsage>& usage) {
  Series series;
  series.add("sample_age_seconds", {}, sample_age_seconds);
  series.add("build_info", {kVersion}, 1);
  if (usage) {
    series.add("agent_cpu_seconds_total", {}, usage->cpu_seconds);
    series.add("agent_resident_memory_bytes", {}, figure(usage->resident_bytes));
    series.add("agent_open_fds", {}, figure(usage->open_files));
  }
  return std::move(series).text();
}

}  // namespace verbscope
