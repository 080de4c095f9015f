#include "analysis/usage/pinned_memory.h"

#include "analysis/drivers/driver.h"
#include "analysis/usage/buffers.h"

namespace verbscope {
namespace {

// A figure may be off by 2%, or by two pages for each context.
constexpr uint64_t kOnePartIn = 50;
constexpr uint64_t kPagesPerContext = 2;

bool may_have_untracked_queues(const Holder& holder, uint64_t page) {
  const Count on_device = holder.driver->untracked_qps(*holder.device);
  if (on_device == 0U) return false;
  if (holder.driver->shows_untracked_queues(holder, page)) return true;
  // Somebody has some. A QP needs a PD, so it is not a context that was merely opened.
  return on_device && holder.held(Resource::Pd) != 0U;
}

}  // namespace

PinnedMemory::PinnedMemory(const ProcessHolders& holders, uint64_t page_bytes)
    : process_(*holders.front()->process), page_(page_bytes) {
  for (const Holder* holder : holders) add(*holder);
  const Count pinned = process_.pinned_bytes;
  const bool mrs_may_pin_nothing = process_.has_foreign_memory && mrs_ > 0;
  if (others_ && pinned && *pinned >= *others_ && !mrs_may_pin_nothing) remainder_ = *pinned - *others_;
}

void PinnedMemory::add(const Holder& holder) {
  for (const Holding* holding : holder.holdings) {
    mrs_ += holding->pinned_mrs;
    mrs_are_whole_pages_ &= holding->mr_bytes == holding->pinned_mr_pages * page_;
  }
  contexts_ += holder.driver->context_cost(holder.contexts).value_or(0);

  const QueueMemory queues = holder.driver->queues;
  const BufferBytes bytes = buffer_bytes_of(holder, page_);
  const bool pins_unknown_amount =
      holder.is_partial || (queues == QueueMemory::Unknown && holder.count(Resource::Cq) > 0);
  others_ = pins_unknown_amount ? std::nullopt : plus(others_, bytes.pinned_by_mrs);
  if (queues != QueueMemory::Pinned) return;
  others_ = plus(others_, plus(bytes.cqs, bytes.doorbell_records));

  if (!holder.is_listed[Resource::Qp] || holder.is_partial) return;
  const bool may_have_untracked = may_have_untracked_queues(holder, page_);
  if (holder.work_queues() > 0 || may_have_untracked) unsized_.push_back({&holder, may_have_untracked});
}

bool PinnedMemory::is_precise_for(uint64_t bytes) const {
  return doubt() <= std::max(bytes / kOnePartIn, kPagesPerContext * contexts_ * page_);
}

bool PinnedMemory::settles_qp_bytes() const {
  if (unsized_.size() != 1 || !remainder_ || process_.has_foreign_memory) return false;
  const uint64_t qps = unsized_.front().holder->work_queues();
  const uint64_t pages = *remainder_ / page_;
  if (pages < qps) return false;
  if (mrs_ == 0) return is_precise_for(*remainder_);
  // A process's QPs are mostly alike. 160 pages divide evenly among 10 QPs, and with a stray page from any of
  // 3 MRs they would not. That proves nothing once there are as many MRs as QPs.
  return process_.pinned_drift_bytes == 0 && mrs_are_whole_pages_ && mrs_ < qps && pages % qps == 0;
}

}  // namespace verbscope
