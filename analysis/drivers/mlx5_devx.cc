#include "analysis/drivers/mlx5_devx.h"

#include "analysis/drivers/driver.h"
#include "analysis/usage/buffers.h"

namespace verbscope {
namespace {

// A DEVX library allocates UARs of its own, and maps them as the verbs library does. One context with two
// verbs QPs accounts for two pages, so a third is a sign of DEVX.
bool has_unexplained_uars(const Holder& holder, uint64_t page_bytes) {
  const UverbsMappings* mappings = holder.mappings();
  if (mappings == nullptr || holder.has_objects_of_unknown_context()) return false;
  const auto uars_with = [&](uint64_t qps) {
    return holder.driver->context_uars(qps, first_doorbell_of(*mappings), page_bytes);
  };
  uint64_t explained = holder.contexts * uars_with(0);
  for (const Holding* holding : holder.holdings)
    explained += uars_with(holding->held[Resource::Qp]) - uars_with(0);
  return occurrences(mappings->doorbells) > explained;
}

// DEVX queues are pinned like any others. That tells only if the process has no verbs QP or SRQ, whose size
// is not known, and if nothing else could have pinned the memory.
bool has_unexplained_pinned_memory(const Holder& holder, uint64_t page_bytes) {
  const Process& process = *holder.process;
  const bool could_pin_elsewhere = process.uverbs.size() != 1 || process.has_foreign_memory;
  if (could_pin_elsewhere || !holder.shows_busy_contexts() || holder.work_queues() > 0) return false;
  const BufferBytes bytes = buffer_bytes_of(holder, page_bytes);
  const uint64_t doubt =
      bytes.most_cq_error + holder.count(Resource::Mr) * page_bytes + process.pinned_drift_bytes;
  const Count explained = plus(plus(bytes.pinned_by_mrs, bytes.cqs), bytes.doorbell_records + doubt);
  return explained && process.pinned_bytes > explained;
}

}  // namespace

// Every command passes through the driver's statistics, whoever sent it, so CREATE_QP less DESTROY_QP is all
// that the firmware holds. Debugfs lists only the QPs that the driver made itself (mlx5_debug_qp_add, called
// in drivers/infiniband/hw/mlx5/qpc.c). The difference is DEVX's, except for what was there already while
// the device had no context, and at least one QP for each IPoIB interface. So of 40 live QPs with 8 listed,
// and 2 unlisted when idle, 30 are DEVX's.
UnlistedQueues unlisted_queues(const Device& device, Resource resource) {
  const Count live = device.now.firmware[resource];
  if (!live || !device.firmware || !device.firmware->listed[resource]) return {};
  const Mlx5Firmware& firmware = *device.firmware;
  const uint64_t all = minus(*live, *firmware.listed[resource]);
  const uint64_t ipoib = resource == Resource::Qp ? std::min(all, firmware.ipoib_interfaces) : 0;
  const uint64_t not_devx = std::clamp(firmware.unlisted_when_idle[resource].value_or(0), ipoib, all);
  // Where refusals are not counted, what outlasts an idle spell is taken to be those.
  const bool counts_refusals = firmware.refusals[resource].has_value();
  const uint64_t kernel = counts_refusals ? not_devx : ipoib;
  return {.kernel = kernel, .phantom = not_devx - kernel, .devx = all - not_devx};
}

Count listed_but_untracked(const Device& device, Resource resource) {
  const Count tracked = device.now.tracked[resource];
  const Count listed = device.firmware ? device.firmware->listed[resource] : std::nullopt;
  return tracked && listed ? Count(minus(*listed, *tracked)) : std::nullopt;
}

// Without netlink the holders' CQs come from the driver's list, and nobody's SRQs are counted.
Count devx_queues(const Device& device, Resource queue) {
  if (!device.firmware) return std::nullopt;
  if (queue == Resource::Qp) return plus(unlisted_queues(device, queue).devx, device.firmware->dcts);
  const Count tracked = device.now.tracked[queue];
  if (!tracked) return 0;
  if (queue == Resource::Cq) return listed_but_untracked(device, queue);
  return minus(device.now.firmware[queue].value_or(0), *tracked);
}

bool shows_devx(const Holder& holder, uint64_t page_bytes) {
  const bool knows_its_qps =
      holder.process != nullptr && holder.is_listed[Resource::Qp] && !holder.is_partial;
  return knows_its_qps &&
         (has_unexplained_uars(holder, page_bytes) || has_unexplained_pinned_memory(holder, page_bytes));
}

}  // namespace verbscope
