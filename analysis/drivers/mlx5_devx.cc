#include "analysis/drivers/mlx5_devx.h"

namespace verbscope {

UnlistedQueues unlisted_queues(const Device& device, Resource resource) {
  const Count live = device.now.firmware[resource];
  if (!live || !device.firmware || !device.firmware->listed[resource]) return {};
  const Mlx5Firmware& firmware = *device.firmware;
  const uint64_t all = minus(*live, *firmware.listed[resource]);
  const uint64_t ipoib = resource == Resource::Qp ? std::min(all, firmware.ipoib_interfaces) : 0;
  const uint64_t not_devx = std::clamp(firmware.unlisted_when_idle[resource].value_or(0), ipoib, all);
  const uint64_t kernel = firmware.refusals[resource] ? not_devx : ipoib;
  return {kernel, not_devx - kernel, all - not_devx};
}

}  // namespace verbscope
