#include "analysis/job/peers.h"

namespace verbscope {

PeerFinder::PeerFinder(std::span<const NodeAnswer> nodes) {
  for (const NodeAnswer& node : nodes) {
    for (const std::string& address : node.addresses) by_address_[address].insert(&node);
    for (const ToldFailure& failure : node.failures) {
      for (const Connection& end : failure.connections) {
        if (end.qpn && end.peer_qpn) by_failed_end_[{end.peer, *end.qpn, *end.peer_qpn}].insert(&node);
      }
    }
  }
}

// The address usually tells. But two subnets both have a LID 9, and a pod's address has gone with the pod.
// Then the QP numbers tell, if the other end has failed too: QP 17 at .1 that lost QP 40 is the peer of the
// one QP 40 that lost QP 17 at .1. The numbers alone would not do, since every node counts from the same
// start.
const NodeAnswer* PeerFinder::peer_of(const NodeAnswer& node, const Connection& connection) const {
  const auto owners = by_address_.find(connection.peer);
  if (owners != by_address_.end() && owners->second.size() == 1) return *owners->second.begin();
  if (!connection.qpn || !connection.peer_qpn) return nullptr;

  const NodeAnswer* found = nullptr;
  for (const std::string& address : node.addresses) {
    const auto ends = by_failed_end_.find({address, *connection.peer_qpn, *connection.qpn});
    if (ends == by_failed_end_.end()) continue;
    for (const NodeAnswer* other : ends->second) {
      if (other == &node || (owners != by_address_.end() && !owners->second.contains(other))) continue;
      if (found != nullptr && found != other) return nullptr;
      found = other;
    }
  }
  return found;
}

}  // namespace verbscope
