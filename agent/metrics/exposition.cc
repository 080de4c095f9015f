#include "agent/metrics/exposition.h"

#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "analysis/drivers/driver.h"

#include "agent/metrics/catalogue.h"
#include "agent/version.h"
#include "analysis/usage/owner.h"
#include "analysis/usage/owner_table.h"
#include "base/text.h"
#include "model/port_addresses.h"

namespace verbscope {
namespace {

// Gathers series of the catalogue's metrics, and writes them in Prometheus's text format.
class Series {
 public:
  // `labels` are values, in the catalogue's order. An empty one is left out, and so is an unknown figure.
  template <class... Labels>
  void add(MetricId<sizeof...(Labels), false> id, std::optional<double> value, const Labels&... labels) {
    if (value) add_series(id.index(), *value, {labels...}, nullptr);
  }

  // For a metric whose labels end with those of an owner.
  template <class... Labels>
  void add_for(const Owner& owner, MetricId<sizeof...(Labels) + 1, true> id, std::optional<double> value,
               const Labels&... labels) {
    if (value) add_series(id.index(), *value, {labels...}, &owner);
  }

  // Of two series with the same labels, the first is kept.
  std::string text() &&;

 private:
  void add_series(size_t metric, double value, std::initializer_list<std::string_view> labels,
                  const Owner* owner);

