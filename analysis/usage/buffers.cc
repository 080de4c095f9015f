#include "analysis/usage/buffers.h"

#include "analysis/drivers/driver.h"

namespace verbscope {
namespace {

void size_cqs_by_depth(const Holder& holder, uint64_t page, BufferBytes& bytes) {
  if (!holder.is_listed[Resource::Cq] || holder.driver->queues == QueueMemory::Unknown) return;
  uint64_t sum = 0;
  for (const Holding* holding : holder.holdings) {
    for (const auto& [depth, cqs] : holding->cq_depths) {
      const Count each = holder.driver->cq_bytes(holder.device->identity, depth);
      if (!each) return;
      const uint64_t least = divide_up(*each, page) * page;
      const uint64_t error =
          holder.driver->may_double_cq_entries ? divide_up(2 * *each, page) * page - least : 0;
      sum += cqs * least;
      bytes.most_cq_error += cqs * error;
      if (error > 0) bytes.least_cq_error = std::min(bytes.least_cq_error, error);
    }
  }
  bytes.cqs = sum;
  if (sum > 0) bytes.cq_method = Method::Depth;
}

// Where queues are mapped, all that is not a CQ is a QP or an SRQ, and each of those takes at least a page.
Count qp_bytes_of(const Holder& holder, Count cq_bytes, uint64_t page) {
  const QueueMemory queues = holder.driver->queues;
  if (queues == QueueMemory::Unknown || !holder.is_listed[Resource::Qp] || holder.is_partial)
    return std::nullopt;
  if (holder.work_queues() + holder.untracked.qps.value_or(0) + holder.untracked.srqs.value_or(0) == 0)
    return 0;
  const UverbsMappings* mappings = holder.mappings();
  if (queues != QueueMemory::Mapped || mappings == nullptr || !cq_bytes) return std::nullopt;
  if (mappings->bytes < *cq_bytes + holder.work_queues() * page) return std::nullopt;
  return mappings->bytes - *cq_bytes;
}

}  // namespace

BufferBytes buffer_bytes_of(const Holder& holder, uint64_t page_bytes) {
  BufferBytes bytes{.qps = plus(holder.seen(&SeenQueues::qp_bytes), holder.seen(&SeenQueues::srq_bytes)),
                    .cqs = holder.seen(&SeenQueues::cq_bytes)};
  const Method seen_by = holder.is_in_census() ? Method::Census : Method::Calls;
  if (bytes.qps > 0U) bytes.qp_method = seen_by;
  if (bytes.cqs > 0U) bytes.cq_method = seen_by;
  if (!bytes.cqs) size_cqs_by_depth(holder, page_bytes, bytes);
  if (!bytes.qps) {
    bytes.qps = qp_bytes_of(holder, bytes.cqs, page_bytes);
    if (bytes.qps > 0U) bytes.qp_method = Method::Mappings;
  }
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
