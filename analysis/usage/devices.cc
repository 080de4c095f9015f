#include "analysis/usage/devices.h"
#include "analysis/drivers/driver.h"

#include "analysis/usage/port_outages.h"

namespace verbscope {
namespace {

constexpr std::array kPeaked{Resource::Context, Resource::Uar, Resource::Qp, Resource::Mr};

void add_bytes_to(Usage& sum, const Usage& part) {
  sum.qp_bytes = plus(sum.qp_bytes, part.qp_bytes);
  sum.cq_bytes = plus(sum.cq_bytes, part.cq_bytes);
  sum.registered_bytes = plus(sum.registered_bytes, part.registered_bytes);
  sum.methods.add_bytes(part.methods);
}

class Analysis {
 public:
  Analysis(const Snapshot& snapshot, const Device& device, const DeviceParts& parts)
      : device_(device),
        host_(snapshot.host),
        driver_(driver_for(device.identity)),
        parts_(parts),
        doorbells_(driver_.uar_bar ? doorbells_on(device, snapshot) : Doorbells()),
        report_{.name = device.name,
                .identity = device.identity,
                .driver = &driver_,
                .first_doorbell = first_of(doorbells_),
                .bar_bytes = driver_.uar_bar_bytes(device.identity),
                .uncounted_uars = driver_.uncounted_uars(device, host_),
                .most_uars = driver_.most_uars(device, host_),
                .seconds_since_calibration = device.seconds_since_calibration,
                .firmware_memory_bytes = driver_.firmware_memory_bytes(device),
                .ports = device.ports,
                .outages = outages_of(device),
                .counters = device.counters,
                .qp_states = device.qp_states} {}

  DeviceAnalysis run(const LimitRule& rule) && {
    add_use();
    add_bytes();
    name_modules();
    add_limits(rule);
    return {std::move(report_), kernel_, std::move(modules_), unknown_};
  }

 private:
  // `rest` is all that no process holds.
  uint64_t kernel_part(Resource resource, uint64_t rest) const {
    const bool needs_a_context = resource != Resource::Context && resource != Resource::CmId;
    if (needs_a_context && device_.now.tracked[Resource::Context] == 0U) return rest;
    // The rest includes the UARs of any process that has no figure for them.
    if (resource == Resource::Uar && parts_.processes.lacks_uars) rest = 0;
    return parts_.kernel[resource].value_or(0) + driver_.unlisted_kernel_use(device_, resource, rest, host_);
  }

  void add_use() {
    const Counts now = driver_.device_use(device_, device_.now, host_);
    const Counts peak = driver_.device_use(device_, device_.peak, host_);
    for (const Resource resource : kResources) {
      Figure& figure = report_.resources[resource];
      figure.refusals = driver_.refusals(device_, resource);
      if (!now[resource] || parts_.claims.is_uncounted[resource]) continue;
      uint64_t held = parts_.unnamed.used[resource].value_or(0) + parts_.processes.held[resource];
      for (const auto& [owner, usage] : parts_.claims.joint) held += usage.used[resource].value_or(0);
      const uint64_t kernel = kernel_part(resource, minus(*now[resource], held));
      // The dumps come after the summary, so where they show more, they are the newer.
      figure.used = std::max(*now[resource], held + kernel);
      report_.methods.used[resource] = driver_.method_of_use(device_, resource, host_);
      kernel_.used[resource] = kernel;
      kernel_.methods.used[resource] = unknown_.methods.used[resource] = Method::Remainder;
      unknown_.used[resource] = *figure.used - held - kernel;
      if (std::ranges::count(kPeaked, resource) != 0) figure.peak = std::max(figure.used, peak[resource]);
    }
  }

  void add_bytes() {
    Usage all = parts_.processes.bytes;
    add_bytes_to(all, parts_.unnamed);
    report_.qp_bytes = all.qp_bytes;
    report_.cq_bytes = all.cq_bytes;
    report_.registered_bytes = all.registered_bytes;
    report_.methods.add_bytes(all.methods);
  }

