// A connection as its process asked for it, and what the node says of the way to its peer.
#pragma once

#include <string>

#include "base/address.h"
#include "base/count.h"

namespace verbscope {

// An address here is an IP address wherever its GID is one: "203.0.113.2", "fe80::1".

// An entry of a port's GID table that is not empty.
struct Gid {
  uint64_t index = 0;
  std::string address;
  std::string type;       // "RoCE v2" or "IB/RoCE v1".
  std::string interface;  // Empty on InfiniBand.
  bool operator==(const Gid&) const = default;

  // Whether it is of RoCE, and its packets can cross a router.
  bool is_routable() const {
    return type.ends_with("v2") && kind_of_address(address) != AddressKind::LinkLocal;
  }
};

// Of a QP, an address handle or an id of rdma_cm. What the process had not set yet is empty.
struct Connection {
  Count port;
  Count gid_index;
  Count path_mtu;  // In bytes.
  Count qpn;
  std::string peer;  // An address, or else "LID 9".
  Count peer_qpn;
  uint64_t failures = 1;  // That are counted with this one.
};

// The kernel's way from one of a port's GIDs to a peer, in the network namespace that has that GID's address.
struct Route {
  Count gid_index;  // Empty for rdma_cm, whose route is that of the job's own namespace.
  bool exists = false;
  std::string interface;
  std::string source;        // The address that the kernel chose, where none was given.
  std::string gateway;       // Empty if the peer is on the link.
  bool is_resolved = false;  // The neighbour table has the hardware address of the gateway, or else the peer.
  Count interface_mtu;
};

}  // namespace verbscope
