#include "agent/http/failures_route.h"

#include <fmt/core.h>

#include "analysis/job/node_answer.h"
#include "base/text.h"

namespace verbscope {
namespace {

Result<Filter> filter_in(const Request& request, double now) {
  const auto job = request.parameter("job");
  const auto pod = request.parameter("pod");
  if (job.has_value() == pod.has_value())
    return fail(ErrorKind::Malformed, "name a job or a pod, as in ?job=4200 or ?pod=team/trainer-0");
  const auto names = job ? parse_jobs(*job) : parse_pods(*pod);
  if (!names) return fail(names.error());
  if (std::cmp_greater_equal(std::ranges::count(*names, ','), kMostNamesInAQuestion))
    return fail(ErrorKind::Malformed, fmt::format("name at most {} at a time", kMostNamesInAQuestion));

  Filter filter;
  (job ? filter.job : filter.pod) = *names;
  // An age and not a time, since the asker's clock is not this node's.
  if (const auto text = request.parameter("max_age")) {
    const Count seconds = parse_number(*text);
    if (!seconds) return fail(ErrorKind::Malformed, "give max_age in whole seconds, as in max_age=3600");
    filter.since = std::max(now - static_cast<double>(*seconds), 0.0);
  }
  return filter;
}

}  // namespace

bool FailuresRoute::is_within_rate() {
  const std::lock_guard lock(mutex_);
  if (questions_.left_at(SteadyClock::now()) < 1) return false;
  questions_.spend(1);
  return true;
}

Response FailuresRoute::answer(const Request& request, const Report& report) {
  const auto filter = filter_in(request, unix_time());
  if (!filter) return {.status = 400, .body = "Bad question: " + filter.error().message + ".\n"};

  const int others = at_work_++;
  const auto leave = [](std::atomic<int>* count) { --*count; };
  const std::unique_ptr<std::atomic<int>, decltype(leave)> leaves_at_the_end(&at_work_);
  if (others >= kMostAtOnce || !is_within_rate())
    return {.status = 429, .header = "Retry-After: 1", .body = "Too many questions have come at once.\n"};

  const bool with_details = settings_.web_details && !request.parameter("hide_others");
  AnsweringNode node{report.host.name, {}, with_details, settings_.policy.near};
  for (const DeviceReport& device : report.devices) add_addresses(node.addresses, device.ports);
  // A saved moment is all that there is of its node. A live one's writer has the whole history, also where it
  // is another container.
  if (report.next_in_seconds) {
    const CurrentHistory current = current_history(settings_, *filter, Question::HistoryForAnybody);
    return {.content_type = "application/json", .body = route_answer(current, *filter, node)};
  }
  CurrentHistory saved{StoredHistory{report.recent}, unix_time()};
  saved.stored->history.recorder.reset();
  return {.content_type = "application/json", .body = route_answer(saved, *filter, node)};
}

}  // namespace verbscope