  void name_modules() {
    for (const ModuleUse& module : device_.inventory.modules) {
      ByResource<uint64_t> held = module.held;
      // Netlink lists a QP that was made through rdma_cm under that name, and only at a firmware command
      // each. But a module's PDs have one user for each of its MRs, SRQs and QPs: 516 users and 512 MRs leave
      // 4 QPs. Address handles are users too, so this holds only if it has a CM id for each of those QPs.
      const uint64_t other_users = minus(module.pd_users, held[Resource::Mr] + held[Resource::Srq]);
      const bool counts_qps = held[Resource::Qp] == 0 && other_users <= held[Resource::CmId];
      if (counts_qps) held[Resource::Qp] = other_users;

      Usage& usage = modules_.try_emplace(module.module, kNoBytes).first->second;
      for (const Resource resource : kResources) {
        Count& kernels = kernel_.used[resource];
        if (!kernels || (resource == Resource::Qp && held[resource] == 0 && !counts_qps)) continue;
        usage.used[resource] = std::min(held[resource], *kernels);
        usage.methods.used[resource] =
            resource == Resource::Qp && counts_qps ? Method::References : Method::Netlink;
        kernels = minus(*kernels, held[resource]);
      }
    }
  }

  // Without write combining there is no BlueFlame, and QPs share the UAR that came with the open.
  bool qps_take_no_uars() const {
    return (device_.probe && device_.probe->lacks_write_combining) ||
           (parts_.processes.has_qps && !parts_.processes.qps_took_uars);
  }

  void add_limits(const LimitRule& rule) {
    auto& resources = report_.resources;
    for (const Resource resource : kWithMaximum) {
      if (device_.probe) resources[resource].limit = device_.probe->maxima[resource];
    }
    if (device_.probe && resources[Resource::Ah].used)
      resources[Resource::Ah].limit = device_.probe->maxima[Resource::Ah];
    resources[Resource::Context].limit = driver_.context_limit(device_.identity);
    if (report_.bar_bytes) {
      resources[Resource::Uar].basis = Basis::Derived;
      resources[Resource::Uar].limit =
          driver_.uar_capacity(device_.identity, *report_.bar_bytes / host_.page_bytes, doorbells_, host_);
    }
    for (const Resource resource : kResources) {
      Figure& figure = resources[resource];
      if (rule.limits[resource]) {
        figure.limit = rule.limits[resource];
        figure.basis = Basis::Configured;
      }
      figure.stated_limit = figure.limit;
    }
    report_.uar_room_is_upper_bound =
        resources[Resource::Uar].basis == Basis::Derived && driver_.uar_room_is_upper_bound(device_);
    report_.maxima_were_read = device_.probe.has_value();
    report_.registered_limit_bytes = rule.registered_bytes;
    if (driver_.uar_bar) {
      report_.uars_per_context = rule.uars_per_context.value_or(
          driver_.context_uars(qps_take_no_uars() ? 0 : 1, report_.first_doorbell, host_.page_bytes));
    }
  }

  const Device& device_;
  const Host& host_;
  const Driver& driver_;
  const DeviceParts& parts_;
  Doorbells doorbells_;
  DeviceReport report_;
  Usage kernel_ = kNoBytes;
  std::map<std::string, Usage> modules_;
  Usage unknown_ = kNoBytes;
};

}  // namespace

void ProcessSums::add(const ProcessUse& share) {
  const Counts& used = share.usage.used;
  for (const Resource resource : kResources) held[resource] += share.count(resource);
  add_bytes_to(bytes, share.usage);
  lacks_uars |= !used[Resource::Uar];
  has_qps |= share.verbs_queues.qps > 0;
  qps_took_uars |= share.verbs_queues.qps > 0 && used[Resource::Uar] != used[Resource::Context];
}

DeviceAnalysis analyze_device(const Snapshot& snapshot, const Device& device, const DeviceParts& parts,
                              const Policy& policy) {
  return Analysis(snapshot, device, parts).run(limit_rule_for(device.name, policy));
}

Doorbells doorbells_on(const Device& device, const Snapshot& snapshot) {
  Doorbells seen;
  const auto add = [&seen](const Histogram& doorbells) {
    for (const auto& [offset, pages] : doorbells) seen.insert(offset);
  };
  if (device.probe) add(device.probe->doorbells);
  for (const Process& process : snapshot.processes) {
    const UverbsUse* use = find_by(process.uverbs, &UverbsUse::device, device.name);
    if (use != nullptr && use->mappings) add(use->mappings->doorbells);
  }
  return seen;
}

}  // namespace verbscope
