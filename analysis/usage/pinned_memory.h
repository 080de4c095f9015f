// What a process's pinned memory tells of its QPs, on drivers that pin their queues. It is needed only
// for the queues that BPF has not sized.
//
// No free interface gives the size of a QP. But ib_umem_get (drivers/infiniband/core/umem.c) adds every page
// that it pins, for a queue or for an MR, to the process's VmPin. The sizes of all but the QPs are known, so
// the QPs take the remainder: of 420 pinned pages, with an MR of 256, a CQ of 1 and 3 of doorbell records,
// 160 are the QPs'.
//
// There is one VmPin for all devices, and much can blur it. Netlink gives an MR's length but not its address,
// and one that is not aligned pins a page more. An MR of a dma-buf adds nothing, although one of a GPU's peer
// memory does. perf and io_uring pin memory of their own. So do DEVX queues, and a CQ of mlx5 may have
// entries of twice the size. And VmPin may move while the objects are listed.
#pragma once

#include <map>

#include "analysis/usage/holders.h"
#include "model/report.h"

namespace verbscope {

class PinnedMemory {
 public:
  // A holder whose QP bytes are part of the remainder.
  struct Unsized {
    const Holder* holder;
    bool may_have_untracked_work_queues;
  };

  PinnedMemory(const ProcessHolders& holders, uint64_t page_bytes);

  const std::vector<Unsized>& unsized() const { return unsized_; }

  // What is pinned by nothing but QPs and SRQs, at the most.
  Count remainder() const { return remainder_; }

  // By how much the remainder may be too large.
  uint64_t doubt() const { return mrs_ * page_ + process_.pinned_drift_bytes; }

  // Whether the doubt is small beside a figure of `bytes`.
  bool is_precise_for(uint64_t bytes) const;

  // Whether more than a small part of `bytes` of the remainder may be pinned by anything but QPs and SRQs.
  bool may_have_more_than(uint64_t bytes) const;

  // Whether the remainder is all one holder's, and can be taken as it is. If not, only the driver can tell.
  bool settles_qp_bytes() const;

 private:
  void add(const Holder& holder);

  const Process& process_;
  uint64_t page_;
  std::vector<Unsized> unsized_;
  Count others_ = 0;  // Pinned by anything but QPs and SRQs, at the least.
  Count remainder_;
  uint64_t mrs_ = 0;
  uint64_t contexts_ = 0;
  uint64_t most_cq_error_ = 0;
  bool may_have_untracked_queues_ = false;
  bool mrs_are_whole_pages_ = true;
};

// Whether the holder may have untracked queues of that kind, of which BPF has not told the size.
bool may_have_untracked(const Holder& holder, Resource queue);

// The bytes of each process's QPs, from its driver's own list of queues. It points into the snapshot.
class QueueSizes {
 public:
  explicit QueueSizes(const Snapshot& snapshot);

  // Empty unless the list has the size of exactly as many QPs as the holder has.
  Count qp_bytes_of(const Holder& holder) const;

 private:
  struct Groups {
    std::vector<const QueueGroup*> of_processes;       // Sorted by pid.
    std::vector<const QueueGroup*> of_exited_threads;  // The newest first.
  };

  std::map<const Device*, Groups> devices_;
};

// The list has no SRQs, whose buffers count among the QPs'.
inline bool list_covers_work_queues(const Holder& holder) { return holder.count(Resource::Srq) == 0; }

// Divides a process's pinned memory among its QPs and MRs. Where that memory leaves doubt, `sizes` decide.
// `process` must already have a share for each of its holders.
void settle_pinned_memory(const ProcessHolders& holders, const QueueSizes& sizes, uint64_t page_bytes,
                          ProcessReport& process);

// For objects of no known process, whose pinned memory cannot be read.
void drop_doubtful_bytes(const Holder& unnamed, uint64_t page_bytes, Usage& usage);

}  // namespace verbscope
