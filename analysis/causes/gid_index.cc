// The cause `gid_index`: the job's own GID index is empty, past the table, or of the wrong kind for its peer.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

// The peer's GID comes first where it is link-local and the job's is not: peer_gid.cc has that case.
Ruling test_gid_index(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  const Port* port = port_of(inquiry);
  if (!is_set_up(inquiry) || !call.connection || !call.connection->gid_index) return Ruling::NoSign;
  const Gid* own = own_gid(inquiry);
  const AddressKind peers = kind_of_address(call.connection->peer);
  // A peer that has made the same mistake says nothing of which kind is right.
  const bool is_peers_of_use = peers == AddressKind::Ipv4 || peers == AddressKind::Ipv6;
  const auto add_best = [&] {
    return is_peers_of_use ? add_fitting_gid(inquiry, event, peers) : add_any_routable_gid(inquiry, event);
  };
  add_own_gid(inquiry, event);

  // rdma_get_gid_attr in drivers/infiniband/core/cache.c gives ENODATA for an empty entry, and EINVAL past
  // the end.
  if (call.error == "ENODATA") {
    add_best();
    return Ruling::Proven;
  }
  if (port == nullptr || port->gids.empty()) return Ruling::NoSign;
  if (own == nullptr && call.error == "EINVAL") {
    add_best();
    return Ruling::Inferred;
  }
  if (own == nullptr || !port->is_ethernet()) return Ruling::NoSign;
  const AddressKind its = kind_of_address(own->address);
  if (is_peers_of_use && its != peers) {
    add_best();
    return Ruling::Inferred;
  }
  const bool are_both_link_local = its == AddressKind::LinkLocal && peers == its;
  return are_both_link_local && call.error == "ETIMEDOUT" && add_best() ? Ruling::Inferred : Ruling::NoSign;
}

std::string gid_index_text(const Event& event) {
  const uint64_t index = first_connection(event).gid_index.value_or(0);
  const std::string own = event.fact_text(kAddressFact);
  const std::string& peer = first_connection(event).peer;
  if (own.empty()) return fmt::format("The job used GID index {}, at which the port has no address.", index);
  if (kind_of_address(own) == kind_of_address(peer)) {
    return fmt::format(
        "The job used GID index {}, which is link-local ({}), and so did its peer. Such an address crosses "
        "no router, and the peer did not answer.",
        index, own);
  }
  return fmt::format("The job used GID index {}, which is {} ({}), and its peer has {}.", index,
                     kind_text(own), own, kind_text(peer));
}

Fix gid_index_fix(const Event& event) {
  return fitting_gid_fix(event).value_or(privileged(
      {"No other GID of this port was found that is RoCE v2, of the peer's kind, and has a route to it. "
       "Give the port's interface such an address, or use another device. For the port's GIDs, run",
       "ibv_devinfo -v -d " + shell_word(event.device), "."},
      {.own = "No GID of this port fits the peer, so use another device.",
       .request = "Give the port a RoCE v2 address with a route to the peer."}));
}

}  // namespace

CauseRule gid_index_rule() {
  return {.name = "gid_index", .test = test_gid_index, .text = gid_index_text, .fix = gid_index_fix};
}

}  // namespace verbscope
