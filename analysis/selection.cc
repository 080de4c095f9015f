#include "analysis/selection.h"

#include "analysis/usage/owner.h"
#include "analysis/usage/owner_table.h"
#include "analysis/usage/process_limits.h"
#include "base/text.h"

namespace verbscope {
namespace {

bool has_to_do_with(const Selection& selection, const std::string& device) {
  const auto uses_it = [&](const OwnerReport& owner) { return owner.usage.contains(device); };
  return std::ranges::any_of(selection.owners, uses_it) ||
         find_by(selection.failures, &Event::device, device) != nullptr;
}

void leave_out_other_devices(std::vector<OwnerReport>& owners, const Filter& filter) {
  if (filter.devices.empty()) return;
  for (OwnerReport& owner : owners) {
    std::erase_if(owner.usage, [&](const auto& named) { return !filter.has_device(named.first); });
    std::erase_if(owner.limits, [&](const LimitUse& limit) { return !filter.has_device(limit.device); });
  }
  std::erase_if(owners, [](const OwnerReport& owner) { return owner.usage.empty(); });
}

// Commas, spaces and line ends all separate, as the list may come from `$(squeue -ho %A)`.
Result<std::string> parse_names(std::string_view text, bool (*is_name)(std::string_view),
                                const char* advice) {
  std::string names;
  for (size_t start = 0; start < text.size();) {
    const std::string_view name = text.substr(start, text.find_first_of(", \t\r\n", start) - start);
    start += name.size() + 1;
    if (name.empty()) continue;
    if (!is_name(name)) return fail(ErrorKind::Malformed, advice);
    names.append(names.empty() ? "" : ",").append(name);
  }
  if (names.empty()) return fail(ErrorKind::Malformed, advice);
  return names;
}

}  // namespace

Result<std::string> parse_jobs(std::string_view text) {
  // A job's name may have spaces, where a list of ids begins with a digit.
  text = trim(text);
  if (!text.empty() && std::isalpha(static_cast<unsigned char>(text.front())) != 0 &&
      text.find_first_of(",\n") == std::string_view::npos)
    return std::string(text);
  const auto is_job = [](std::string_view job) { return !job.starts_with('.'); };
  return parse_names(text, is_job, "write a job id, such as 42");
}

Result<std::string> parse_pods(std::string_view text) {
  const auto is_pod = [](std::string_view pod) {
    return !pod.starts_with('/') && !pod.ends_with('/') && std::ranges::count(pod, '/') <= 1;
  };
  return parse_names(text, is_pod, "write NAMESPACE/NAME, such as team/trainer-0");
}

bool Filter::matches(const Owner& owner) const {
  return (job.empty() || is_of_job(owner, job)) && (pod.empty() || is_of_pod(owner, pod)) &&
         (pod_namespace.empty() || pod_namespace == owner.pod_namespace);
}

bool Filter::matches(const ProcessReport& process) const {
  const auto is_used = [&](const std::string& device) { return process.shares.contains(device); };
  return matches(process.owner) && (!uid || uid == process.facts.uid) && (!pid || pid == process.facts.pid) &&
         (devices.empty() || std::ranges::any_of(devices, is_used));
}

bool Filter::matches(const Event& failure) const {
  return matches(failure.owner) && (!uid || uid == failure.uid) && (!pid || pid == failure.pid) &&
         (!since || failure.last_time >= *since) && has_device(failure.device);
}

std::vector<DeviceEvent> device_events_for(const Filter& filter, std::span<const DeviceEvent> events,
                                           std::span<const Event> failures) {
  // A connection can take this long to give up on a link that has gone.
  constexpr double kLongestDelaySeconds = 60;
  std::vector<DeviceEvent> picked;
  for (DeviceEvent event : events) {
    if (!filter.has_device(event.device)) continue;
    if (filter.since && event.until && *event.until < *filter.since) continue;
    // The users are known by their owner and uid, so any of them may have been the process with that pid.
    std::erase_if(event.users, [&](const DeviceUser& user) {
      return !filter.matches(user.owner) || (filter.uid && filter.uid != user.uid);
    });
    const bool had_users = !event.users.empty() || event.has_more_users;
    if (filter.pid) {
      event.users.clear();
      event.has_more_users = had_users;
    }
    const auto is_near = [&](const Event& failure) {
      return failure.device == event.device && event.change != DeviceChange::TransportErrors &&
             event.overlaps(failure.time - kLongestDelaySeconds, failure.last_time);
    };
    if (!filter.picks_processes() || had_users || event.is_lasting_fault() ||
        std::ranges::any_of(failures, is_near))
      picked.push_back(std::move(event));
  }
  return picked;
}

std::vector<OwnerReport> owners_of(const Report& report,
                                   const std::function<bool(const ProcessReport&)>& is_wanted) {
  OwnerTable table;
  for (const ProcessReport& process : report.processes) {
    if (is_wanted(process)) table.add(process, own_limits_of(process, report));
  }
  std::vector<OwnerReport> owners = std::move(table).finish();
  // The report's own figures also have the objects that are an owner's but of no known process of it.
  for (OwnerReport& owner : owners) {
    const OwnerReport* whole = find_by(report.owners, &OwnerReport::owner, owner.owner);
    if (whole != nullptr && whole->processes == owner.processes) owner = *whole;
  }
  return owners;
}

Selection selection_of(const Report& report, const Filter& filter) {
  const auto matches = [&filter](const auto& it) { return filter.matches(it); };
  Selection selection{.report = report,
                      .filter = filter,
                      .owners = filter.picks_processes() ? owners_of(report, matches) : report.owners};
  leave_out_other_devices(selection.owners, filter);
  for (const ProcessReport& process : report.processes) {
    if (matches(process)) selection.processes.push_back(&process);
  }
  std::ranges::copy_if(report.recent.events, std::back_inserter(selection.failures), matches);
  selection.device_events = device_events_for(filter, report.recent.device_events, selection.failures);
  std::ranges::copy_if(report.problems, std::back_inserter(selection.problems),
                       [&](const Problem& problem) { return filter.has_device(problem.device); });
  for (const DeviceReport& device : report.devices) {
    if (filter.has_device(device.name) &&
        (!filter.picks_processes() || has_to_do_with(selection, device.name)))
      selection.devices.push_back(&device);
  }
  return selection;
}

}  // namespace verbscope
