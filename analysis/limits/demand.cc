#include "analysis/limits/demand.h"

#include <cmath>

namespace verbscope {
namespace {

constexpr double kFilesPerContext = 2;  // The verbs node and its event file.

// A process's kernel stack, task, and tables of files and mappings, all charged to its cgroup.
constexpr double kKernelBytesPerProcess = 128 * 1024;

Amount amount(Count count) { return count ? Amount(static_cast<double>(*count)) : std::nullopt; }
Amount times(Amount value, double factor) { return value ? Amount(*value * factor) : std::nullopt; }

Amount sum(std::initializer_list<Amount> terms) {
  double total = 0;
  for (const Amount& term : terms) {
    if (!term) return std::nullopt;
    total += *term;
  }
  return total;
}

double qps_with_untracked(const Share& share) {
  return static_cast<double>(share.count(Resource::Qp)) + share.untracked_qps;
}

class Estimate {
 public:
  Estimate(const Workload& like, const DeviceReport& device)
      : process_(like.process),
        device_(device),
        driver_(*device.driver),
        share_(like.process.shares.at(device.name)),
        page_(like.report.host.page_bytes) {}

  // All that the process has on the device.
  DeviceDemand whole() const {
    DeviceDemand demand{.registered_bytes = amount(share_.usage.registered_bytes)};
    for (const Resource resource : kResources) {
      const bool untracked =
          !device_.resources[resource].used && (resource == Resource::Srq || resource == Resource::CmId);
      if (!untracked)
        demand.objects[resource] = share_.is_partial ? std::nullopt : amount(share_.usage.used[resource]);
    }
    const Count opens = share_.usage.used[Resource::Context];
    demand.objects[Resource::Context] = opens ? amount(driver_.context_cost(*opens)) : std::nullopt;
    demand.objects[Resource::Qp] = sum({demand.objects[Resource::Qp], share_.untracked_qps});
    demand.objects[Resource::Uar] = held_uars();
    return demand;
  }

  Demand more_contexts(uint64_t opens) const {
    const auto count = static_cast<double>(opens);
    const double factor = count / std::max(held(Resource::Context), 1.0);
    DeviceDemand each = whole();
    for (Amount& objects : each.objects.values) objects = times(objects, factor);
    each.objects[Resource::Context] = amount(driver_.context_cost(opens));
    each.registered_bytes = times(each.registered_bytes, factor);
    const double anonymous =
        held(Resource::Cq) > 0 ? count * static_cast<double>(driver_.anonymous_mappings_per_context) : 0;
    const Amount mappings = amount(share_.mapped ? Count(share_.mapped->count) : std::nullopt);
    return on_device(each, {.pinned_bytes = times(pinned(), factor),
                            .open_files = count * kFilesPerContext,
                            .mappings = sum({times(mappings, factor), anonymous})});
  }

  Demand more_qps(uint64_t count) const {
    const ContextQueues& newest = share_.newest_context;
    const uint64_t before = newest.qps + newest.srqs;
    const uint64_t records = driver_.record_pages(newest.cqs, before + count, page_) -
                             driver_.record_pages(newest.cqs, before, page_);
    const double more_uars = uar_growth(newest.qps, newest.qps + count);
    Demand demand = qp_change(static_cast<double>(count), more_uars, bytes_of_next_qp());
    demand.pinned_bytes = sum({demand.pinned_bytes, static_cast<double>(records * page_)});
    return demand;
  }

  Demand more_mrs(double count) const {
    const double mrs = held(Resource::Mr);
    const auto average = [&](Count total) {
      return mrs > 0 ? times(amount(total), count / mrs) : count * static_cast<double>(page_);
    };
    DeviceDemand each{.registered_bytes = average(share_.usage.registered_bytes)};
    each.objects[Resource::Mr] = count;
    return on_device(each, {.pinned_bytes = average(share_.mr_pinned_bytes)});
  }

