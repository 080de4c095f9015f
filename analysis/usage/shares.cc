#include "analysis/usage/shares.h"

#include "analysis/drivers/driver.h"
#include "analysis/usage/holders.h"

namespace verbscope {
namespace {

uint64_t busy_contexts(const Holder& holder) {
  return static_cast<uint64_t>(std::ranges::count_if(holder.contexts, is_busy));
}

// Without a list of objects, all of a process's contexts are idle if it has no memory for any.
bool lacks_memory_for_objects(const Holder& holder) {
  const QueueMemory queues = holder.driver->queues;
  const bool maps_nothing = holder.mappings() != nullptr && holder.mappings()->count == 0;
  return holder.process->pinned_bytes == 0U &&
         (queues == QueueMemory::Pinned || (queues == QueueMemory::Mapped && maps_nothing));
}

// Only the contexts that are certainly idle.
uint64_t idle_contexts_of_process(const Holder& holder) {
  const bool has_queues_in_unknown_context =
      holder.shows_untracked_queues || (!holder.is_seen() && holder.untracked.cqs > 0U);
  if (holder.is_partial || has_queues_in_unknown_context) return 0;
  if (!holder.shows_busy_contexts()) return lacks_memory_for_objects(holder) ? holder.context_count : 0;
  return holder.has_objects_of_unknown_context() ? 0 : minus(holder.context_count, busy_contexts(holder));
}

uint64_t idle_contexts_of_unnamed(const Holder& unnamed) {
  const bool some_went_to_processes = unnamed.context_count != unnamed.sum_of(Resource::Context);
  const bool may_have_untracked_qps =
      !unnamed.untracked.qps && unnamed.driver->untracked_queues(*unnamed.device, Resource::Qp) > 0U;
  if (!unnamed.shows_busy_contexts() || some_went_to_processes || may_have_untracked_qps) return 0;
  return minus(unnamed.context_count, busy_contexts(unnamed));
}

void add_contexts(const Holder& holder, ProcessUse& share) {
  const Driver& driver = *holder.driver;
  const bool is_unnamed = holder.process == nullptr;
  const bool is_counted = is_unnamed || holder.is_listed[Resource::Context] || holder.descriptors();
  const uint64_t idle = is_unnamed ? idle_contexts_of_unnamed(holder) : idle_contexts_of_process(holder);
  Usage& usage = share.usage;
  usage.contexts_per_process = is_unnamed ? 0 : holder.context_count;
  usage.idle_contexts = driver.context_cost(idle).value_or(0);
  if (const Count cost = driver.context_cost(holder.context_count)) {
    usage.used[Resource::Context] = is_counted ? cost : std::nullopt;
    usage.methods.used[Resource::Context] =
        holder.is_listed[Resource::Context] ? Method::Netlink : Method::Descriptors;
  } else {
    // The scarce contexts of PSM are of another kind, and Claims gives them out.
    usage.used[Resource::Context] = 0;
    usage.methods.used[Resource::Context] = Method::None;
  }
  // A child that shares a context has descriptors of its own, which only its parent's can outnumber.
  if (const Count descriptors = holder.descriptors())
    usage.closed_contexts = minus(holder.context_count, *descriptors + holder.uverbs->inherited_descriptors);
}

Method method_of(std::optional<CountMethod> method) {
  switch (method.value_or(CountMethod::Dump)) {
    case CountMethod::Dump:
      return Method::Netlink;
    case CountMethod::References:
      return Method::References;
    case CountMethod::Estimate:
      return Method::Estimate;
    case CountMethod::Census:
      return Method::Census;
  }
  return Method::None;
}

Method method_of_count(const Holder& holder, Resource resource) {
  const Device& device = *holder.device;
  if (resource != Resource::CmId && holder.is_in_census()) return Method::Census;
  if (!device.now.tracked[resource]) return resource == Resource::Ah ? Method::Census : Method::Debugfs;
  if (resource == Resource::Qp) return method_of(device.inventory.qp_method);
  return resource == Resource::Mr ? method_of(device.inventory.mr_method) : Method::Netlink;
}

// Old stacks take their UARs with the open, and those are no objects of the census.
UarEvidence uar_evidence_of(const Holder& holder) {
  const auto has_uars = [](const Context* context) {
    return !context->number || context->held[Resource::Uar] > 0;
  };
  const bool is_counted = holder.is_in_census() && std::ranges::all_of(holder.contexts, has_uars);
  return {holder.context_count, is_counted ? Count(holder.sum_of(Resource::Uar)) : std::nullopt,
          holder.mappings()};
}

void add_objects(const Holder& holder, ProcessUse& share) {
  Usage& usage = share.usage;
  for (const Resource resource : kResources) {
    usage.used[resource] = holder.held(resource);
    usage.methods.used[resource] = method_of_count(holder, resource);
  }
  for (const Resource queue : kQueues) {
    const uint32_t untracked = holder.untracked[queue].value_or(0);
    share.verbs_queues[queue] = static_cast<uint32_t>(holder.count(queue));
    share.untracked[queue] = static_cast<float>(untracked);
    usage.used[queue] = plus(usage.used[queue], untracked);
    if (untracked > 0 && !holder.is_in_census())
      usage.methods.used[queue] = holder.is_seen() ? Method::Calls : Method::Debugfs;
  }
  share.lists_queues = holder.is_listed[Resource::Qp] && holder.is_listed[Resource::Cq];
  share.devx_umems = static_cast<uint32_t>(holder.seen(&SeenQueues::devx_umems).value_or(0));
  std::tie(usage.used[Resource::Uar], usage.methods.used[Resource::Uar]) =
      holder.driver->uars_held(*holder.device, uar_evidence_of(holder));
}

void add_what_growth_depends_on(const Holder& holder, ProcessUse& share) {
  if (const UverbsMappings* mappings = holder.mappings())
    share.mapped = MappedMemory{mappings->count, mappings->bytes, first_doorbell_of(*mappings)};
  for (const Context* context : holder.contexts) {
    if (context->held[Resource::Qp] > 0) ++share.contexts_with_qps;
  }
  if (holder.contexts.empty()) return;
  const auto& newest = holder.contexts.back()->held;
  for (const Resource queue : kQueues) share.newest_context[queue] = static_cast<uint32_t>(newest[queue]);
}

uint64_t psm_descriptors_of(const Holder& holder) {
  return holder.uverbs == nullptr ? 0 : holder.uverbs->psm_descriptors;
}

}  // namespace

ProcessUse share_of(const Holder& holder, uint64_t page_bytes) {
  ProcessUse share{.is_partial = holder.is_partial};
  Usage& usage = share.usage;
  add_objects(holder, share);
  add_contexts(holder, share);
  add_what_growth_depends_on(holder, share);

  const BufferBytes bytes = buffer_bytes_of(holder, page_bytes);
  usage.qp_bytes = bytes.qps;
  usage.cq_bytes = bytes.cqs;
  usage.methods.qp_bytes = bytes.qp_method;
  usage.methods.cq_bytes = bytes.cq_method;
  if (bytes.registered > 0U)
    usage.methods.registered_bytes = holder.is_in_census() ? Method::Census : Method::Netlink;
  usage.registered_bytes = bytes.registered;
  share.mr_pinned_bytes = bytes.pinned_by_mrs;
  share.record_bytes = bytes.doorbell_records;
  return share;
}

Claims::Claims(const DeviceHolders& holders, const OwnerNames& names) {
  for (const Resource queue : kQueues) {
    Claim claim{queue};
    for (const Holder& holder : holders.processes) {
      if (holder.shows_untracked_queues && !holder.untracked[queue]) claim.claimants.insert(&holder);
    }
    if (claim.claimants.empty()) continue;
    const Count unclaimed = holders.unclaimed[queue];
    is_uncounted[queue] = !unclaimed;
    if (unclaimed)
      claim.equal_part = static_cast<float>(*unclaimed) / static_cast<float>(claim.claimants.size());
    // The kernel has untracked CQs too, and a context of no known process may have any kind.
    if (queue != Resource::Cq && holders.unnamed.untracked[queue]) claim.amount = unclaimed;
    add(std::move(claim), names);
  }

  // A descriptor stands for one PSM context at the most. Some have none yet, and ranks can share one.
  Claim psm{.resource = Resource::Context, .amount = holders.unnamed.device->now.hardware_contexts};
  if (!psm.amount) return;
  uint64_t descriptors = 0;
  for (const Holder& holder : holders.processes) {
    descriptors += psm_descriptors_of(holder);
    if (psm_descriptors_of(holder) > 0) psm.claimants.insert(&holder);
  }
  has_psm_context_per_descriptor_ = descriptors <= psm.amount;
  if (!has_psm_context_per_descriptor_) add(std::move(psm), names);
}

void Claims::add(Claim claim, const OwnerNames& names) {
  for (const Holder* holder : claim.claimants) claim.owners.insert(owner_of(*holder->process, names));
  if (claim.is_joint()) {
    Usage& usage = joint.try_emplace(*claim.owners.begin(), kNoBytes).first->second;
    usage.used[claim.resource] = claim.amount;
    usage.methods.used[claim.resource] = Method::OnlyUser;
  }
  claims_.push_back(std::move(claim));
}

void Claims::give(const Claim& claim, bool is_claimant, const Owner& owner, Usage& usage) {
  const Resource resource = claim.resource;
  if (claim.is_of_one_process()) {
    if (!is_claimant) return;
    usage.used[resource] = plus(usage.used[resource], claim.amount);
    usage.methods.used[resource] = Method::OnlyUser;
  } else if (claim.is_joint() ? is_claimant : claim.owners.contains(owner)) {
    const Count own = std::exchange(usage.used[resource], std::nullopt);
    usage.methods.used[resource] = Method::None;
    if (claim.is_joint()) joint.at(owner).used[resource] = plus(joint.at(owner).used[resource], own);
  }
}

void Claims::settle(const Holder& holder, const Owner& owner, ProcessUse& share) {
  Usage& usage = share.usage;
  for (const Claim& claim : claims_) {
    const bool is_claimant = claim.claimants.contains(&holder);
    if (is_claimant && claim.resource != Resource::Context)
      share.untracked[claim.resource] = claim.equal_part;
    give(claim, is_claimant, owner, usage);
  }
  if (has_psm_context_per_descriptor_ && psm_descriptors_of(holder) > 0) {
    usage.used[Resource::Context] = usage.contexts_per_process = psm_descriptors_of(holder);
    usage.methods.used[Resource::Context] = Method::Descriptors;
  }
}

}  // namespace verbscope
