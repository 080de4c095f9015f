#include "analysis/usage/devices.h"

#include <fnmatch.h>

#include "analysis/drivers/mlx5_devx.h"

namespace verbscope {
namespace {

// More than the kernel is known to hold. A larger gap between debugfs and the mappings means a reset count.
constexpr uint64_t kMostKernelUars = 256;

constexpr std::array kPeaked{Resource::Context, Resource::Uar, Resource::Qp, Resource::Mr};
constexpr std::array kWithMaximum{Resource::Pd, Resource::Cq, Resource::Qp, Resource::Srq, Resource::Mr};

// Bytes are those of user space, and are all with the holders.
constexpr Usage kNoBytes{.qp_bytes = 0, .cq_bytes = 0, .registered_bytes = 0};

LimitRule rule_for(const std::string& device, const Policy& policy) {
  LimitRule merged;
  const auto take = [](Count& into, const Count& from) { into = from ? from : into; };
  for (const LimitRule& rule : policy.limits) {
    if (fnmatch(rule.device.c_str(), device.c_str(), 0) != 0) continue;
    for (const Resource resource : kResources) take(merged.limits[resource], rule.limits[resource]);
    take(merged.registered_bytes, rule.registered_bytes);
    take(merged.uars_per_context, rule.uars_per_context);
  }
  return merged;
}

class Analysis {
 public:
  Analysis(const Device& device, const Host& host, const std::vector<const Share*>& shares,
           const Unattributed& unattributed)
      : device_(device),
        host_(host),
        driver_(driver_for(device.identity.driver)),
        shares_(shares),
        unattributed_(unattributed) {
    report_ = {.name = device.name, .identity = device.identity, .driver = &driver_};
    report_.ports = device.ports;
    report_.counters = device.counters;
    report_.qp_states = device.qp_states;
  }

  DeviceAnalysis run(const LimitRule& rule) && {
    add_uar_facts();
    add_use();
    add_bytes();
    add_limits(rule);
    add_headroom();
    add_limits();
    return {std::move(report_), remainders_};
  }

 private:
  void add_uar_facts() {
    if (!driver_.uar_bar) return;
    const auto& bars = device_.identity.bar_bytes;
    if (*driver_.uar_bar < bars.size() && bars[*driver_.uar_bar] > 0)
      report_.bar_bytes = bars[*driver_.uar_bar];
    if (device_.probe) report_.doorbells = device_.probe->doorbells;
    for (const Share* share : shares_) {
      if (!share->mappings) continue;
      for (const auto& [offset, pages] : share->mappings->doorbells) report_.doorbells[offset] += pages;
    }
    const Count counted = device_.now.firmware[Resource::Uar];
    const Count mapped = device_.now.doorbell_pages;
    // A kernel that does not count refusals leaves each in the count for good.
    const bool is_exact = device_.firmware && device_.firmware->refusals[Resource::Uar];
    trusts_firmware_uars_ =
        counted && (!mapped || (is_exact && *counted >= *mapped && *counted - *mapped <= kMostKernelUars)) &&
        (!report_.bar_bytes || *counted <= *report_.bar_bytes / host_.page_bytes);
    if (driver_.uars_grow_with_qps && !trusts_firmware_uars_)
      report_.unseen_uars = driver_.kernel_uars(host_);
  }

  Counts use_in(const Totals& totals) const {
    Counts used = totals.tracked;
    if (!used[Resource::Context]) used[Resource::Context] = totals.descriptors;
    if (driver_.uars_grow_with_qps) {
      used[Resource::Uar] = trusts_firmware_uars_ ? totals.firmware[Resource::Uar] : totals.doorbell_pages;
    } else if (driver_.uar_bar) {
      used[Resource::Uar] = plus(used[Resource::Context], driver_.kernel_uars(host_));
    }
    if (device_.identity.hardware_context_limit) used[Resource::Context] = totals.hardware_contexts;
    if (!device_.firmware) return used;
    for (const Resource queue : {Resource::Qp, Resource::Cq}) {
      const Count counted = device_.now.firmware[queue] ? totals.firmware[queue] : std::nullopt;
      const Count real = counted ? Count(minus(*counted, unlisted_queues(device_, queue).phantom)) : counted;
      used[queue] = std::max({used[queue], real, device_.firmware->listed[queue]});
    }
    used[Resource::Qp] = plus(used[Resource::Qp], device_.firmware->dcts);
    return used;
  }

  uint64_t kernel_part(Resource resource, uint64_t rest) const {
    if (device_.now.tracked[Resource::Context] == 0U && resource != Resource::Context &&
        resource != Resource::CmId)
      return rest;
    if (resource == Resource::Uar) {
      if (!driver_.uars_grow_with_qps) return driver_.kernel_uars(host_);
      return device_.now.doorbell_pages ? rest : 0;
    }
    // The driver has queues of its own that netlink does not track.
    const Count tracked = device_.now.tracked[resource];
    const Count listed = device_.firmware ? device_.firmware->listed[resource] : std::nullopt;
    return unattributed_.kernel[resource].value_or(0) + (tracked && listed ? minus(*listed, *tracked) : 0) +
           unlisted_queues(device_, resource).kernel;
  }

