#include "analysis/usage/buffers.h"

#include "analysis/usage/pinned_queues.h"

namespace verbscope {
namespace {

// What follows from the listed objects alone.
void add_listed_bytes(const Device& device, uint64_t page, Share& share) {
  const Driver& driver = driver_for(device.identity.driver);
  Usage& usage = share.usage;
  if (usage.used[Resource::Cq] && driver.queues != QueueMemory::Unknown) usage.cq_bytes = 0;
  if (device.inventory.mr_lengths_known) usage.registered_bytes = share.mr_pinned_bytes = 0;
  for (const Holding& holding : share.holdings) {
    for (const auto& [depth, cqs] : holding.cq_depths) {
      const Count bytes = driver.cq_bytes(device.identity, depth);
      usage.cq_bytes =
          plus(usage.cq_bytes, bytes ? Count(cqs * divide_up(*bytes, page) * page) : std::nullopt);
    }
    usage.registered_bytes = plus(usage.registered_bytes, holding.mr_bytes);
    share.mr_pinned_bytes = plus(share.mr_pinned_bytes, holding.pinned_mr_pages * page);
    const auto& held = holding.held;
    share.record_pages +=
        driver.record_pages(held[Resource::Cq], held[Resource::Qp] + held[Resource::Srq], page);
  }
  if (driver.queues == QueueMemory::Unknown || !usage.used[Resource::Qp] || share.is_partial) return;
  if (share.work_queues() == 0) {
    usage.qp_bytes = 0;
  } else if (driver.queues == QueueMemory::Mapped && share.mappings && usage.cq_bytes &&
             share.mappings->bytes >= *usage.cq_bytes + share.work_queues() * page) {
    usage.qp_bytes = share.mappings->bytes - *usage.cq_bytes;
  }
}

}  // namespace

void add_buffer_bytes(const Snapshot& snapshot, Attribution& attribution) {
  const uint64_t page = snapshot.host.page_bytes;
  for (size_t index = 0; index < snapshot.devices.size(); ++index) {
    add_listed_bytes(snapshot.devices[index], page, attribution.unattributed[index].unnamed);
  }
  for (ProcessReport& process : attribution.processes) {
    for (auto& [name, share] : process.shares)
      add_listed_bytes(*find_by(snapshot.devices, &Device::name, name), page, share);
    settle_pinned_queues(snapshot, process);
  }
}

}  // namespace verbscope
