#include "collectors/netlink/inventory.h"

#include <fmt/core.h>

#include <limits>
#include <unordered_map>

#include "collectors/host/host.h"

namespace verbscope {
namespace {

// Catches turnover that changes no count and pins nothing, and retries a dump that was given up.
constexpr auto kKeepFor = std::chrono::minutes(5);

// Dumps are quadratic, under a lock that jobs take. Beyond these one is not begun.
constexpr uint64_t kMaxRows = 150'000;
constexpr uint64_t kMaxSrqSteps = 20'000'000;  // Each SRQ's row walks every QP.

// A job that keeps creating and destroying QPs shows one mismatch again about every fourth look, by chance.
constexpr int kLooksBeforeQpDump = 4;

constexpr uint64_t kImplicitMrLength = std::numeric_limits<uint64_t>::max();

void add_cq(Fingerprint& key, const ObjectRow& row) { key.add({row.id.value_or(0), row.users}); }

}  // namespace

// One pass over one device.
class InventoryReader::Session {
 public:
  Session(InventoryReader& reader, Netlink& netlink, uint32_t device, const InventoryPass& pass,
          const Counts& totals)
      : reader_(reader), netlink_(netlink), device_(device), pass_(pass), budget_(pass.budget) {
    reading_.totals = totals;
  }

  InventoryReading read() && {
    if (reading_.totals[Resource::Context] == 0U) {
      give_all_to_kernel();
    } else {
      for (const Resource resource : {Resource::Context, Resource::Pd, Resource::Cq}) list_cheap(resource);
      list_dear(Resource::Srq, srq_key());
      list_dear(Resource::Mr, Fingerprint(pd_key_).add({total(Resource::Mr)}));
      list_qps();
      infer_mrs_if_unlisted();
    }
    list_dear(Resource::CmId, Fingerprint(context_key_).add({total(Resource::CmId)}));
    for (auto& [key, entry] : entries_) reading_.inventory.holdings.push_back(std::move(entry.holding));
    return std::move(reading_);
  }

 private:
  struct Entry {
    Holding holding;
    uint64_t pd_users = 0;  // QPs, MRs, SRQs, address handles, memory windows and work queues.
    uint64_t cq_users = 0;  // Two for each ordinary QP.
  };

  uint64_t total(Resource resource) const { return reading_.totals[resource].value_or(0); }
  Count& kernel(Resource resource) { return reading_.inventory.kernel[resource]; }

  Entry& entry_for(std::optional<uint32_t> context, std::optional<Pid> thread) {
    Entry& entry = entries_[{context, context ? std::nullopt : thread}];
    entry.holding.context = context;
    if (!entry.holding.pid) entry.holding.pid = thread;  // Any creator that still lives names the process.
    return entry;
  }

  // Kernels refuse the dumps that they lack. For contexts that is no loss: descriptors stand in.
  void report(Resource resource, const Error& error) {
    if (resource == Resource::Context && error.cause == Cause::Absent) return;
    reading_.errors.push_back({error.cause, fmt::format("cannot list the holders of resource {}: {}",
                                                        name_of(resource), error.message)});
  }

  void give_all_to_kernel() {
    reading_.inventory.kernel = reading_.totals;
    kernel(Resource::CmId).reset();
    reading_.inventory.mr_lengths_known = true;
    reader_.kernel_qps_ = reading_.totals[Resource::Qp];
    reader_.kept_[Resource::Mr].reset();
  }

  void list_cheap(Resource resource) {
    if (!reading_.totals[resource]) return;
    uint64_t kernel_rows = 0;
    const auto done = netlink_.dump(device_, resource, budget_, [&](const ObjectRow& row) {
      kernel_rows += row.kernel ? 1 : 0;
      if (row.kernel) {
        (resource == Resource::Pd ? kernel_pd_users_ : kernel_cq_users_) += row.users;
      } else {
        take_cheap_row(resource, row);
      }
    });
    if (done) {
      kernel(resource) = kernel_rows;
      return;
    }
    report(resource, done.error());
    for (auto& [key, entry] : entries_) entry.holding.held[resource] = 0;
  }

