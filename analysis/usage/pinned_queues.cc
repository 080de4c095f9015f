#include "analysis/usage/pinned_queues.h"

#include "analysis/usage/pinned_memory.h"

namespace verbscope {
namespace {

Count& qp_bytes_in(ProcessReport& process, const Holder& holder) {
  return process.shares.at(holder.device->name).usage.qp_bytes;
}

// The list lacks untracked queues. Where there may be some, its sizes hold only if they use up the remainder.
void take_listed_sizes(const PinnedMemory& pinned, const QueueSizes& sizes, ProcessReport& process) {
  Count sum = 0;
  for (const auto& unsized : pinned.unsized()) {
    Count& bytes = qp_bytes_in(process, *unsized.holder);
    bytes = sizes.qp_bytes_of(*unsized.holder);
    sum = plus(sum, bytes);
  }
  const Count remainder = pinned.remainder();
  if (sum && remainder && pinned.is_precise_for(*sum) && minus(*remainder, *sum) <= pinned.doubt()) return;
  for (const auto& unsized : pinned.unsized()) {
    if (unsized.may_have_untracked_queues) qp_bytes_in(process, *unsized.holder).reset();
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
  if (unknown.size() != 1 || !remainder || process.facts.has_foreign_memory) return;
  const bool leaves_a_page_each = *remainder >= sized + unknown.front()->work_queues() * page;
  if (leaves_a_page_each && pinned.is_precise_for(*remainder - sized))
    qp_bytes_in(process, *unknown.front()) = *remainder - sized;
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

// With the queues known, the rest is what the MRs really pin: more if unaligned, less if on a GPU.
void correct_mr_bytes(const PinnedMemory& pinned, ProcessReport& process) {
  const Process& facts = process.facts;
  if (!facts.pinned_bytes || facts.pinned_drift_bytes != 0) return;
  const Count queues = pinned_by_queues(process);
  const uint64_t rest = minus(*facts.pinned_bytes, queues.value_or(0));

  uint64_t by_lengths = 0;
  std::vector<Share*> with_mrs;
  for (auto& [device, share] : process.shares) {
    by_lengths += share.mr_pinned_bytes.value_or(0);
    if (share.count(Resource::Mr) > 0) with_mrs.push_back(&share);
  }
  for (Share* share : with_mrs) {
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

void settle_pinned_memory(const ProcessHolders& holders, const QueueSizes& sizes, uint64_t page_bytes,
                          ProcessReport& process) {
  const PinnedMemory pinned(holders, page_bytes);
  if (pinned.settles_qp_bytes()) {
    qp_bytes_in(process, *pinned.unsized().front().holder) = pinned.remainder();
  } else {
    take_listed_sizes(pinned, sizes, process);
    take_rest_of_remainder(pinned, page_bytes, process);
  }
  correct_mr_bytes(pinned, process);
}

}  // namespace verbscope
