// The part of a report that is about one job, pod, user, process or device.
#pragma once

#include <functional>
#include <set>
#include <span>

#include "model/report.h"

namespace verbscope {

// A process or a failure must match all that are set.
struct Filter {
  std::string job;  // These two may be lists, with commas.
  std::string pod;  // "NAMESPACE/NAME", or a name or UID alone.
  std::optional<uint32_t> uid;
  std::optional<Pid> pid;
  std::optional<double> since;  // Concerns only failures.
  std::string pod_namespace;    // In place of `pod`: all of its pods.
  std::set<std::string> devices;

  bool picks_processes() const { return names_workload() || !pod_namespace.empty() || uid || pid; }
  bool picks_a_part() const { return picks_processes() || !devices.empty(); }
  bool names_workload() const { return !job.empty() || !pod.empty(); }
  // What names no device, such as a failure to find one, may concern any.
  bool has_device(const std::string& name) const {
    return devices.empty() || name.empty() || devices.contains(name);
  }
  bool matches(const Owner& owner) const;  // By the job, the pod and the namespace alone.
  bool matches(const ProcessReport& process) const;
  bool matches(const Event& failure) const;
};

// Each takes a list as people type it, and gives it in the form that a Filter has.
Result<std::string> parse_jobs(std::string_view text);
Result<std::string> parse_pods(std::string_view text);

// It points into its report. That stays whole, because what fills a job's device is often another job.
struct Selection {
  const Report& report;
  Filter filter;
  std::vector<const DeviceReport*> devices;  // Those that the processes use, or that they failed on.
  std::vector<OwnerReport> owners;           // With only what the matching processes hold.
  std::vector<const ProcessReport*> processes;
  std::vector<Event> failures;
  std::vector<DeviceEvent> device_events;
  std::vector<Problem> problems;

  // The node has devices, but the filter leaves none of them.
  bool matches_nothing() const { return devices.empty() && !report.devices.empty(); }
};

Selection selection_of(const Report& report, const Filter& filter = {});

// With a filter that picks processes, those that befell a device which the matching ones were using, or at
// about the time at which they failed on it. And the faults that last, since those may be why it has no
// device to use. Each then names no other user.
std::vector<DeviceEvent> device_events_for(const Filter& filter, std::span<const DeviceEvent> events,
                                           std::span<const Event> failures);

// The owners of the processes that are wanted, the largest first.
std::vector<OwnerReport> owners_of(const Report& report,
                                   const std::function<bool(const ProcessReport&)>& is_wanted);

}  // namespace verbscope
