#include "agent/fleet/answer_reader.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace verbscope {
namespace {

using nlohmann::json;

constexpr size_t kMostNameBytes = 253;
constexpr size_t kMostSentenceBytes = 2048;

struct BadAnswer : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Makes every text safe to show, and drops what is nested so deeply that printing it would use up the stack.
void tame(json& value, int depth) {
  constexpr int kDeepest = 6;
  if (value.is_string()) value = bounded_text(value.get_ref<const std::string&>(), kMostSentenceBytes);
  if (!value.is_structured()) return;
  if (depth == kDeepest) value = nullptr;
  if (value.is_object()) {
    std::erase_if(value.get_ref<json::object_t&>(),
                  [](const auto& member) { return !is_plain_ascii(member.first); });
  }
  for (json& member : value) tame(member, depth + 1);
}

// The library throws for a value of another type.
std::string name_in(const json& object, const char* key) {
  return bounded_text(object.value(key, ""), kMostNameBytes);
}

Count count_in(const json& object, const char* key) {
  if (!object.contains(key)) return std::nullopt;
  if (!object[key].is_number_unsigned()) throw BadAnswer(fmt::format("its {} is no count", key));
  return object[key].get<uint64_t>();
}

std::span<const json> list_in(const json& object, const char* key, size_t most) {
  if (!object.contains(key)) return {};
  const auto& list = object[key].get_ref<const json::array_t&>();
  if (list.size() > most) throw BadAnswer(fmt::format("it has over {} {}", most, key));
  return list;
}

std::vector<std::string> names_in(const json& object, const char* key, size_t most) {
  std::vector<std::string> names;
  for (const json& name : list_in(object, key, most))
    names.push_back(bounded_text(name.get<std::string>(), kMostNameBytes));
  return names;
}

// A fix that anybody can make has no separate part for a user.
Fix fix_in(const json& entry) {
  Fix fix{entry.value("fix", "")};
  if (entry.contains("admin_request"))
    fix.for_user = {.own = entry.value("user_fix", ""), .request = entry.value("admin_request", "")};
  return fix;
}

class AnswerReader {
 public:
  AnswerReader(const json& document, bool keeps_json) : document_(document), keeps_json_(keeps_json) {}

  NodeAnswer read(const HttpReply& reply) && {
    constexpr size_t kMostEntries = 128;
    compare_clocks(reply);
    answer_.node = name_in(document_, "hostname");
    answer_.is_recording = document_.at("recording").get<bool>();
    answer_.is_complete = document_.at("complete").get<bool>();
    answer_.came_near_limit = document_.value("near_limit", false);
    answer_.since = document_.contains("since") ? time_in(document_, "since") : 0;
    answer_.until = time_in(document_, "until");
    answer_.omitted_failures = count_in(document_, "omitted_failures").value_or(0);
    answer_.addresses = names_in(document_, "addresses", 2048);
    answer_.peers = names_in(document_, "peers", kMostEntries);
    if (keeps_json_) answer_.probes = names_in(document_, "probes", kMostEntries);
    if (!document_.contains("failures")) throw BadAnswer("it has no list of failures");
    for (const json& entry : list_in(document_, "failures", kMostEntries)) add_failure(entry);
    for (const json& entry : list_in(document_, "device_events", kMostEntries)) add_device_event(entry);
    for (const json& entry : list_in(document_, "ends", kMostEntries)) add_ends(entry);
    for (const json& entry : list_in(document_, "gaps", kMostEntries)) add_gap(entry);
    for (const json& entry : list_in(document_, "peaks", 1024)) {
      answer_.peaks.push_back({name_in(entry, "device"), name_in(entry, "figure"),
                               count_in(entry, "peak").value_or(0), count_in(entry, "limit")});
    }
    std::ranges::stable_sort(answer_.failures, {}, &ToldFailure::time);
    std::ranges::stable_sort(answer_.device_events, {}, &ToldDeviceEvent::since);
    std::ranges::stable_sort(answer_.ends, {}, &LikeEnds::time);
    if (!answer_.is_complete) answer_.why_incomplete = why_incomplete();
    return std::move(answer_);
  }

 private:
  static double nodes_time_in(const json& object, const char* key) {
    constexpr double kYear3000 = 32503680000;
    const auto time = object.at(key).get<double>();
    if (!(time >= 0 && time < kYear3000)) throw BadAnswer(fmt::format("its {} is no time", key));
    return time;
  }

  double time_in(const json& object, const char* key) const {
    return std::max(nodes_time_in(object, key) - answer_.clock_offset, 0.0);
  }

  // As NTP does. A question is sent at 100.0 and arrives at 130.1 by the node's clock, so that is at
  // most 30.1 ahead. The answer leaves at 132.0 and arrives at 102.1, so it is at least 29.9 ahead.
  void compare_clocks(const HttpReply& reply) {
    const double most = nodes_time_in(document_, "asked_at") - reply.sent_at;
    const double least = nodes_time_in(document_, "answered_at") - reply.received_at;
    // Clocks that may be equal most likely are, and the middle of a slow exchange would only bring in an
    // error.
    answer_.clock_offset = least <= 0 && most >= 0 ? 0 : (most + least) / 2;
    answer_.clock_error =
        std::max(std::abs(most - answer_.clock_offset), std::abs(least - answer_.clock_offset));
  }

  std::string json_of(const json& entry) const {
    constexpr size_t kMostBytes = 32 << 10;
    std::string text = keeps_json_ ? entry.dump() : "";
    if (text.size() > kMostBytes) throw BadAnswer("one of its entries is too large");
    return text;
  }