  std::array<std::vector<prometheus::ClientMetric>, kCatalogue.size()> series_;
};

// Two names can be alike once their bad bytes are repaired, and one duplicate can fail a whole scrape.
std::vector<prometheus::ClientMetric> without_duplicates(std::vector<prometheus::ClientMetric> series) {
  const auto by_labels = [](const prometheus::ClientMetric* a, const prometheus::ClientMetric* b) {
    return a->label < b->label;
  };
  std::vector<prometheus::ClientMetric> kept;
  kept.reserve(series.size());
  std::set<const prometheus::ClientMetric*, decltype(by_labels)> seen;
  for (auto& one : series) {
    if (!seen.insert(&kept.emplace_back(std::move(one))).second) kept.pop_back();
  }
  return kept;
}

void Series::add_series(size_t metric, double value, std::initializer_list<std::string_view> labels,
                        const Owner* owner) {
  prometheus::ClientMetric& series = series_.at(metric).emplace_back();
  series.gauge.value = series.counter.value = value;
  const auto add_label = [&](std::string_view name, std::string_view text) {
    if (!text.empty()) series.label.push_back({std::string(name), std::string(text)});
  };
  auto names = kCatalogue.at(metric).labels;
  for (const std::string_view text : labels) add_label(take_word(names), text);
  if (owner == nullptr) return;
  const auto values = owner->label_values();
  for (size_t index = 0; index < values.size(); ++index) add_label(kOwnerLabels.at(index), values.at(index));
}

std::string Series::text() && {
  std::vector<prometheus::MetricFamily> families;
  for (size_t index = 0; index < kCatalogue.size(); ++index) {
    if (series_.at(index).empty()) continue;
    const Metric& metric = kCatalogue.at(index);
    families.push_back({std::string(kMetricPrefix).append(metric.name), std::string(metric.help),
                        metric.is_counter() ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge,
                        without_duplicates(std::move(series_.at(index)))});
  }
  std::ostringstream text;
  prometheus::TextSerializer().Serialize(text, families);
  return std::move(text).str();
}

std::optional<double> figure(Count count) {
  return count ? std::optional(static_cast<double>(*count)) : std::nullopt;
}
std::optional<double> unless_zero(Count count) { return count == 0U ? std::nullopt : figure(count); }

void add_host(Series& series, const Host& host) {
  const auto without_gpus = [](Count all, Count on_gpus) {
    return all ? figure(minus(*all, on_gpus.value_or(0))) : std::nullopt;
  };
  series.add("host_memory_bytes", without_gpus(host.memory_bytes, host.gpu_memory_bytes));
  series.add("host_memory_available_bytes",
             without_gpus(host.available_memory_bytes, host.free_gpu_memory_bytes));
}

void add_device(Series& series, const DeviceReport& device) {
  const std::string& name = device.name;
  const Identity& identity = device.identity;
  series.add("device_info", 1, name, identity.driver, identity.model, identity.firmware, identity.pci_address,
             identity.function);
  for (const Resource resource : kResources) {
    const Figure& it = device.resources[resource];
    const auto kind = name_of(resource);
    series.add("device_used", figure(it.used), name, kind);
    series.add("device_used_peak", figure(it.peak), name, kind);
    series.add("device_limit", figure(it.limit), name, kind);
    if (it.limit) series.add("device_limit_info", 1, name, kind, name_of(it.basis));
    series.add("device_headroom", figure(it.headroom), name, kind);
    series.add("device_refusals_total", figure(it.refusals), name, kind);
  }
  series.add("device_bar_bytes", figure(device.bar_bytes), name);
  series.add("device_buffer_bytes", figure(device.qp_bytes), name, "qp");
  series.add("device_buffer_bytes", figure(device.cq_bytes), name, "cq");
  series.add("device_registered_bytes", figure(device.registered_bytes), name);
  series.add("device_registered_limit_bytes", figure(device.registered_limit_bytes), name);
  series.add("device_firmware_memory_bytes", figure(device.firmware_memory_bytes), name);
  series.add("device_calibration_age_seconds", device.seconds_since_calibration, name);
  for (const QpState& qps : device.qp_states)
    series.add("device_qps", figure(qps.qps), name, qps.type, qps.state);
}

void add_ports(Series& series, const DeviceReport& device) {
  const std::string& name = device.name;
  for (const Port& port : device.ports) {
    series.add("port_info", 1, name, port.number, port.link_layer);
    // Each pod with an interface on the port adds an address.
    constexpr size_t kMostAddresses = 8;
    std::vector<std::string> addresses = addresses_of(port);
    addresses.resize(std::min(addresses.size(), kMostAddresses));
    for (const std::string& address : addresses)
      series.add("port_address_info", 1, name, port.number, address);
    if (port.state) series.add("port_active", port.is_active() ? 1 : 0, name, port.number);
    series.add("port_state_id", figure(port.state), name, port.number);
    series.add("port_physical_state_id", figure(port.physical_state), name, port.number);
    series.add("port_rate_bytes_per_second", figure(port.bytes_per_second), name, port.number);
    if (port.history)
      series.add("port_link_downs_total", figure(port.history->link_downs), name, port.number);
  }
  for (const PortOutage& outage : device.outages) series.add("port_outage", 1, name, outage.port);
  for (const Counter& counter : device.counters) {
    const auto value = static_cast<double>(counter.value);
    if (counter.port.empty()) {
      series.add("device_hardware_events_total", value, name, counter.name);
    } else if (counter.hardware) {
      series.add("port_hardware_events_total", value, name, counter.port, counter.name);
    } else if (counter.name == "port_rcv_data" || counter.name == "port_xmit_data") {
      constexpr double kBytesPerWord = 4;
      series.add("port_data_bytes_total", value * kBytesPerWord, name, counter.port,
                 counter.name == "port_rcv_data" ? "receive" : "transmit");
    } else {
      series.add("port_events_total", value, name, counter.port, counter.name);
    }
  }
}

void add_owner(Series& series, const OwnerReport& report) {
  const Owner& owner = report.owner;
  for (const auto& [device, usage] : report.usage) {
    for (const Resource resource : kResources)
      series.add_for(owner, "owner_used", unless_zero(usage.used[resource]), device, name_of(resource));
    series.add_for(owner, "owner_buffer_bytes", unless_zero(usage.qp_bytes), device, "qp");
    series.add_for(owner, "owner_buffer_bytes", unless_zero(usage.cq_bytes), device, "cq");
    series.add_for(owner, "owner_registered_bytes", unless_zero(usage.registered_bytes), device);
    series.add_for(owner, "owner_idle_contexts", unless_zero(usage.idle_contexts), device);
    series.add_for(owner, "owner_contexts_per_process", unless_zero(usage.contexts_per_process), device);
  }
  for (const std::string& user : report.users) series.add_for(owner, "owner_info", 1, user);
  series.add_for(owner, "owner_processes", unless_zero(report.processes));
  series.add_for(owner, "owner_pinned_bytes", unless_zero(report.pinned_bytes));
  series.add_for(owner, "owner_memlock_limit_bytes", figure(report.memlock_limit_bytes));
  for (const LimitUse& limit : report.limits)
    series.add_for(owner, "owner_wall_ratio", limit.ratio(), name_of(limit.kind), limit.device);
}

// Owners near a limit are kept beyond the policy's number, but only to this many times it.
// `other` carries the fullest limit of those that it holds, so an alert still fires.
constexpr uint64_t kNearLimitAllowance = 10;

// Owners are folded here alone, to keep the series few. Past the policy's number, the smallest that are near
// no limit become one.
void add_owners(Series& series, const Report& report) {
  OwnerReport other{.owner = {.scope = Scope::Other}};
  uint64_t named = 0;
  for (const OwnerReport& owner : report.owners) {
    const bool is_near =
        std::ranges::any_of(owner.limits, [&](const LimitUse& use) { return use.ratio() >= report.near; });
    const bool is_named = owner.owner.scope == Scope::Process;
    if (is_named && named >= report.max_owners * (is_near ? kNearLimitAllowance : 1)) {
      merge(other, owner);
      continue;
    }
    named += is_named ? 1U : 0U;
    add_owner(series, owner);
  }
  if (other.processes > 0) add_owner(series, other);
}

// Past the policy's number, the owners that failed longest ago become one.
void add_recent_failures(Series& series, const Report& report) {
  using Text = std::string_view;
  std::set<Owner> named;
  std::map<std::tuple<Owner, Text, Text, Text, Text, Text>, uint64_t> sums;
  std::map<std::tuple<Owner, Text, Text>, uint64_t> fatal_sums;
  std::set<std::tuple<Owner, Text, Text, Text>> with_holder;
  for (auto event = report.recent.events.rbegin(); event != report.recent.events.rend(); ++event) {
    if (named.size() < report.max_owners) named.insert(event->owner);
    const Owner owner = named.contains(event->owner) ? event->owner : Owner{.scope = Scope::Other};
    sums[{owner, event->device, event->resource, event->error, event->status, event->cause}] += event->count;
    if (event->is_of_a_connection() && event->was_fatal() && !event->limit_kind())
      fatal_sums[{owner, event->device, event->cause}] += event->count;
    if (event->limit_kind() && !event->holders.empty() &&
        with_holder.emplace(owner, event->device, event->resource, event->cause).second) {
      const OwnerUse& largest = event->holders.front();
      series.add_for(owner, "owner_failure_holder", figure(largest.used), event->device, event->resource,
                     event->cause, largest.owner.describe());
    }
  }
  for (const auto& [labels, count] : sums) {
    const auto& [owner, device, resource, error, status, cause] = labels;
    series.add_for(owner, "owner_recent_failures", figure(count), device, resource, error, status,
                   limit_kind_named(cause) ? cause : "", cause);
  }
  for (const auto& [labels, count] : fatal_sums) {
    const auto& [owner, device, cause] = labels;
    series.add_for(owner, "owner_fatal_connection_failures", figure(count), device, cause);
  }
}

// Devices and addresses that come and go with pods are left out, or each would leave a series.
void add_device_events(Series& series, const Report& report) {
  std::map<std::tuple<std::string, std::string, DeviceChange>, uint64_t> sums;
  for (const DeviceEvent& event : report.recent.device_events) {
    if (event.is_lasting_fault()) series.add("device_fault", 1, event.device, name_of(event.change));
    const bool is_trouble =
        event.change == DeviceChange::Removed ? event.is_fault : event.change != DeviceChange::AddressChange;
    if (is_trouble && report.taken_at - event.last_time < kRecentSeconds)
      sums[{event.device, event.port, event.change}] += event.count;
  }
  for (const auto& [labels, count] : sums) {
    const auto& [device, port, change] = labels;
    series.add("device_recent_events", figure(count), device, port, name_of(change));
  }
}

void add_failure_totals(Series& series, const Report& report) {
  const auto& recorder = report.recent.recorder;
  if (!recorder || !recorder->why_blind.empty()) return;
  series.add("failures_dropped_total", figure(recorder->dropped));
  for (const DeviceReport& device : report.devices) {
    std::map<std::string_view, uint64_t> totals;
    for (const auto* resource : {"context", "pd", "cq", "qp", "srq", "mr", "ah", "other"})
      totals[resource] = 0;
    if (device.driver->uar_bar) totals["uar"] = 0;
    for (const FailureTotal& total : recorder->totals) {
      if (total.device == device.name) totals[total.resource] = total.count;
    }
    for (const auto& [resource, count] : totals)
      series.add("device_failures_total", figure(count), device.name, resource);
  }
}

void add_collector(Series& series, const CollectorRun& run, const std::vector<Problem>& problems) {
  std::map<ErrorKind, double> causes;
  bool failed = false;
  for (const Problem& problem : problems) {
    if (problem.collector != run.collector) continue;
    ++causes[problem.kind];
    failed |= is_fault(problem.kind);
  }
  const auto name = name_of(run.collector);
  series.add("collector_success", failed ? 0 : 1, name);
  series.add("collector_duration_seconds", run.seconds, name);
  for (const auto& [cause, count] : causes) series.add("collector_problems", count, name, name_of(cause));
}

}  // namespace

std::string report_metrics(const Report& report) {
  Series series;
  add_host(series, report.host);
  for (const DeviceReport& device : report.devices) {
    add_device(series, device);
    add_ports(series, device);
  }
  add_owners(series, report);
  add_recent_failures(series, report);
  add_device_events(series, report);
  add_failure_totals(series, report);
  for (const DebugSwitch& on : report.debug_switches) series.add("debug_enabled", 1, on.module, on.parameter);
  for (const LogRate& rate : report.log_rates)
    series.add("kernel_log_lines_total", figure(rate.lines), rate.module);
  for (const CollectorRun& run : report.collectors) add_collector(series, run, report.problems);
  return std::move(series).text();
}

std::string agent_metrics(std::optional<double> sample_age_seconds, const std::optional<AgentUsage>& usage) {
  Series series;
  series.add("sample_age_seconds", sample_age_seconds);
  series.add("build_info", 1, kVersion);
  if (usage) {
    series.add("agent_cpu_seconds_total", usage->cpu_seconds);
    series.add("agent_resident_memory_bytes", figure(usage->resident_bytes));
    series.add("agent_open_fds", figure(usage->open_files));
  }
  return std::move(series).text();
}

}  // namespace verbscope