  // The difference if it had `qps` QPs here, spread evenly over the contexts that have some.
  Demand with_qps(double qps) const {
    const double contexts = std::max(static_cast<double>(share_.contexts_with_qps), 1.0);
    const auto each = [&](double all) {
      return static_cast<uint64_t>(std::min(std::ceil(all / contexts), 1e15));
    };
    // A library that makes untracked QPs has taken its UARs already.
    const double more_uars =
        share_.untracked_qps > 0 ? 0 : contexts * uar_growth(each(held(Resource::Qp)), each(qps));
    const double more = qps - qps_with_untracked(share_);
    // With SRQs the average is an upper bound, and so no measure of what fewer QPs would save.
    return qp_change(more, more_uars, more < 0 && held(Resource::Srq) > 0 ? 0 : bytes_per_qp());
  }

  Demand on_device(DeviceDemand here, Demand demand) const {
    const auto& objects = here.objects;
    const uint64_t per_uar = driver_.cgroup_objects_per_uar();
    const Amount for_uars = per_uar == 0 ? 0 : times(objects[Resource::Uar], static_cast<double>(per_uar));
    here.cgroup_objects = sum({objects[Resource::Pd], objects[Resource::Cq], objects[Resource::Qp],
                               objects[Resource::Srq], objects[Resource::Mr], for_uars});
    demand.devices[device_.name] = here;
    return demand;
  }

  // Memory that is the kernel's, and so in none of the process's figures.
  Amount mapped_bytes() const {
    return driver_.queues != QueueMemory::Mapped
               ? 0
               : amount(share_.mapped ? Count(share_.mapped->bytes) : std::nullopt);
  }

 private:
  double held(Resource resource) const { return static_cast<double>(share_.count(resource)); }

  // A context that came too late for a UAR still stands for one.
  Amount held_uars() const {
    if (!driver_.uar_bar) return 0;
    const Amount uars = amount(share_.usage.used[Resource::Uar]);
    return uars ? Amount(std::max(*uars, held(Resource::Context))) : std::nullopt;
  }

  // With no QP to go by, the smallest there can be.
  Amount bytes_of_next_qp() const {
    if (qps_with_untracked(share_) == 0) return static_cast<double>(page_);
    return held(Resource::Srq) > 0 ? std::nullopt : bytes_per_qp();
  }

  // SRQs' buffers count among the QPs', and cannot be told from them.
  Amount bytes_per_qp() const {
    return qps_with_untracked(share_) > 0
               ? times(amount(share_.usage.qp_bytes), 1 / qps_with_untracked(share_))
               : std::nullopt;
  }

  Amount pinned() const {
    if (process_.shares.size() == 1) return amount(process_.facts.pinned_bytes);
    if (driver_.queues == QueueMemory::Mapped) return amount(share_.mr_pinned_bytes);
    return sum({amount(share_.mr_pinned_bytes), amount(share_.usage.qp_bytes), amount(share_.usage.cq_bytes),
                static_cast<double>(share_.record_bytes)});
  }

  double uar_growth(uint64_t from_qps, uint64_t to_qps) const {
    // Without BlueFlame, QPs share the UAR that came with the open.
    const bool never_grew =
        held(Resource::Qp) > 0 && share_.usage.used[Resource::Uar] == share_.usage.used[Resource::Context];
    if (never_grew) return 0;
    const Count first_doorbell = share_.mapped ? share_.mapped->first_doorbell : device_.first_doorbell;
    return static_cast<double>(driver_.context_uars(to_qps, first_doorbell, page_)) -
           static_cast<double>(driver_.context_uars(from_qps, first_doorbell, page_));
  }

  Demand qp_change(double qps, double uars, Amount bytes_each) const {
    DeviceDemand here;
    here.objects[Resource::Qp] = qps;
    here.objects[Resource::Uar] = uars;
    Amount bytes = 0;
    if (qps != 0) bytes = driver_.queues == QueueMemory::Unknown ? std::nullopt : times(bytes_each, qps);
    return on_device(here, {.pinned_bytes = driver_.queues == QueueMemory::Mapped ? 0 : bytes,
                            .mappings = qps * static_cast<double>(driver_.mappings_per_qp) + uars,
                            .memory_bytes = bytes});
  }

