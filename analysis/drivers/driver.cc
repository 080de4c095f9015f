#include "analysis/drivers/driver.h"

namespace verbscope {

Counts Driver::device_use(const Device& /*device*/, const Totals& totals, const Host& host) const {
  Counts used = totals.tracked;
  // Netlink counts contexts from Linux 5.13 on. Each is also one open file of the verbs node.
  if (!used[Resource::Context]) used[Resource::Context] = totals.descriptors;
  if (uar_bar) used[Resource::Uar] = plus(used[Resource::Context], kernel_uars(host));
  return used;
}

uint64_t Driver::unlisted_kernel_use(const Device& /*device*/, Resource resource, uint64_t /*rest*/,
                                     const Host& host) const {
  return resource == Resource::Uar ? kernel_uars(host) : 0;
}

Count Driver::uar_bar_bytes(const Identity& identity) const {
  if (!uar_bar || *uar_bar >= identity.bar_bytes.size()) return std::nullopt;
  const uint64_t bytes = identity.bar_bytes[*uar_bar];
  return bytes > 0 ? Count(bytes) : std::nullopt;
}

}  // namespace verbscope
