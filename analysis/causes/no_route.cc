// The cause `no_route`: there is no route to the peer from the job's own address.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

Ruling test_no_route(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  const Route* route = own_route(inquiry);
  if (!is_set_up(inquiry)) return Ruling::NoSign;
  add_own_gid(inquiry, event);
  add_fitting_gid(inquiry, event, kind_of_address(first_connection(event).peer));
  const bool lacks_route = route != nullptr && !route->exists;
  if (call.error == "ENETUNREACH") return route == nullptr || lacks_route ? Ruling::Proven : Ruling::NoSign;
  return lacks_route && (call.error == "ETIMEDOUT" || call.error == "EHOSTUNREACH") ? Ruling::Inferred
                                                                                    : Ruling::NoSign;
}

std::string no_route_text(const Event& event) {
  const std::string own = event.fact_text(kAddressFact);
  return fmt::format("There is no route to {}{}{}.", peer_text(event), own.empty() ? "" : " from " + own,
                     on_interface_text(event));
}

Fix no_route_fix(const Event& event) {
  return fitting_gid_fix(event).value_or(privileged(
      {"If each adapter is on a subnet of its own, have the job pair the devices of one subnet "
       "(NCCL_IB_HCA and NCCL_CROSS_NIC=0, or UCX_NET_DEVICES). Otherwise add a route to the peer's "
       "subnet. For the routes, run this where that interface is:",
       "ip route show table all", "."},
      {.own = "Have the job pair the devices of one subnet (NCCL_IB_HCA and NCCL_CROSS_NIC=0, or "
              "UCX_NET_DEVICES).",
       .request = "If the two subnets are meant to talk, add a route between them."}));
}

}  // namespace

CauseRule no_route_rule() {
  return {.name = "no_route", .test = test_no_route, .text = no_route_text, .fix = no_route_fix};
}

}  // namespace verbscope
