// The cause `peer_gid`: the peer sent an address that cannot be used. The end that fails is then the one that
// is right.
#include "analysis/causes/connection.h"

namespace verbscope {
namespace {

Ruling test_peer_gid(const Inquiry& inquiry, Event& event) {
  const Port* port = port_of(inquiry);
  if (!is_set_up(inquiry) || port == nullptr || !port->is_ethernet()) return Ruling::NoSign;
  const Gid* own = own_gid(inquiry);
  const AddressKind peers = kind_of_address(first_connection(event).peer);
  const bool is_own_routable = own != nullptr && kind_of_address(own->address) != AddressKind::LinkLocal;
  add_own_gid(inquiry, event);
  const bool is_of_no_use = peers == AddressKind::None || peers == AddressKind::Empty ||
                            (peers == AddressKind::LinkLocal && is_own_routable);
  return is_of_no_use ? Ruling::Inferred : Ruling::NoSign;
}

std::string peer_gid_text(const Event& event) {
  switch (kind_of_address(first_connection(event).peer)) {
    case AddressKind::None:
      return "The job named its peer by a LID alone, as on InfiniBand, but this port is RoCE and needs a "
             "GID.";
    case AddressKind::Empty:
      return "The peer sent an empty GID, so the port has no address at the GID index that the peer used.";
    default:
      return fmt::format(
          "The peer sent a link-local GID, which this side's {} cannot reach. The GID index is likely to be "
          "wrong at the peer, and right here.",
          event.fact_text(kAddressFact));
  }
}

Fix peer_gid_fix(const Event& event) {
  const bool has_gid = first_connection(event).gid_index.has_value();
  return {
      fmt::format(
          "{} the index of a RoCE v2 GID that is not link-local, with NCCL_IB_GID_INDEX, UCX_IB_GID_INDEX, "
          "FI_VERBS_GID_IDX or perftest's `-x`. For a node's GIDs, run this there:",
          has_gid ? "On the peer's node, give the job" : "At both ends, give the job"),
      "ibv_devinfo -v", "."};
}

}  // namespace

CauseRule peer_gid_rule() {
  return {.name = "peer_gid", .test = test_peer_gid, .text = peer_gid_text, .fix = peer_gid_fix};
}

}  // namespace verbscope