  void add_failure(const json& entry) {
    const json owner = entry.value("owner", json::object());
    ToldFailure failure{.time = time_in(entry, "time"),
                        .last_time = time_in(entry, "last_time"),
                        .is_of_a_completion = name_in(entry, "source") == name_of(EventSource::Completion),
                        .job = name_in(owner, "slurm_job_id") + name_in(owner, "batch_job_id"),
                        .device = name_in(entry, "device"),
                        .call = name_in(entry, "call"),
                        .error = name_in(entry, "errno") + name_in(entry, "status"),
                        .cause = name_in(entry, "cause"),
                        .text = entry.value("text", ""),
                        .fix = fix_in(entry),
                        .json = json_of(entry)};
    if (failure.job.empty()) failure.job = name_in(owner, "pod_name");
    for (const json& peer : list_in(entry, "peers", 64)) {
      failure.connections.push_back({.qpn = count_in(peer, "qpn"),
                                     .peer = name_in(peer, "peer"),
                                     .peer_qpn = count_in(peer, "peer_qpn")});
    }
    failure.is_of_a_connection = failure.is_of_a_completion || !failure.connections.empty();
    if (std::string own = name_in(entry, "address"); !own.empty())
      answer_.addresses.push_back(std::move(own));
    answer_.failures.push_back(std::move(failure));
  }

  void add_device_event(const json& entry) {
    answer_.device_events.push_back(
        {.change = name_in(entry, "change"),
         .device = name_in(entry, "device"),
         .since = time_in(entry, "since"),
         .until = entry.contains("until") ? std::optional(time_in(entry, "until")) : std::nullopt,
         .job_was_using_it =
             !entry.value("owners", json::array()).empty() || entry.value("has_more_owners", false),
         .text = entry.value("text", ""),
         .fix = fix_in(entry),
         .json = json_of(entry)});
  }

  void add_ends(const json& entry) {
    answer_.ends.push_back({.how = {.exit_code = count_in(entry, "exit_code"),
                                    .signal = count_in(entry, "signal"),
                                    .was_told_to_stop = entry.value("told_to_stop", false),
                                    .was_oom_killed = entry.value("out_of_memory", false)},
                            .time = time_in(entry, "time"),
                            .last_time = time_in(entry, "last_time"),
                            .count = count_in(entry, "count").value_or(1)});
  }

  void add_gap(const json& entry) {
    Gap gap{.from = entry.contains("from") ? time_in(entry, "from") : 0, .until = time_in(entry, "until")};
    const auto* name = std::ranges::find(kGapReasonNames, name_in(entry, "reason"));
    if (name != kGapReasonNames.end()) gap.reason = static_cast<GapReason>(name - kGapReasonNames.begin());
    answer_.gaps.push_back(gap);
  }

  // Without times, so that nodes with the same trouble are named together.
  std::string why_incomplete() const {
    if (!answer_.is_recording) return "its agent does not see calls fail, as without BPF or an RDMA device";
    if (answer_.gaps.empty())
      return "a failure is not settled yet, or a part of the record is hidden or damaged";
    const Gap& gap = answer_.gaps.back();
    if (gap.reason == GapReason::NotCaughtUp) return "its agent is busy, so ask again in a moment";
    if (gap.reason != GapReason::Unwatched) return "some were lost or could not be given an owner";
    return gap.from > 0 ? "no agent watched for a part of that time"
                        : "it does not say when that workload ran there, if it did; --since gives its start";
  }

  const json& document_;
  bool keeps_json_;
  NodeAnswer answer_;
};

NodeAnswer without_answer(Reply reply, std::string error) {
  return {.reply = reply, .error = std::move(error)};
}

NodeAnswer for_status(const HttpReply& reply) {
  // The words with which every earlier release answers a route that it lacks.
  if (reply.status == 404 && reply.body.starts_with("Not found. Try / or /metrics."))
    return without_answer(Reply::OlderAgent,
                          "its agent is of an earlier release, which cannot be asked; upgrade it");
  if (reply.status == 401)
    return without_answer(Reply::Refusal, "refused for want of the right password; see --http.config.file");
  if (reply.status == 429) return without_answer(Reply::Refusal, "refused for too many questions; ask again");
  if (reply.status == 403) return without_answer(Reply::Refusal, "refused with HTTP status 403");
  if (reply.status == 503) return without_answer(Reply::Silence, "its agent has no recent sample");
  return without_answer(Reply::BadAnswer, fmt::format("HTTP status {}", reply.status));
}

}  // namespace

std::string bounded_text(std::string_view text, size_t most_bytes) {
  return text.size() <= most_bytes ? printable(text) : printable(text.substr(0, most_bytes)) + "...";
}

NodeAnswer read_answer(const Result<HttpReply>& reply, bool keeps_json) {
  if (!reply) {
    const ErrorKind kind = reply.error().kind;
    return without_answer(kind == ErrorKind::Denied   ? Reply::Refusal
                          : kind == ErrorKind::Budget ? Reply::BadAnswer
                                                      : Reply::Silence,
                          bounded_text(reply.error().message, kMostNameBytes));
  }
  if (reply->status != 200) return for_status(*reply);
  try {
    json document = json::parse(reply->body);
    tame(document, 0);
    return AnswerReader(document, keeps_json).read(*reply);
  } catch (const BadAnswer& error) {
    return without_answer(Reply::BadAnswer, fmt::format("a bad answer: {}", error.what()));
  } catch (const json::exception&) {
    return without_answer(Reply::BadAnswer, "its answer is not that of a verbscope agent");
  }
}

}  // namespace verbscope
