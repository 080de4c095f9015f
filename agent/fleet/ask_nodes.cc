#include "agent/fleet/ask_nodes.h"

#include <fmt/ranges.h>

#include "agent/answer/route_answer.h"
#include "agent/fleet/answer_reader.h"
#include "base/text.h"

namespace verbscope {
namespace {

// Each answer is bounded, but thousands of the largest would be gigabytes.
constexpr size_t kMostBytesOfAllAnswers = 256 << 20;

// An answer takes this side under a millisecond, and a TLS handshake a few.
Duration default_patience(size_t nodes, bool has_tls) {
  return std::chrono::seconds(4) + std::chrono::milliseconds(has_tls ? 5 * nodes : minus(nodes, 1000));
}

// A site gives all its nodes one config, so the port on which this machine's agent would listen is theirs.
std::string endpoint_of(const std::string& host, const Target& target, const Settings& settings) {
  const auto& own = settings.listen_addresses;
  return ListenAddress{host, target.port.value_or(own.empty() ? ListenAddress().port : own.front().port)}
      .text();
}

Filter filter_for(const Target& target, Filter filter) {
  if (!target.jobs.empty()) filter.job = fmt::format("{}", fmt::join(target.jobs, ","));
  if (!target.pods.empty()) filter.pod = fmt::format("{}", fmt::join(target.pods, ","));
  filter.pod_namespace.clear();  // The target names its pods.
  return filter;
}

Result<std::string> query_for(const Filter& filter) {
  constexpr size_t kMostBytes = 7000;  // An agent takes 8 KiB, with the headers.
  const std::string& names = filter.job.empty() ? filter.pod : filter.job;
  std::string query = fmt::format("{}={}", filter.job.empty() ? "pod" : "job", url_encoded(names));
  if (query.size() > kMostBytes ||
      std::cmp_greater_equal(std::ranges::count(names, ','), kMostNamesInAQuestion)) {
    return fail(
        ErrorKind::Malformed,
        fmt::format("one node cannot be asked about so many jobs or pods at once; name at most {}, or fewer "
                    "long names, as in --job '101_[1-{}]'",
                    kMostNamesInAQuestion, kMostNamesInAQuestion));
  }
  if (filter.since)
    query += fmt::format("&max_age={:.0f}", std::ceil(std::max(unix_time() - *filter.since, 0.0)));
  return query;
}

// This machine's agent can be reached through its socket, also where it serves HTTP only to others.
std::optional<HttpReply> reply_of_own_agent(const Target& target, const Filter& filter,
                                            const Settings& settings) {
  const auto short_name = [](std::string_view name) { return take_until(name, '.'); };
  const std::string own_name = host_name();
  if (target.port ||
      (short_name(target.node) != short_name(own_name) && short_name(target.host) != short_name(own_name)))
    return std::nullopt;
  const auto state = ask_for_state(Question::LatestState, settings);
  if (!state) return std::nullopt;
  AnsweringNode node{.name = own_name, .near = settings.policy.near};
  for (const Device& device : state->snapshot.devices) add_addresses(node.addresses, device.ports);
  HttpReply reply{.status = 200, .sent_at = unix_time()};
  reply.body = route_answer(current_history(settings, filter), filter, node);
  reply.received_at = unix_time();
  return reply;
}

// A node that was given by its address is called what it calls itself, unless another does so too.
void name_nodes(std::vector<NodeAnswer>& answers, const std::vector<Target>& targets,
                const Settings& settings) {
  std::map<std::string, size_t> uses;
  for (size_t index = 0; index < answers.size(); ++index) {
    if (!targets[index].node.empty()) answers[index].node = targets[index].node;
    ++uses[answers[index].node];
  }
  for (size_t index = 0; index < answers.size(); ++index) {
    const Target& target = targets[index];
    std::string& name = answers[index].node;
    if (!target.node.empty() || (is_host(name) && uses[name] == 1)) continue;
    name = target.address.empty() ? target.host : target.address;
    if (target.port) name = endpoint_of(name, target, settings);
  }
}

}  // namespace

Result<std::vector<NodeAnswer>> ask_nodes(const std::vector<Target>& targets, const Filter& filter,
                                          const Settings& settings, const HttpConfig& http, AnswerForm form) {
  std::vector<HttpRequest> requests;
  for (const Target& target : targets) {
    const auto query = query_for(filter_for(target, filter));
    if (!query) return fail(query.error());
    requests.push_back({.url = fmt::format("{}://{}/api/v1/failures?{}{}", http.has_tls ? "https" : "http",
                                           endpoint_of(target.host, target, settings), *query,
                                           form.hides_others ? "&hide_others=1" : ""),
                        .address = target.address});
  }

  std::vector<NodeAnswer> answers(targets.size());
  size_t bytes = 0;
  const auto take = [&](size_t index, Result<HttpReply> reply) {
    bytes += reply ? reply->body.size() : 0;
    if (reply && bytes > kMostBytesOfAllAnswers)
      reply = fail(ErrorKind::Budget, "the answers together are over 256 MiB; ask fewer nodes");
    answers[index] = read_answer(reply, form.keeps_json);
  };
  const Duration patience = settings.http_timeout.value_or(default_patience(targets.size(), http.has_tls));
  const HttpOptions options{
      .config = http, .most_reply_bytes = kMostAnswerBytes, .deadline = SteadyClock::now() + patience};
  if (const auto sent = send_all(requests, options, take); !sent) return fail(sent.error());

  for (size_t index = 0; index < targets.size(); ++index) {
    if (answers[index].has_answered()) continue;
    if (auto own = reply_of_own_agent(targets[index], filter_for(targets[index], filter), settings))
      answers[index] = read_answer(*own, form.keeps_json);
  }
  name_nodes(answers, targets, settings);
  return answers;
}

}  // namespace verbscope
