// The cause `peer_unreachable`: nobody answers for the peer's address.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

constexpr std::string_view kGatewayFact = "gateway";
constexpr std::string_view kUnansweredFact = "unanswered";  // "address", "path" or "request".

Ruling test_peer_unreachable(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  const Route* route = own_route(inquiry);
  if (!is_set_up(inquiry) || (call.error != "ETIMEDOUT" && call.error != "EHOSTUNREACH"))
    return Ruling::NoSign;
  add_own_gid(inquiry, event);
  if (call.status == "RDMA_CM_EVENT_UNREACHABLE" || call.status == "RDMA_CM_EVENT_ROUTE_ERROR") {
    event.add_fact(kUnansweredFact, call.status.ends_with("UNREACHABLE") ? "request" : "path");
    return Ruling::Proven;
  }
  // A missing route gives the same errno, so without the route there is no verdict.
  if (route == nullptr || !route->exists) return Ruling::NoSign;
  event.add_fact(kUnansweredFact, "address");
  event.add_fact(kGatewayFact, route->gateway);
  if (route->is_resolved) event.add_fact(kSuspectFact, "late_answer");
  return Ruling::Inferred;
}

std::string peer_unreachable_text(const Event& event) {
  const std::string unanswered = event.fact_text(kUnansweredFact);
  const std::string gateway = event.fact_text(kGatewayFact);
  if (unanswered == "request")
    return fmt::format("{} did not answer the request to connect.", peer_text(event));
  if (unanswered == "path")
    return fmt::format("The subnet manager gave no path to {} in time.", peer_text(event));
  return fmt::format(
      "{} did not answer address resolution (ARP or neighbour discovery){}, although there is a route.{}",
      gateway.empty() ? peer_text(event) : fmt::format("The gateway {} to {}", gateway, peer_text(event)),
      on_interface_text(event),
      event.fact(kSuspectFact) != nullptr ? " It has answered since, so it may only have been slow." : "");
}

Fix peer_unreachable_fix(const Event& event) {
  const std::string interface = event.fact_text(kInterfaceFact);
  if (event.fact_text(kUnansweredFact) == "path")
    return privileged({"Check the subnet manager with", "sminfo", "."},
                      {.request = "Check the fabric's subnet manager, which gave no path to the peer."});
  const std::string text =
      "Check that the peer's port is up, that both ports are cabled to the same subnet and VLAN, and that "
      "the job chose the right device.";
  const UserFix for_user{.own = "Check that the job chose the right device at both ends.",
                         .request = "Check that both ports are up, and on the same subnet and VLAN."};
  if (interface.empty()) return privileged({text}, for_user);
  return privileged({text + " To try the way, run",
                     fmt::format("ping -I {} {}", shell_word(interface), shell_word(peer_text(event))), "."},
                    for_user);
}

}  // namespace

CauseRule peer_unreachable_rule() {
  return {.name = "peer_unreachable",
          .test = test_peer_unreachable,
          .text = peer_unreachable_text,
          .fix = peer_unreachable_fix};
}

}  // namespace verbscope
