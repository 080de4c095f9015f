// The last step: each device's limits and headroom, in the light of what it has refused.

#include "analysis/analyze.h"
#include "analysis/causes/exhaustion.h"
#include "analysis/drivers/driver.h"

namespace verbscope {

namespace {

void apply_learnt_limits(DeviceReport& device, const History& recent) {
  for (const Resource resource : kResources) {
    const ObservedLimit* learnt = learnt_limit_of(device, resource, recent.limits);
    if (learnt == nullptr) continue;
    device.resources[resource].limit = learnt->count;
    device.resources[resource].basis = Basis::Observed;
    if (resource == Resource::Uar) device.uar_room_is_upper_bound = false;
  }
}

// Where the limit accounts for a refusal, limit less use is right as it stands.
void mark_refusing(DeviceReport& device, const History& recent, double near) {
  for (const Event& failure : recent.events) {
    const auto resource = failure.device == device.name ? exhausted_resource(failure) : std::nullopt;
    // A QP that cannot be connected exists already, so its errno says nothing of room for more.
    if (!resource || (failure.is_of_a_connection() && failure.call != kCreateAhCall)) continue;
    Figure& figure = device.resources[*resource];
    const Count count = whole_use(device, *resource, figure.used);
    const Count used = failure.limit_is_in_bytes ? device.registered_bytes : count;
    // A limit that was learnt before this incident says nothing about why the device refuses now.
    const auto was_learnt_since = [&](const ObservedLimit& limit) {
      return limit.device == device.name && limit.resource == name_of(*resource) &&
             limit.time >= failure.time - kSameIncidentSeconds;
    };
    const bool is_accounted_for =
        reaches(count, figure.limit, near) ||
        (figure.basis == Basis::Observed && std::ranges::any_of(recent.limits, was_learnt_since)) ||
        (!failure.limit_is_in_bytes && reaches(failure.used, figure.limit, kFullRatio));
    const bool has_eased = used && failure.used && !reaches(used, failure.used, kFullRatio);
    if (is_accounted_for || has_eased) continue;
    figure.is_refusing = true;
    figure.is_refusing_kernel |= failure.owner.scope == Scope::Kernel;
  }
}

void add_headroom(DeviceReport& device) {
  auto& resources = device.resources;
  for (Figure& figure : resources.values) {
    if (figure.limit && figure.used && !figure.is_refusing)
      figure.headroom = minus(*figure.limit, *figure.used);
  }
  const Count uars = resources[Resource::Uar].headroom;
  if (!uars || device.uars_per_context == 0) return;
  // A context is of use only if it can also get a PD, a CQ and a QP.
  uint64_t contexts = minus(*uars, device.uncounted_uars) / device.uars_per_context;
  for (const Resource resource : {Resource::Context, Resource::Pd, Resource::Cq, Resource::Qp}) {
    if (resources[resource].is_refusing) return;
    contexts = std::min(contexts, resources[resource].headroom.value_or(contexts));
  }
  resources[Resource::Context].headroom = contexts;
}

void list_shared_limits(DeviceReport& device) {
  const auto add = [&](LimitKind kind, std::optional<Resource> resource, Count used, Count limit) {
    device.limits.push_back({kind, device.name, resource, "", quota_of(used, limit)});
  };
  for (const Resource resource : kResources) {
    const Figure& figure = device.resources[resource];
    const bool maximum_was_not_read =
        !device.maxima_were_read && std::ranges::count(kWithMaximum, resource) != 0;
    const Count used = figure.is_refusing ? std::nullopt : whole_use(device, resource, figure.used);
    if (resource == Resource::Uar) {
      if (device.driver->uar_bar) add(LimitKind::Uar, resource, used, figure.limit);
    } else if (resource == Resource::Ah && !figure.used) {
      continue;  // Without the census nothing counts them, which must not put every answer in doubt.
    } else if (figure.limit || maximum_was_not_read || figure.is_refusing || figure.refusals > 0U) {
      add(LimitKind::Device, resource, used, figure.limit);
    }
  }
  if (device.registered_limit_bytes)
    add(LimitKind::Device, std::nullopt, device.registered_bytes, device.registered_limit_bytes);
}

}  // namespace

Report judge(Measurement now, History recent) {
  std::erase_if(recent.events, [](const Event& event) { return event.outcome != EventOutcome::Failure; });
  fill_in_node(recent.events, now.host.name);
  for (DeviceReport& device : now.devices) {
    apply_learnt_limits(device, recent);
    mark_refusing(device, recent, now.near);
    add_headroom(device);
    list_shared_limits(device);
  }
  return {std::move(now), std::move(recent)};
}

}  // namespace verbscope
