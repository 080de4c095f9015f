// One device: which of its sources are due, and what was last read from each.
#pragma once

#include <memory>

#include "collectors/discovery/discovery.h"
#include "collectors/drivers/mlx5_commands.h"
#include "collectors/drivers/mlx5_queues.h"
#include "collectors/netlink/inventory.h"
#include "collectors/sampling/peaks.h"
#include "collectors/sampling/watchdog.h"
#include "collectors/sysfs/ports.h"
#include "collectors/verbs/probe.h"

namespace verbscope {

// Each queue_ call adds jobs that write into `device` once they have run.
class DeviceReader {
 public:
  DeviceReader(const SamplerOptions& options, Jobs& jobs) : options_(options), jobs_(jobs) {}

  const DeviceAddress& address() const { return address_; }
  bool is_at(const DeviceAddress& address) const;
  void move_to(DeviceAddress address);

  // True if netlink failed in a way that locating the device anew may mend.
  bool is_lost() const { return lost_; }
  bool wants_thorough_pass() const { return wants_thorough_pass_ || pins_moved_; }
  bool counts_contexts() const { return sampled_.tracked[Resource::Context].has_value(); }

  void note_pins_moved() { pins_moved_ = true; }

  void queue_identity(Device& device);
  void queue_objects(Device& device, bool thorough);
  void queue_ports_and_counters(Device& device);
  void queue_probe(Device& device, bool may_open, const std::shared_ptr<VerbsProber>& prober);
  void queue_queue_sizes(Device& device, const std::set<Pid>& processes);
  void finish_sample(Device& device);

  // The cheap totals alone, between samples.
  void queue_look();
  Change finish_look();

 private:
  void note_all(Collector collector, const std::vector<Error>& errors);
  void queue_inventory(Device& device, bool thorough);
  void queue_command_counts(Device& device);
  void queue_hardware_contexts(Totals& totals);
  bool has_netlink() const { return options_.on(Collector::Netlink) && address_.netlink; }

  DeviceAddress address_;
  const SamplerOptions& options_;
  Jobs& jobs_;

  // Shared with the jobs, which can outlive the device.
  std::shared_ptr<InventoryReader> inventory_ = std::make_shared<InventoryReader>();
  std::shared_ptr<CommandReader> commands_ = std::make_shared<CommandReader>();
  std::shared_ptr<QueueReader> queues_ = std::make_shared<QueueReader>();
  std::shared_ptr<PortReader> port_files_ = std::make_shared<PortReader>();
  std::shared_ptr<PortReader> counter_files_ = std::make_shared<PortReader>();

  std::optional<Partial<Identity>> identity_;
  std::string debugfs_;
  Pace port_pace_;
  Partial<std::vector<Port>> ports_;
  Pace probe_pace_;
  int probe_tries_ = 0;
  Result<Probe> probe_ = fail(Cause::Deferred, "not yet opened");
  Fingerprint queue_turnover_;
  Counts unlisted_when_idle_;
  Counts last_unlisted_;
  Peaks peaks_{options_.peak_window};
  Totals sampled_;
  Totals looked_;
  bool lost_ = false;
  bool wants_thorough_pass_ = false;
  bool pins_moved_ = false;
};

}  // namespace verbscope