  const ProcessReport& process_;
  const DeviceReport& device_;
  const Driver& driver_;
  const Share& share_;
  uint64_t page_;
};

void add(Demand& total, const Demand& part) {
  for (const auto& [name, more] : part.devices) {
    DeviceDemand& device = total.devices[name];
    for (const Resource resource : kResources)
      device.objects[resource] = sum({device.objects[resource], more.objects[resource]});
    device.cgroup_objects = sum({device.cgroup_objects, more.cgroup_objects});
    device.registered_bytes = sum({device.registered_bytes, more.registered_bytes});
  }
  total.pinned_bytes = sum({total.pinned_bytes, part.pinned_bytes});
  total.open_files = sum({total.open_files, part.open_files});
  total.mappings = sum({total.mappings, part.mappings});
  total.memory_bytes = sum({total.memory_bytes, part.memory_bytes});
}

}  // namespace

Demand demand_of_more(const Workload& like, const DeviceReport& device, Resource resource, uint64_t count) {
  const Estimate estimate(like, device);
  if (resource == Resource::Qp) return estimate.more_qps(count);
  return resource == Resource::Mr ? estimate.more_mrs(static_cast<double>(count))
                                  : estimate.more_contexts(count);
}

Demand demand_of_process(const Workload& like, Count qps) {
  const Process& facts = like.process.facts;
  Demand demand{.pinned_bytes = amount(facts.pinned_bytes),
                .open_files = amount(facts.open_files),
                .mappings = amount(facts.mappings),
                .memory_bytes = sum(
                    {amount(facts.anonymous_bytes), amount(facts.page_table_bytes), kKernelBytesPerProcess})};
  double all_qps = 0;
  for (const auto& [name, share] : like.process.shares) all_qps += qps_with_untracked(share);

  for (const auto& [name, share] : like.process.shares) {
    const DeviceReport& device = *find_by(like.report.devices, &DeviceReport::name, name);
    const Estimate estimate(like, device);
    add(demand, estimate.on_device(estimate.whole(), {.memory_bytes = estimate.mapped_bytes()}));
    if (!qps) continue;
    const double part = all_qps > 0 ? qps_with_untracked(share) / all_qps
                                    : 1 / static_cast<double>(like.process.shares.size());
    const Demand change = estimate.with_qps(static_cast<double>(*qps) * part);
    add(demand, change);
    if (share.count(Resource::Srq) == 0 || change.devices.at(name).objects[Resource::Qp] == 0) continue;
    demand.upper_bounds.insert(LimitKind::Memory);
    if (device.driver->queues == QueueMemory::Pinned) demand.upper_bounds.insert(LimitKind::Memlock);
  }
  return demand;
}

Amount need_at(const LimitUse& use, const Demand& demand) {
  const auto found = demand.devices.find(use.device);
  static constexpr DeviceDemand kNone;
  const DeviceDemand& device = found == demand.devices.end() ? kNone : found->second;
  switch (use.kind) {
    case LimitKind::Uar:
    case LimitKind::Device:
      return use.resource ? device.objects[*use.resource] : device.registered_bytes;
    case LimitKind::CgroupHandles:
      return device.objects[Resource::Context];
    case LimitKind::CgroupObjects:
      return device.cgroup_objects;
    case LimitKind::Memlock:
      return demand.pinned_bytes;
    case LimitKind::OpenFiles:
      return demand.open_files;
    case LimitKind::MapCount:
      return demand.mappings;
    case LimitKind::Memory:
      return demand.memory_bytes;
  }
  return std::nullopt;
}

uint64_t round_up(double need) {
  // An average times its divisor can come out a hair too large.
  return static_cast<uint64_t>(std::clamp(std::ceil(need * (1 - 1e-13)), 0.0, 1e18));
}

}  // namespace verbscope
