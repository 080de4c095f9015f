// Reaching a device's netlink, also after it was moved into another network namespace.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "collectors/netlink/nldev.h"

namespace verbscope {

// All but the agent's own, the host's first.
Result<std::vector<NetworkNamespace>> list_network_namespaces(const std::string& procfs);

Result<void> run_inside(const NetworkNamespace& where, const std::function<void()>& work);

// Runs `work`, which opens RDMA netlink, inside the namespace, but only if the path `proof_of_life` exists.
//
// Opening the socket makes the kernel load ib_core if it is not loaded (netlink_create in
// net/netlink/af_netlink.c), which would undo an unload before a driver upgrade. Keeping one socket open is
// no way out, as that pins the module. But while any device exists ib_core cannot be unloaded, so a device's
// folder in sysfs is checked just before.
Result<void> run_with_netlink(const NetworkNamespace& where, const std::string& proof_of_life,
                              const std::function<void()>& work);

Result<Netlink> open_netlink(const NetlinkOpener& open, const NetworkNamespace& where,
                             const std::string& proof_of_life);

// Makes a source's read of `ask(netlink, device_index)`. The address must have its `netlink`.
template <class Ask>
auto over_netlink(const Platform& platform, const DeviceAddress& address, Ask ask) {
  return [open = platform.open_netlink, where = address.network_namespace, proof = address.proof_of_life(),
          index = address.netlink->index, ask = std::move(ask)] {
    return open_netlink(open, where, proof).and_then([&](Netlink&& netlink) { return ask(netlink, index); });
  };
}

}  // namespace verbscope
