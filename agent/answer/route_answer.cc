#include "agent/answer/route_answer.h"

#include "agent/render/json.h"
#include "analysis/history/history.h"
#include "analysis/history/summary.h"
#include "model/port_addresses.h"

namespace verbscope {
namespace {

// These keep an answer under kMostAnswerBytes.
constexpr size_t kMostKindsOfFailure = 32;
constexpr size_t kMostConnections = 32;
constexpr size_t kMostOfOtherLists = 16;
constexpr size_t kMostPeaks = 256;
constexpr size_t kMostOwnAddresses = 1024;

template <class T>
void keep_first(std::vector<T>& items, size_t most) {
  items.resize(std::min(items.size(), most));
}

template <class T>
void keep_last(std::vector<T>& items, size_t most) {
  items.erase(items.begin(), items.end() - static_cast<ptrdiff_t>(std::min(items.size(), most)));
}

// Each rank has lost the same few nodes, so each peer gets its place before any gets a second.
std::vector<Connection> of_each_peer_first(std::vector<Connection> connections) {
  std::set<std::string> peers;
  std::vector<Connection> repeats;
  std::vector<Connection> picked;
  for (Connection& connection : connections)
    (peers.insert(connection.peer).second ? picked : repeats).push_back(std::move(connection));
  std::ranges::move(repeats, std::back_inserter(picked));
  keep_first(picked, kMostConnections);
  return picked;
}

// The first ones may be where it began, and the last ones what ended the job, so the middle makes room.
void group_for_the_route(RouteAnswer& answer, bool with_details) {
  const std::vector<Event> failures = std::exchange(answer.summary.why.failures, {});
  std::vector<FailureGroup> groups = group_failures(failures);
  if (groups.size() > kMostKindsOfFailure) {
    answer.omitted_failures = groups.size() - kMostKindsOfFailure;
    groups.erase(groups.begin() + kMostKindsOfFailure / 2, groups.end() - kMostKindsOfFailure / 2);
  }
  for (FailureGroup& group : groups) {
    Event failure = *group.first;
    failure.connections = of_each_peer_first(std::move(group.connections));
    failure.count = group.count;
    failure.last_time = group.last_time;
    if (!with_details) anonymize(failure);
    answer.failures.push_back({std::move(failure), group.entries});
  }
}

}  // namespace

void add_addresses(std::vector<std::string>& addresses, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    std::ranges::move(addresses_of(port), std::back_inserter(addresses));
    for (const Gid& gid : port.gids) addresses.push_back(gid.address);
  }
}

std::string route_answer(const CurrentHistory& current, const Filter& filter, const AnsweringNode& node) {
  RouteAnswer answer{.summary = summary_from(current, filter, node.near), .asked_at = current.asked_at};
  answer.summary.host = node.name;
  WhyAnswer& why = answer.summary.why;
  for (Event& failure : why.failures) failure.node = node.name;
  group_for_the_route(answer, node.with_details);

  // A pod's address goes with the pod, and an interface that is set down loses all of its own.
  std::set<std::string> addresses(node.addresses.begin(), node.addresses.end());
  for (const DeviceEvent& event : why.device_events)
    addresses.insert(event.removed_addresses.begin(), event.removed_addresses.end());
  answer.addresses.assign(addresses.begin(), addresses.end());
  std::erase_if(why.device_events,
                [](const DeviceEvent& event) { return event.change == DeviceChange::AddressChange; });
  for (DeviceEvent& event : why.device_events) {
    if (!node.with_details) event.log_line.clear();  // A driver's line may have a pid.
    keep_first(event.users, 4);
  }

  keep_last(why.device_events, kMostOfOtherLists);
  keep_last(why.probes, kMostOfOtherLists);
  keep_last(why.coverage.gaps, kMostOfOtherLists);
  keep_first(answer.summary.peaks, kMostPeaks);
  keep_first(answer.addresses, kMostOwnAddresses);
  answer.answered_at = unix_time();
  return route_json(answer);
}

}  // namespace verbscope
