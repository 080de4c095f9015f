#include "agent/top/traffic_meter.h"

#include "agent/render/device_view.h"

namespace verbscope {
namespace {

std::optional<Traffic> sum_of_ports(const std::vector<std::string>& folders) {
  std::optional<Traffic> sum;
  for (const std::string& folder : folders) {
    const auto port = read_port_traffic(folder);
    if (!port) return std::nullopt;
    if (!sum) sum.emplace().unit = port->unit;
    sum->received += port->received;
    sum->sent += port->sent;
  }
  return sum;
}

}  // namespace

TrafficMeter::TrafficMeter(const SamplerOptions& options, std::stop_token stop)
    : devices_folder_(options.paths.sysfs + "/class/infiniband/"),
      watchdog_(options.timeout, std::move(stop)) {}

Throughput TrafficMeter::measure(const Report& report) {
  std::map<std::string, Reading> readings;
  watchdog_.start_sample();
  for (const DeviceReport& device : report.devices) {
    if (device.identity.is_vf_or_sf() && is_idle(device, report)) continue;
    std::vector<std::string> folders;
    for (const Port& port : device.ports) {
      if (port.is_active()) folders.push_back(devices_folder_ + device.name + "/ports/" + port.number);
    }
    const auto reading = std::make_shared<std::optional<Reading>>();
    watchdog_.add(
        {Collector::Counters, "traffic", std::hash<std::string>()(device.name)},
        [folders, reading] {
          if (const auto totals = sum_of_ports(folders)) *reading = Reading{*totals, SteadyClock::now()};
        },
        [&readings, &device, reading](const std::optional<Error>& stuck) {
          if (!stuck && *reading) readings[device.name] = **reading;
        });
  }
  watchdog_.run();

  Throughput throughput;
  for (const auto& [device, now] : readings) {
    const auto earlier = earlier_.find(device);
    if (earlier == earlier_.end()) continue;
    const double seconds = Seconds(now.at - earlier->second.at).count();
    const double received = now.totals.received - earlier->second.totals.received;
    const double sent = now.totals.sent - earlier->second.totals.sent;
    // A counter falls when someone resets it, as `perfquery -R` does.
    if (received >= 0 && sent >= 0)
      throughput[device] = {now.totals.unit, received / seconds, sent / seconds};
  }
  earlier_ = std::move(readings);
  return throughput;
}

}  // namespace verbscope
