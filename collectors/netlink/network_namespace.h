// Reaching devices that were moved into another network namespace.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "collectors/netlink/nldev.h"

namespace verbscope {

// Named, never held open: a held namespace would outlive its pod and keep the device from returning.
struct NetworkNamespace {
  std::string path;  // Empty for the agent's own.
  uint64_t inode = 0;
  std::string sysfs;  // As a process inside sees it, if there is one.

  bool is_own() const { return path.empty(); }
};

// All but the agent's own, the host's first.
Result<std::vector<NetworkNamespace>> list_network_namespaces(const std::string& procfs);

Result<void> run_inside(const NetworkNamespace& space, const std::function<void()>& work);

Result<Netlink> open_netlink(const NetworkNamespace& space);

}  // namespace verbscope
