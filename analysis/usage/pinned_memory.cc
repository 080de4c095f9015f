#include "analysis/usage/pinned_memory.h"

#include "analysis/drivers/driver.h"
#include "analysis/usage/holders.h"

namespace verbscope {
namespace {

// A figure may be off by 2%, or by two pages for each context.
constexpr uint64_t kOnePartIn = 50;
constexpr uint64_t kPagesPerContext = 2;

Usage& usage_in(ProcessReport& process, const Holder& holder) {
  return process.shares.at(holder.device->name).usage;
}
Count& qp_bytes_in(ProcessReport& process, const Holder& holder) {
  return usage_in(process, holder).qp_bytes;
}

void set_qp_bytes(ProcessReport& process, const Holder& holder, Count bytes, Method method) {
  qp_bytes_in(process, holder) = bytes;
  usage_in(process, holder).methods.qp_bytes = bytes > 0U ? method : Method::None;
}

// The list lacks untracked queues. Where there may be some, its sizes hold only if they use up the remainder.
void take_listed_sizes(const PinnedMemory& pinned, const QueueSizes& sizes, ProcessReport& process) {
  Count sum = 0;
  for (const auto& unsized : pinned.unsized()) {
    const Count bytes = sizes.qp_bytes_of(*unsized.holder);
    set_qp_bytes(process, *unsized.holder, bytes, Method::Debugfs);
    sum = plus(sum, bytes);
  }
  const Count remainder = pinned.remainder();
  if (sum && remainder && pinned.is_precise_for(*sum) && minus(*remainder, *sum) <= pinned.doubt()) return;
  for (const auto& unsized : pinned.unsized()) {
    if (unsized.may_have_untracked_work_queues)
      set_qp_bytes(process, *unsized.holder, std::nullopt, Method::None);
  }
}

// If only one device's QPs are still without a size, they take what the others leave.
void take_rest_of_remainder(const PinnedMemory& pinned, uint64_t page, ProcessReport& process) {
  std::vector<const Holder*> unknown;
  uint64_t sized = 0;
  for (const auto& unsized : pinned.unsized()) {
    const Count bytes = qp_bytes_in(process, *unsized.holder);
    sized += bytes.value_or(0);
    if (!bytes) unknown.push_back(unsized.holder);
  }
  const Count remainder = pinned.remainder();
  if (unknown.size() != 1 || !remainder || pinned.may_have_more_than(minus(*remainder, sized))) return;
  const bool leaves_a_page_each = *remainder >= sized + unknown.front()->work_queues() * page;
  if (leaves_a_page_each && pinned.is_precise_for(*remainder - sized))
    set_qp_bytes(process, *unknown.front(), *remainder - sized, Method::PinnedMemory);
}

// What is pinned beyond all that is known, with the CQs at their least. Empty if that cannot be told.
Count unexplained_bytes(const PinnedMemory& pinned, const QueueSizes& sizes, uint64_t page) {
  Count rest = pinned.remainder();
  for (const auto& unsized : pinned.unsized()) {
    const uint64_t least = sizes.qp_bytes_of(*unsized.holder).value_or(unsized.holder->work_queues() * page);
    if (rest) rest = minus(*rest, least);
  }
  return rest;
}

// A CQ's depth gives its size only if it has the usual entries, and says nothing of untracked CQs. Both would
// show as pinned memory that nothing explains: with 8 KiB of that, no CQ of 256 KiB can be one of 512.
void drop_doubtful_cq_bytes(const Holder& holder, Count unexplained, uint64_t page, ProcessReport& process) {
  if (holder.seen(&SeenQueues::cq_bytes)) return;
  const BufferBytes bytes = buffer_bytes_of(holder, page);
  const bool entries_are_short =
      bytes.most_cq_error == 0 || (unexplained && *unexplained < bytes.least_cq_error);
  const bool has_untracked =
      holder.untracked.cqs > 0U || (!holder.untracked.cqs && holder.shows_untracked_queues);
  if (entries_are_short && !has_untracked) return;
  Usage& usage = usage_in(process, holder);
  usage.cq_bytes.reset();
  usage.methods.cq_bytes = Method::None;
}

// For the cost of more QPs. Where their own bytes are not known, it takes what they cannot exceed.
void note_qp_only_bytes(const Holder& holder, const PinnedMemory& pinned, ProcessUse& share) {
  share.qp_only_bytes = holder.seen(&SeenQueues::qp_bytes);
  if (share.qp_only_bytes) return;
  const Count bytes = share.usage.qp_bytes;
  const bool is_pinned = holder.driver->queues == QueueMemory::Pinned && !holder.is_partial;
  share.qp_only_bytes = bytes || !is_pinned ? bytes : pinned.remainder();
  share.qp_only_bytes_is_bound = !bytes || holder.count(Resource::Srq) > 0;
}

Count pinned_by_queues(const ProcessReport& process) {
  Count sum = 0;
  for (const auto& [device, share] : process.shares) {
    const Usage& usage = share.usage;
    if (!usage.cq_bytes && share.count(Resource::Cq) > 0) return std::nullopt;
    const bool pins_queues = share.record_bytes > 0;
    if (pins_queues) sum = plus(sum, plus(usage.qp_bytes, plus(usage.cq_bytes, share.record_bytes)));
  }
  return sum;
}

// With the queues known, the rest is what the MRs really pin: more if unaligned, less if of a dma-buf.
void correct_mr_bytes(const PinnedMemory& pinned, ProcessReport& process) {
  const Process& facts = process.facts;
  if (!facts.pinned_bytes || facts.pinned_drift_bytes != 0) return;
  const Count queues = pinned_by_queues(process);
  const uint64_t rest = minus(*facts.pinned_bytes, queues.value_or(0));

  uint64_t by_lengths = 0;
  std::vector<ProcessUse*> with_mrs;
  for (auto& [device, share] : process.shares) {
    by_lengths += share.mr_pinned_bytes.value_or(0);
    if (share.count(Resource::Mr) > 0) with_mrs.push_back(&share);
  }
  for (ProcessUse* share : with_mrs) {
    Count& bytes = share->mr_pinned_bytes;
    if (queues && with_mrs.size() == 1) {
      bytes = bytes ? std::min(rest, *bytes + pinned.doubt()) : rest;
    } else if (bytes && rest < by_lengths) {
      const double part = static_cast<double>(*bytes) / static_cast<double>(by_lengths);
      bytes = static_cast<uint64_t>(part * static_cast<double>(rest));
    }
  }
}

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
  for (const Context* context : holder.contexts) {
    mrs_ += context->pinned_mrs;
    mrs_are_whole_pages_ &= context->mr_bytes == context->pinned_mr_pages * page_;
  }
  contexts_ += holder.driver->context_cost(holder.context_count).value_or(0);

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

QueueSizes::QueueSizes(const Snapshot& snapshot) {
  const ProcessesByPid processes = processes_by_pid(snapshot);
  for (const Device& device : snapshot.devices) {
    const auto list = driver_for(device.identity).queue_list(device);
    if (!list) continue;
    Groups& groups = devices_[&device];
    for (const QueueGroup& group : list->groups) {
      if (group.qps == 0) continue;
      (creator_of(group, processes) ? groups.of_processes : groups.of_exited_threads).push_back(&group);
    }
    std::ranges::sort(groups.of_processes, {}, &QueueGroup::pid);
    std::ranges::sort(groups.of_exited_threads, std::greater(),
                      [](const QueueGroup* group) { return std::pair(group->created_ticks, group->thread); });
  }
}

Count QueueSizes::qp_bytes_of(const Holder& holder) const {
  const auto found = devices_.find(holder.device);
  if (found == devices_.end() || !list_covers_work_queues(holder)) return std::nullopt;
  const Groups& groups = found->second;
  const uint64_t held = holder.count(Resource::Qp);
  uint64_t qps = 0;
  Count bytes = 0;
  const auto add = [&](const QueueGroup* group) {
    qps += group->qps;
    bytes = plus(bytes, group->qp_bytes);
  };
  const std::optional<Pid> pid = holder.process->pid;
  std::for_each(std::ranges::lower_bound(groups.of_processes, pid, {}, &QueueGroup::pid),
                std::ranges::upper_bound(groups.of_processes, pid, {}, &QueueGroup::pid), add);
  if (qps == held) return bytes;

  // The QPs of exited threads count if all that the process could have made are just those that it lacks.
  for (const QueueGroup* group : groups.of_exited_threads) {
    if (qps > held) break;
    if (is_old_enough_to_have_made(*holder.process, *group)) add(group);
  }
  return qps == held ? bytes : std::nullopt;
}

void drop_doubtful_bytes(const Holder& unnamed, uint64_t page_bytes, Usage& usage) {
  const bool may_have_work_queues =
      may_have_untracked(unnamed, Resource::Qp) || may_have_untracked(unnamed, Resource::Srq);
  if (may_have_work_queues && !unnamed.seen(&SeenQueues::qp_bytes)) usage.qp_bytes.reset();
  const bool doubts_cqs =
      may_have_untracked(unnamed, Resource::Cq) || buffer_bytes_of(unnamed, page_bytes).most_cq_error > 0;
  if (doubts_cqs && !unnamed.seen(&SeenQueues::cq_bytes)) usage.cq_bytes.reset();
}

void settle_pinned_memory(const ProcessHolders& holders, const QueueSizes& sizes, uint64_t page_bytes,
                          ProcessReport& process) {
  const PinnedMemory pinned(holders, page_bytes);
  if (pinned.settles_qp_bytes()) {
    set_qp_bytes(process, *pinned.unsized().front().holder, pinned.remainder(), Method::PinnedMemory);
  } else {
    take_listed_sizes(pinned, sizes, process);
    take_rest_of_remainder(pinned, page_bytes, process);
  }
  // This needs only the least that the CQs pin, and so comes before those in doubt are dropped.
  if (!std::ranges::all_of(holders, &Holder::is_in_census)) correct_mr_bytes(pinned, process);
  const Count unexplained = unexplained_bytes(pinned, sizes, page_bytes);
  for (const Holder* holder : holders) {
    drop_doubtful_cq_bytes(*holder, unexplained, page_bytes, process);
    note_qp_only_bytes(*holder, pinned, process.shares.at(holder->device->name));
  }
}

}  // namespace verbscope