  void add_use() {
    const Counts now = use_in(device_.now);
    const Counts peak = use_in(device_.peak);
    for (const Resource resource : kResources) {
      Figure& figure = report_.resources[resource];
      if (device_.firmware) figure.refusals = device_.firmware->refusals[resource];
      if (!now[resource]) continue;
      uint64_t held = unattributed_.unnamed.count(resource);
      for (const Share* share : shares_) held += share->count(resource);
      // The dumps come after the summary, so where they show more, they are the newer.
      const uint64_t kernel = kernel_part(resource, minus(*now[resource], held));
      figure.used = std::max(*now[resource], held + kernel);
      remainders_.kernel.used[resource] = kernel;
      remainders_.unknown.used[resource] = *figure.used - held - kernel;
      if (std::ranges::count(kPeaked, resource) != 0) figure.peak = std::max(figure.used, peak[resource]);
    }
  }

  void add_bytes() {
    const Usage& unnamed = unattributed_.unnamed.usage;
    report_.qp_bytes = unnamed.qp_bytes;
    report_.cq_bytes = unnamed.cq_bytes;
    report_.registered_bytes = unnamed.registered_bytes;
    // A context whose process is not known may hold DEVX queues.
    if (devx_qps(device_) > 0U && unnamed.used[Resource::Context] > 0U) report_.qp_bytes.reset();
    for (const Share* share : shares_) {
      report_.qp_bytes = plus(report_.qp_bytes, share->usage.qp_bytes);
      report_.cq_bytes = plus(report_.cq_bytes, share->usage.cq_bytes);
      report_.registered_bytes = plus(report_.registered_bytes, share->usage.registered_bytes);
    }
  }

  void add_limits(const LimitRule& rule) {
    auto& resources = report_.resources;
    for (const Resource resource : kWithMaximum) {
      if (device_.probe) resources[resource].limit = device_.probe->maxima[resource];
    }
    resources[Resource::Context].limit = device_.identity.hardware_context_limit;
    if (report_.bar_bytes) {
      resources[Resource::Uar].basis = Basis::Derived;
      resources[Resource::Uar].limit = driver_.uar_capacity(
          device_.identity, *report_.bar_bytes / host_.page_bytes, report_.doorbells, host_);
    }
    for (const Resource resource : kResources) {
      if (!rule.limits[resource]) continue;
      resources[resource].limit = rule.limits[resource];
      resources[resource].basis = Basis::Configured;
    }
    const bool has_ethernet = find_by(device_.ports, &Port::link_layer, "Ethernet") != nullptr;
    report_.uar_room_is_upper_bound =
        resources[Resource::Uar].basis == Basis::Derived &&
        (driver_.uar_limit_is_upper_bound || (driver_.ethernet_takes_uars && has_ethernet));
    report_.registered_limit_bytes = rule.registered_bytes;
    if (driver_.uar_bar)
      report_.uars_per_context =
          rule.uars_per_context.value_or(driver_.context_uars(1, report_.doorbells, host_.page_bytes));
  }

  void add_headroom() {
    auto& resources = report_.resources;
    for (Figure& figure : resources.values) {
      if (figure.limit && figure.used) figure.headroom = minus(*figure.limit, *figure.used);
    }
    const Count uars = resources[Resource::Uar].headroom;
    if (!uars || report_.uars_per_context == 0) return;
    uint64_t contexts = minus(*uars, report_.unseen_uars) / report_.uars_per_context;
    for (const Resource resource : {Resource::Context, Resource::Pd, Resource::Cq, Resource::Qp}) {
      contexts = std::min(contexts, resources[resource].headroom.value_or(contexts));
    }
    resources[Resource::Context].headroom = contexts;
  }

  void add_limits() {
    const auto add = [&](LimitKind kind, std::optional<Resource> resource, Count used, Count limit) {
      report_.limits.push_back({kind, report_.name, resource, "", quota_of(used, limit)});
    };
    for (const Resource resource : kResources) {
      const Figure& figure = report_.resources[resource];
      if (resource == Resource::Uar) {
        if (driver_.uar_bar)
          add(LimitKind::Uar, resource, plus(figure.used, report_.unseen_uars), figure.limit);
      } else if (figure.limit || (!device_.probe && std::ranges::count(kWithMaximum, resource) != 0)) {
        add(LimitKind::Device, resource, figure.used, figure.limit);
      }
    }
    if (report_.registered_limit_bytes)
      add(LimitKind::Device, std::nullopt, report_.registered_bytes, report_.registered_limit_bytes);
  }

  const Device& device_;
  const Host& host_;
  const Driver& driver_;
  const std::vector<const Share*>& shares_;
  const Unattributed& unattributed_;
  DeviceReport report_;
  Remainders remainders_{kNoBytes, kNoBytes};
  bool trusts_firmware_uars_ = false;
};

}  // namespace

DeviceAnalysis analyze_device(const Device& device, const Host& host, const std::vector<const Share*>& shares,
                              const Unattributed& unattributed, const Policy& policy) {
  return Analysis(device, host, shares, unattributed).run(rule_for(device.name, policy));
}

}  // namespace verbscope
