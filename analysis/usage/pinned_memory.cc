#include "analysis/usage/pinned_memory.h"

#include "analysis/drivers/driver.h"
#include "analysis/usage/buffers.h"

namespace verbscope {
namespace {

// A figure may be off by 2%, or by two pages for each context.
constexpr uint64_t kOnePartIn = 50;
constexpr uint64_t kPagesPerContext = 2;

}  // namespace

bool may_have_untracked(const Holder& holder, Resource queue) {
  if (const auto known = holder.untracked[queue]) return *known > 0;
  if (holder.shows_untracked_queues) return true;
  // Somebody has some. All but a CQ need a PD, so it is not a context that was merely opened.
  const bool pins_anything = holder.process == nullptr || holder.process->pinned_bytes != 0U;
  return holder.driver->untracked_queues(*holder.device, queue) > 0U && pins_anything &&
         (queue == Resource::Cq || holder.held(Resource::Pd) != 0U);
}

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

  most_cq_error_ += bytes.most_cq_error;
  may_have_untracked_queues_ |=
      !holder.seen(&SeenQueues::cq_bytes) && may_have_untracked(holder, Resource::Cq);
  if (holder.is_seen() && bytes.qps) {
    others_ = plus(others_, bytes.qps);
    return;
  }
  if (!holder.is_listed[Resource::Qp] || holder.is_partial) return;

  const bool may_have_more =
      may_have_untracked(holder, Resource::Qp) || may_have_untracked(holder, Resource::Srq);
  may_have_untracked_queues_ |= may_have_more;
  if (holder.work_queues() > 0 || may_have_more) unsized_.push_back({&holder, may_have_more});
}

bool PinnedMemory::may_have_more_than(uint64_t bytes) const {
  if (process_.has_foreign_memory || may_have_untracked_queues_ || most_cq_error_ > bytes / kOnePartIn)
    return true;
  // Where nothing counts the untracked queues, the bytes must at least look like those of QPs of one size.
  return std::ranges::any_of(unsized_, [&](const Unsized& each) {
    const Holder& holder = *each.holder;
    const uint64_t pages = bytes / page_;
    const uint64_t qps = std::max<uint64_t>(holder.work_queues(), 1);
    return !holder.untracked.qps && (pages % qps != 0 || !holder.driver->is_possible_qp_size(pages / qps));
  });
}

bool PinnedMemory::is_precise_for(uint64_t bytes) const {
  return doubt() <= std::max(bytes / kOnePartIn, kPagesPerContext * contexts_ * page_);
}

bool PinnedMemory::settles_qp_bytes() const {
  if (unsized_.size() != 1 || !remainder_ || most_cq_error_ > 0 || may_have_more_than(*remainder_))
    return false;
  const uint64_t qps = unsized_.front().holder->work_queues();
  const uint64_t pages = *remainder_ / page_;
  if (pages < qps) return false;
  if (mrs_ == 0) return is_precise_for(*remainder_);
  // A process's QPs are mostly alike. 160 pages divide evenly among 10 QPs, and with a stray page from any of
  // 3 MRs they would not. That proves nothing once there are as many MRs as QPs.
  return process_.pinned_drift_bytes == 0 && mrs_are_whole_pages_ && mrs_ < qps && pages % qps == 0;
}

}  // namespace verbscope
