#include "agent/events/pod_event.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "agent/client/http_client.h"
#include "analysis/causes/causes.h"
#include "analysis/history/history.h"
#include "base/text.h"

namespace verbscope {
namespace {

// The API server's limits.
constexpr size_t kMostNoteBytes = 1024;
constexpr size_t kMostInstanceBytes = 128;
constexpr size_t kMostEventNameBytes = 253;

// One line of valid UTF-8.
std::string line_within(size_t most_bytes, std::string_view text) {
  constexpr std::string_view kEllipsis = "...";
  std::string line = printable(text);
  if (line.size() <= most_bytes) return line;
  size_t end = most_bytes - kEllipsis.size();
  while (end > 0 && (static_cast<unsigned char>(line[end]) & 0xc0U) == 0x80U) --end;
  return line.replace(end, std::string::npos, kEllipsis);
}

std::string fix_for_user(const Event& failure) {
  const Fix fix = failure_fix(failure);
  if (!fix.for_user) return fix.sentence();
  const auto& [own, request] = *fix.for_user;
  return fmt::format("{}{}For an administrator: {}", own, own.empty() ? "" : " ", request);
}

std::string note_on(const Event& failure) {
  constexpr size_t kLeastBeforeFix = 200;
  const std::string fix = line_within(kMostNoteBytes - kLeastBeforeFix, " Fix: " + fix_for_user(failure));
  const std::string& container = failure.owner.container_name;
  const std::string what = what_failed_in(failure, container.empty() ? "the pod" : "container " + container);
  const std::string cause = fmt::format("On {}: {}. {}", failure.node, what, why_it_failed(failure));
  return line_within(kMostNoteBytes - fix.size(), cause) + fix;
}

std::string event_name_for(const Owner& pod) {
  const std::string ending = ".rdma-" + pod.pod_uid;
  const std::string beginning = pod.pod_name.substr(0, minus(kMostEventNameBytes, ending.size()));
  return beginning.substr(0, beginning.find_last_not_of("-.") + 1) + ending;
}

// The API takes only this form, with six decimals.
std::string micro_time(double unix_seconds) {
  constexpr double kEndOfYear9999 = 253402300799;
  const auto micros = static_cast<int64_t>(std::clamp(unix_seconds, 0.0, kEndOfYear9999) * 1e6);
  return fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(static_cast<time_t>(micros / 1'000'000)),
                     micros % 1'000'000);
}

}  // namespace

PodEvent pod_event_for(Event failure) {
  anonymize(failure);
  const Owner& pod = failure.owner;
  const nlohmann::json event{
      {"apiVersion", "events.k8s.io/v1"},
      {"kind", "Event"},
      {"metadata", {{"name", event_name_for(pod)}, {"namespace", pod.pod_namespace}}},
      // Without the UID, `kubectl describe pod` does not show it.
      {"regarding",
       {{"apiVersion", "v1"},
        {"kind", "Pod"},
        {"namespace", pod.pod_namespace},
        {"name", pod.pod_name},
        {"uid", pod.pod_uid}}},
      {"type", "Warning"},
      {"reason", "RDMAFailure"},
      {"action", "UseRDMA"},
      {"note", note_on(failure)},
      {"eventTime", micro_time(failure.time)},
      {"reportingController", "verbscope"},
      {"reportingInstance",
       line_within(kMostInstanceBytes, failure.node.empty() ? "unknown" : failure.node)}};
  return {.pod = pod.pod_namespace + "/" + pod.pod_name,
          .path = fmt::format("/apis/events.k8s.io/v1/namespaces/{}/events", url_encoded(pod.pod_namespace)),
          .json = event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

}  // namespace verbscope
