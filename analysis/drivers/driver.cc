#include "analysis/drivers/driver.h"

namespace verbscope {

Counts Driver::device_use(const Device& device, const Totals& totals, const Host& host) const {
  Counts used = totals.tracked;
  // Netlink counts contexts from Linux 5.13 on. Each is also one open file of the verbs node.
  if (!used[Resource::Context]) used[Resource::Context] = totals.descriptors;
  if (uar_bar) used[Resource::Uar] = plus(used[Resource::Context], kernel_uars(host));
  used[Resource::Ah] =
      device.inventory.kernel[Resource::Ah];  // No total has these, so only their holders' count.
  return used;
}

Method Driver::method_of_use(const Device& device, Resource resource, const Host& /*host*/) const {
  if (resource == Resource::Uar) return Method::OnePerContext;
  if (resource == Resource::Ah) return Method::Census;
  return device.now.tracked[resource] ? Method::Netlink : Method::Descriptors;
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
