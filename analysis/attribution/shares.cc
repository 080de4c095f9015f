#include "analysis/attribution/shares.h"

#include "analysis/usage/buffers.h"

namespace verbscope {
namespace {

uint64_t busy_contexts(const Holder& holder) {
  return static_cast<uint64_t>(std::ranges::count_if(holder.holdings, is_busy));
}

// Without a list of objects, all of a process's contexts are idle if it has no memory for any.
bool lacks_memory_for_objects(const Holder& holder) {
  const QueueMemory queues = holder.driver->queues;
  const bool maps_nothing = holder.mappings() != nullptr && holder.mappings()->count == 0;
  return holder.process->pinned_bytes == 0U &&
         (queues == QueueMemory::Pinned || (queues == QueueMemory::Mapped && maps_nothing));
}

// Those that are certainly idle.
uint64_t idle_contexts_of_process(const Holder& holder, bool has_untracked_queues) {
  if (holder.is_partial || has_untracked_queues) return 0;
  if (!holder.shows_busy_contexts()) return lacks_memory_for_objects(holder) ? holder.contexts : 0;
  return holder.has_objects_of_unknown_context() ? 0 : minus(holder.contexts, busy_contexts(holder));
}

uint64_t idle_contexts_of_unnamed(const Holder& unnamed) {
  const bool some_went_to_processes = unnamed.contexts != unnamed.sum_of(Resource::Context);
  const bool may_have_untracked_qps = unnamed.driver->untracked_qps(*unnamed.device) > 0U;
  if (!unnamed.shows_busy_contexts() || some_went_to_processes || may_have_untracked_qps) return 0;
  return minus(unnamed.contexts, busy_contexts(unnamed));
}

void add_contexts(const Holder& holder, Share& share) {
  const Driver& driver = *holder.driver;
  const bool is_unnamed = holder.process == nullptr;
  const bool is_counted = is_unnamed || holder.is_listed[Resource::Context] || holder.descriptors();
  const uint64_t idle = is_unnamed ? idle_contexts_of_unnamed(holder)
                                   : idle_contexts_of_process(holder, share.has_untracked_queues);
  Usage& usage = share.usage;
  usage.contexts_per_process = is_unnamed ? 0 : holder.contexts;
  usage.idle_contexts = driver.context_cost(idle).value_or(0);
  if (const Count cost = driver.context_cost(holder.contexts)) {
    usage.used[Resource::Context] = is_counted ? cost : std::nullopt;
  } else {
    usage.used[Resource::Context] = 0;  // The device's contexts all go to the unknown owner.
  }
}

void add_what_growth_depends_on(const Holder& holder, Share& share) {
  if (const UverbsMappings* mappings = holder.mappings())
    share.mapped = MappedMemory{mappings->count, mappings->bytes, first_doorbell_of(*mappings)};
  for (const Holding* holding : holder.holdings) {
    if (holding->held[Resource::Qp] > 0) ++share.contexts_with_qps;
  }
  if (holder.holdings.empty()) return;
  const auto& newest = holder.holdings.back()->held;
  share.newest_context = {newest[Resource::Cq], newest[Resource::Qp], newest[Resource::Srq]};
}

}  // namespace

Share share_of(const Holder& holder, uint64_t page_bytes) {
  Share share{.has_untracked_queues = holder.driver->shows_untracked_queues(holder, page_bytes),
              .is_partial = holder.is_partial};
  Usage& usage = share.usage;
  for (const Resource resource : kResources) usage.used[resource] = holder.held(resource);
  usage.used[Resource::Uar] = holder.driver->uars_held(holder);
  add_contexts(holder, share);
  add_what_growth_depends_on(holder, share);

  const BufferBytes bytes = buffer_bytes_of(holder, page_bytes);
  usage.qp_bytes = bytes.qps;
  usage.cq_bytes = bytes.cqs;
  usage.registered_bytes = bytes.registered;
  share.mr_pinned_bytes = bytes.pinned_by_mrs;
  share.record_bytes = bytes.doorbell_records;
  return share;
}

void divide_untracked_qps(const Device& device, const std::vector<Share*>& shares) {
  const auto qps = static_cast<double>(driver_for(device.identity).untracked_qps(device).value_or(0));
  const auto sharers = static_cast<double>(std::ranges::count_if(shares, &Share::has_untracked_queues));
  for (Share* share : shares) {
    if (share->has_untracked_queues) share->untracked_qps = qps / sharers;
  }
}

}  // namespace verbscope