  void take_cheap_row(Resource resource, const ObjectRow& row) {
    Entry& entry = entry_for(row.context, row.thread);
    ++entry.holding.held[resource];
    const uint64_t id = row.id.value_or(0);
    if (resource == Resource::Context) {
      context_key_.add({id});
    } else if (resource == Resource::Pd) {
      pd_key_.add({id, row.users});
      entry.pd_users += row.users;
      if (row.id) by_pd_[*row.id] = &entry;
    } else {
      add_cq(cq_key_, row);
      entry.cq_users += row.users;
      ++entry.holding.cq_depths[row.size];
    }
  }

  // While only the kernel has SRQs, as on every mlx5, a job's QPs and MRs are no reason to look again.
  Fingerprint srq_key() const {
    const auto& kept = reader_.kept_[Resource::Srq];
    const bool kernel_only = kept && kept->tally && kept->tally->kernel == total(Resource::Srq);
    return kernel_only ? kept->key : Fingerprint(pd_key_).add({total(Resource::Srq)});
  }

  bool is_current(Resource resource, const Fingerprint& key) const {
    const auto& kept = reader_.kept_[resource];
    if (!kept) return false;
    const bool recent = SteadyClock::now() - kept->at < kKeepFor;
    if (!kept->tally) {
      const bool too_many = kept->tally.error().cause == Cause::Budget;
      // A dump that broke gets a second try at once. More could hammer a sick device.
      if (!too_many && !kept->failed_before) return false;
      return recent && (kept->key == key || (too_many && total(resource) > kept->total / 2));
    }
    if (resource == Resource::Mr && pass_.pins_moved) return false;
    return kept->key == key && (recent || resource == Resource::Qp || kept->tally->users.empty());
  }

  Result<Tally> dump(Resource resource) {
    const uint64_t rows = total(resource);
    if (rows > kMaxRows || (resource == Resource::Srq && rows * total(Resource::Qp) > kMaxSrqSteps))
      return fail(Cause::Budget, "so many are never dumped, as that would slow the jobs");
    if (resource == Resource::Qp && rows > pass_.max_qp_dump)
      return fail(Cause::Budget, "a dump would take more firmware commands than a sample may send");
    const uint64_t page = page_bytes();
    Tally tally;
    const auto done = netlink_.dump(device_, resource, budget_, [&](const ObjectRow& row) {
      if (row.kernel) {
        ++tally.kernel;
        return;
      }
      Sum& sum = tally.users[{row.pd, row.pd ? std::nullopt : row.thread}];
      ++sum.objects;
      if (resource != Resource::Mr || row.size == kImplicitMrLength) return;
      sum.bytes += row.size;
      sum.pinned += row.on_demand ? 0 : 1;
      sum.pinned_pages += row.on_demand ? 0 : divide_up(row.size, page);
    });
    if (!done) return fail(done.error());
    return tally;
  }

  void list_dear(Resource resource, const Fingerprint& key) {
    if (!reading_.totals[resource]) return;
    auto& kept = reader_.kept_[resource];
    if (total(resource) == 0) {
      kept = Kept{key, SteadyClock::now(), 0, Tally{}};
    } else if (!is_current(resource, key)) {
      if (!pass_.thorough) {
        reading_.wants_thorough_pass = true;
        return;
      }
      // A dump that never began, for want of time, is due again in the next sample.
      if (budget_.spent()) return report(resource, {Cause::Budget, "the time budget is spent"});
      kept = Kept{key, SteadyClock::now(), total(resource), dump(resource), kept && !kept->tally};
    }
    if (!kept) return;
    if (!kept->tally) return report(resource, kept->tally.error());
    hand_out(resource, *kept->tally);
  }

  void hand_out(Resource resource, const Tally& tally) {
    for (auto& [key, entry] : entries_) entry.holding.held[resource] = 0;
    for (const auto& [parent, sum] : tally.users) {
      const auto known = parent.first ? by_pd_.find(*parent.first) : by_pd_.end();
      Holding& holding = (known != by_pd_.end() ? *known->second : entry_for({}, parent.second)).holding;
      holding.held[resource] += sum.objects;
      holding.mr_bytes += sum.bytes;
      holding.pinned_mrs += sum.pinned;
      holding.pinned_mr_pages += sum.pinned_pages;
    }
    kernel(resource) = tally.kernel;
    if (resource == Resource::Mr) reading_.inventory.mr_lengths_known = true;
  }

