#include "analysis/usage/pinned_queues.h"

#include "analysis/drivers/mlx5_devx.h"

namespace verbscope {
namespace {

// A figure may be off by 2%, or by two pages for each context.
constexpr uint64_t kOnePartIn = 50;
constexpr uint64_t kPagesPerContext = 2;

class PinnedQueues {
 public:
  PinnedQueues(const Snapshot& snapshot, ProcessReport& process)
      : process_(process), page_(snapshot.host.page_bytes) {
    for (auto& [name, share] : process.shares) add(*find_by(snapshot.devices, &Device::name, name), share);
    const Process& facts = process.facts;
    if (others_ && facts.pinned_bytes && *facts.pinned_bytes >= *others_ &&
        !(facts.has_foreign_memory && mrs_ > 0)) {
      remainder_ = *facts.pinned_bytes - *others_;
    }
  }

  void settle() {
    if (open_.size() == 1 && is_beyond_doubt(*open_.front().share)) {
      open_.front().share->usage.qp_bytes = remainder_;
    } else {
      take_sizes_from_firmware();
      take_remainder_if_close();
    }
    correct_mr_bytes();
  }

 private:
  struct Open {
    const Device* device;
    Share* share;
    bool may_hide_queues;
  };

  void add(const Device& device, Share& share) {
    const Driver& driver = driver_for(device.identity.driver);
    for (const Holding& holding : share.holdings) {
      mrs_ += holding.pinned_mrs;
      whole_page_mrs_ &= holding.mr_bytes == holding.pinned_mr_pages * page_;
    }
    contexts_ += share.count(Resource::Context);
    others_ = plus(others_, share.mr_pinned_bytes);
    const bool pins_unknown_amount = driver.queues == QueueMemory::Unknown && share.count(Resource::Cq) > 0;
    if (share.is_partial || pins_unknown_amount) others_.reset();
    if (driver.queues != QueueMemory::Pinned) return;
    others_ = plus(others_, plus(share.usage.cq_bytes, share.record_pages * page_));

    // A DEVX QP needs a PD, so a context that was merely opened has none.
    const Count on_device = devx_qps(device);
    const bool may_hide = driver.has_untracked_queues && (on_device ? *on_device > 0 : share.uses_devx) &&
                          (share.uses_devx || share.usage.used[Resource::Pd] != 0U);
    if (may_hide) share.usage.qp_bytes.reset();
    if (!share.usage.qp_bytes && share.usage.used[Resource::Qp] && !share.is_partial)
      open_.push_back({&device, &share, may_hide});
  }

  // An MR's address is not told, and if it is not aligned it pins one page more than its length says.
  uint64_t doubt() const { return mrs_ * page_ + process_.facts.pinned_drift_bytes; }

  // Pages that divide evenly among the QPs, with fewer MRs than QPs, leave no room for a stray one.
  bool is_beyond_doubt(const Share& share) const {
    const uint64_t qps = share.work_queues();
    if (!remainder_ || *remainder_ < qps * page_ || process_.facts.has_foreign_memory) return false;
    if (mrs_ == 0) return is_close(*remainder_);
    return process_.facts.pinned_drift_bytes == 0 && whole_page_mrs_ && mrs_ < qps &&
           *remainder_ / page_ % qps == 0;
  }

  bool is_close(uint64_t bytes) const {
    return doubt() <= std::max(bytes / kOnePartIn, kPagesPerContext * contexts_ * page_);
  }

  // Threads that have exited count if their QPs are just those that are missing.
  Count sized_bytes(const Open& open) const {
    if (!open.device->firmware || open.share->count(Resource::Srq) > 0) return std::nullopt;
    QueueGroup own{.qp_bytes = 0};
    QueueGroup departed{.qp_bytes = 0};
    for (const QueueGroup& group : open.device->firmware->queues) {
      if (group.pid ? group.pid != process_.facts.pid : group.thread < process_.facts.pid) continue;
      QueueGroup& sum = group.pid ? own : departed;
      sum.qps += group.qps;
      sum.qp_bytes = plus(sum.qp_bytes, group.qp_bytes);
    }
    const uint64_t qps = open.share->count(Resource::Qp);
    if (own.qps == qps) return own.qp_bytes;
    return own.qps + departed.qps == qps ? plus(own.qp_bytes, departed.qp_bytes) : std::nullopt;
  }

  // Debugfs does not show DEVX queues. Where there may be some, the remainder must vouch for the sizes.
  void take_sizes_from_firmware() {
    Count sum = 0;
    for (const Open& open : open_) sum = plus(sum, sized_bytes(open));
    const bool vouched = sum && remainder_ && is_close(*sum) && minus(*remainder_, *sum) <= doubt();
    for (const Open& open : open_) {
      open.share->wants_qp_sizes =
          open.share->count(Resource::Qp) > 0 && open.share->count(Resource::Srq) == 0;
      if (!open.may_hide_queues || vouched) open.share->usage.qp_bytes = sized_bytes(open);
    }
  }

  void take_remainder_if_close() {
    Share* last = nullptr;
    uint64_t sized = 0;
    for (const Open& open : open_) {
      sized += open.share->usage.qp_bytes.value_or(0);
      if (!open.share->usage.qp_bytes && std::exchange(last, open.share) != nullptr) return;
    }
    if (last == nullptr || !remainder_ || *remainder_ < sized + last->work_queues() * page_) return;
    // io_uring's buffers are pinned too.
    if (is_close(*remainder_ - sized) && !process_.facts.has_foreign_memory)
      last->usage.qp_bytes = *remainder_ - sized;
  }

  // With the queues known, the rest is what the MRs really pin: more if unaligned, less if on a GPU.
  void correct_mr_bytes() {
    Count queues = 0;
    uint64_t listed = 0;
    std::vector<Share*> with_mrs;
    for (auto& [name, share] : process_.shares) {
      const Usage& usage = share.usage;
      if (share.count(Resource::Mr) > 0) with_mrs.push_back(&share);
      listed += share.mr_pinned_bytes.value_or(0);
      if (share.record_pages > 0)
        queues = plus(queues, plus(usage.qp_bytes, plus(usage.cq_bytes, share.record_pages * page_)));
      if (!usage.cq_bytes && share.count(Resource::Cq) > 0) queues.reset();
    }
    const Process& facts = process_.facts;
    if (!facts.pinned_bytes || facts.pinned_drift_bytes != 0) return;
    const uint64_t rest = minus(*facts.pinned_bytes, queues.value_or(0));
    for (Share* share : with_mrs) {
      Count& bytes = share->mr_pinned_bytes;
      if (queues && with_mrs.size() == 1) {
        bytes = bytes ? std::min(rest, *bytes + doubt()) : rest;
      } else if (bytes && rest < listed) {
        const double part = static_cast<double>(*bytes) / static_cast<double>(listed);
        bytes = static_cast<uint64_t>(part * static_cast<double>(rest));
      }
    }
  }

  ProcessReport& process_;
  uint64_t page_;
  std::vector<Open> open_;  // The shares whose QP bytes are in question.
  Count others_ = 0;        // Pinned by anything but QPs and SRQs, at the least.
  Count remainder_;
  uint64_t mrs_ = 0;
  uint64_t contexts_ = 0;
  bool whole_page_mrs_ = true;
};

}  // namespace

void settle_pinned_queues(const Snapshot& snapshot, ProcessReport& process) {
  PinnedQueues(snapshot, process).settle();
}

}  // namespace verbscope
