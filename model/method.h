// How a figure is known. docs/development/figures.md explains each method under the name that it has here.
#pragma once

#include "base/count.h"

namespace verbscope {

enum class Method : uint8_t {
  None,
  Census,
  Calls,
  Netlink,
  References,
  Estimate,
  FirmwareCounts,
  Debugfs,
  Mappings,
  Descriptors,
  OnePerContext,
  Sysfs,
  Depth,
  PinnedMemory,
  OnlyUser,
  Remainder,
  Mixed,
};

constexpr std::string_view name_of(Method method) {
  constexpr std::array kNames{
      "",          "census",    "calls",       "netlink",         "references", "estimate", "firmware_counts",
      "debugfs",   "mappings",  "descriptors", "one_per_context", "sysfs",      "depth",    "pinned_memory",
      "only_user", "remainder", "mixed"};
  static_assert(kNames.size() == static_cast<size_t>(Method::Mixed) + 1);
  return kNames.at(static_cast<size_t>(method));
}

// That of a sum.
constexpr Method method_of_both(Method a, Method b) {
  return a == Method::None ? b : b == Method::None || a == b ? a : Method::Mixed;
}

// A figure that is 0 because there is nothing to size has none.
struct Methods {
  ByResource<Method> used;
  Method qp_bytes = Method::None;
  Method cq_bytes = Method::None;
  Method registered_bytes = Method::None;

  void add(const Methods& part) {
    for (const Resource resource : kResources)
      used[resource] = method_of_both(used[resource], part.used[resource]);
    add_bytes(part);
  }

  void add_bytes(const Methods& part) {
    qp_bytes = method_of_both(qp_bytes, part.qp_bytes);
    cq_bytes = method_of_both(cq_bytes, part.cq_bytes);
    registered_bytes = method_of_both(registered_bytes, part.registered_bytes);
  }
};

}  // namespace verbscope