  // Whether further looks show the same QPs. A look that fails leaves it to the dump to say why.
  bool qps_hold_still() {
    for (int look = 0; look < kLooksBeforeQpDump; ++look) {
      const auto totals = netlink_.summary(device_);
      if (totals && (*totals)[Resource::Qp] != reading_.totals[Resource::Qp]) return false;
      if (!kernel(Resource::Cq)) continue;
      Fingerprint key;
      const auto done = netlink_.dump(device_, Resource::Cq, budget_, [&](const ObjectRow& row) {
        if (!row.kernel) add_cq(key, row);
      });
      if (!done) return true;
      if (key != cq_key_) return false;
    }
    return true;
  }

  // XRC and work queues use CQs differently. They show as a mismatch with the PDs or with the summary.
  void list_qps() {
    if (!reading_.totals[Resource::Qp]) return;

    uint64_t users = 0;
    bool possible = kernel(Resource::Cq).has_value();
    bool pds_agree = kernel(Resource::Pd).has_value();
    for (auto& [entry_key, entry] : entries_) {
      auto& held = entry.holding.held;
      held[Resource::Qp] = kernel(Resource::Cq) ? entry.cq_users / 2 : 0;
      users += held[Resource::Qp];
      const uint64_t explained = held[Resource::Qp] + held[Resource::Mr] + held[Resource::Srq];
      possible &= entry.cq_users % 2 == 0 && entry.pd_users >= explained;
      pds_agree &= entry.pd_users == explained || !kernel(Resource::Mr);
    }
    const uint64_t rest = minus(total(Resource::Qp), users);
    possible &= users <= total(Resource::Qp);
    if (possible && (rest == reader_.kernel_qps_ || (pds_agree && rest <= kernel_cq_users_ / 2))) {
      kernel(Resource::Qp) = rest;
      if (kernel(Resource::Mr)) reader_.kernel_qps_ = rest;
      return;
    }

    // Under churn the dumps are of different instants, and the estimate is the best there is.
    if (kernel(Resource::Cq))
      kernel(Resource::Qp) = std::min(rest, reader_.kernel_qps_.value_or(kernel_cq_users_ / 2));
    const Fingerprint key = Fingerprint(cq_key_).add({total(Resource::Qp)});
    if (!pass_.thorough || is_current(Resource::Qp, key) || qps_hold_still()) list_dear(Resource::Qp, key);
    const auto& kept = reader_.kept_[Resource::Qp];
    if (kept && kept->key == key && kept->tally) reader_.kernel_qps_ = kept->tally->kernel;
  }

  // With too many MRs to dump, what is left of each PD's users is their count, if that adds up.
  void infer_mrs_if_unlisted() {
    if (!reading_.totals[Resource::Mr] || kernel(Resource::Mr) || !kernel(Resource::Pd) ||
        !kernel(Resource::Qp)) {
      return;
    }
    const auto mrs_of = [](const Entry& entry) {
      return minus(entry.pd_users, entry.holding.held[Resource::Qp] + entry.holding.held[Resource::Srq]);
    };
    uint64_t users = 0;
    for (const auto& [key, entry] : entries_) users += mrs_of(entry);
    if (users > total(Resource::Mr) || total(Resource::Mr) - users > kernel_pd_users_) return;
    for (auto& [key, entry] : entries_) entry.holding.held[Resource::Mr] = mrs_of(entry);
    kernel(Resource::Mr) = total(Resource::Mr) - users;
  }

  InventoryReader& reader_;
  Netlink& netlink_;
  uint32_t device_;
  InventoryPass pass_;
  Budget budget_;
  InventoryReading reading_;
  std::map<Parent, Entry> entries_;  // By context, or else by thread.
  std::unordered_map<uint32_t, Entry*> by_pd_;
  Fingerprint context_key_;
  Fingerprint pd_key_;
  Fingerprint cq_key_;
  uint64_t kernel_pd_users_ = 0;
  uint64_t kernel_cq_users_ = 0;
};

Result<InventoryReading> InventoryReader::read(Netlink& netlink, uint32_t device, const InventoryPass& pass) {
  const auto totals = netlink.summary(device);
  if (!totals) return fail(totals.error());
  return Session(*this, netlink, device, pass, *totals).read();
}

}  // namespace verbscope
