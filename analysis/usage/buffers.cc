#include "analysis/usage/buffers.h"

#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

Count cq_bytes_of(const Holder& holder, uint64_t page) {
  if (!holder.is_listed[Resource::Cq] || holder.driver->queues == QueueMemory::Unknown) return std::nullopt;
  uint64_t sum = 0;
  for (const Holding* holding : holder.holdings) {
    for (const auto& [depth, cqs] : holding->cq_depths) {
      const Count each = holder.driver->cq_bytes(holder.device->identity, depth);
      if (!each) return std::nullopt;
      sum += cqs * divide_up(*each, page) * page;
    }
  }
  return sum;
}

// Where queues are mapped, all that is not a CQ is a QP or an SRQ, and each of those takes at least a page.
Count qp_bytes_of(const Holder& holder, Count cq_bytes, uint64_t page) {
  const QueueMemory queues = holder.driver->queues;
  if (queues == QueueMemory::Unknown || !holder.is_listed[Resource::Qp] || holder.is_partial)
    return std::nullopt;
  if (holder.work_queues() == 0) return 0;
  const UverbsMappings* mappings = holder.mappings();
  if (queues != QueueMemory::Mapped || mappings == nullptr || !cq_bytes) return std::nullopt;
  if (mappings->bytes < *cq_bytes + holder.work_queues() * page) return std::nullopt;
  return mappings->bytes - *cq_bytes;
}

}  // namespace

BufferBytes buffer_bytes_of(const Holder& holder, uint64_t page_bytes) {
  BufferBytes bytes{.cqs = cq_bytes_of(holder, page_bytes)};
  bytes.qps = qp_bytes_of(holder, bytes.cqs, page_bytes);
  if (holder.device->inventory.mr_lengths_known) bytes.registered = bytes.pinned_by_mrs = 0;
  for (const Holding* holding : holder.holdings) {
    bytes.registered = plus(bytes.registered, holding->mr_bytes);
    bytes.pinned_by_mrs = plus(bytes.pinned_by_mrs, holding->pinned_mr_pages * page_bytes);
    const auto& held = holding->held;
    const uint64_t work_queues = held[Resource::Qp] + held[Resource::Srq];
    bytes.doorbell_records +=
        holder.driver->record_pages(held[Resource::Cq], work_queues, page_bytes) * page_bytes;
  }
  return bytes;
}

}  // namespace verbscope
