// The cause `mtu`: the QP's path MTU is larger than its own port's. The kernel accepts that, and the first
// large message then never arrives.
#include <bit>

#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

// The largest of 256 to 4096 that fits with RoCE's headers, as iboe_get_mtu in include/rdma/ib_addr.h has it.
uint64_t largest_path_mtu(uint64_t interface_mtu) {
  constexpr uint64_t kHeaderBytes = 96;
  return std::bit_floor(std::clamp<uint64_t>(minus(interface_mtu, kHeaderBytes), 256, 4096));
}

constexpr std::string_view kInterfaceMtuFact = "interface_mtu";

Ruling test_mtu(const Inquiry& inquiry, Event& event) {
  const Route* route = own_route(inquiry);
  const std::string& status = inquiry.call.status;
  const bool may_be_of_size =
      status == kRetriesExceeded || status == "IBV_WC_LOC_QP_OP_ERR" || status == kInvalidRequest;
  if (!may_be_of_size || route == nullptr || !route->interface_mtu ||
      first_connection(event).path_mtu <= largest_path_mtu(*route->interface_mtu))
    return Ruling::NoSign;
  add_own_gid(inquiry, event);
  event.add_fact(kInterfaceMtuFact, *route->interface_mtu);
  return Ruling::Inferred;
}

uint64_t interface_mtu_of(const Event& event) {
  const Fact* mtu = event.fact(kInterfaceMtuFact);
  return mtu != nullptr ? mtu->number.value_or(0) : 0;
}

std::string mtu_text(const Event& event) {
  return fmt::format("The QP has a path MTU of {}, but the MTU of {}{} has room for only {}.",
                     first_connection(event).path_mtu.value_or(0), interface_mtu_of(event),
                     on_interface_text(event), largest_path_mtu(interface_mtu_of(event)));
}

Fix mtu_fix(const Event& event) {
  const auto mtu = largest_path_mtu(interface_mtu_of(event));
  return privileged(
      {fmt::format("Have both ends use a path MTU of {0} (UCX_IB_PATH_MTU={0}, or perftest's `-m {0}`), or "
                   "raise the MTU of both interfaces and of every switch port between them to 4200.",
                   mtu)},
      {.own = fmt::format(
           "Have both ends use a path MTU of {0} (UCX_IB_PATH_MTU={0}, or perftest's `-m {0}`).", mtu),
       .request = "Raise the MTU of both nodes and the switches between to 4200."});
}

}  // namespace

CauseRule mtu_rule() { return {.name = "mtu", .test = test_mtu, .text = mtu_text, .fix = mtu_fix}; }

}  // namespace verbscope
