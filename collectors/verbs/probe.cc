#include "collectors/verbs/probe.h"

#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <mutex>

#include "collectors/host/cgroups.h"
#include "collectors/netlink/network_namespace.h"
#include "collectors/procfs/descriptors.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

struct CloseDevice {
  void operator()(ibv_context* context) const noexcept { ibv_close_device(context); }
};

std::shared_ptr<ibv_device*> list_verbs_devices() {
  ibv_device** list = ibv_get_device_list(nullptr);
  return list == nullptr ? nullptr : std::shared_ptr<ibv_device*>(list, ibv_free_device_list);
}

// Drivers say INT_MAX for "no limit", and 0 for "not supported".
Count as_limit(int maximum) { return maximum > 0 && maximum < INT_MAX ? Count(maximum) : std::nullopt; }

// A thread domain takes a BlueFlame page. Without write combining, mlx5's driver refuses that before it asks
// the firmware (MLX5_IB_METHOD_UAR_OBJ_ALLOC in drivers/infiniband/hw/mlx5/main.c).
bool lacks_write_combining(ibv_context* context) {
  ibv_td_init_attr attributes{};
  ibv_td* domain = ibv_alloc_td(context, &attributes);
  if (domain == nullptr) return errno == EOPNOTSUPP;
  ibv_dealloc_td(domain);
  return false;
}

Result<Probe> query(ibv_device** list, const DeviceAddress& address, const Uverbs& uverbs) {
  // By the uverbs name, because the library remembers a renamed device's old name.
  while (list != nullptr && *list != nullptr && uverbs.name != (*list)->dev_name) ++list;
  const std::string path = "/dev/infiniband/" + uverbs.name;
  // Without this check the library waits five seconds for the file to appear.
  if (access(path.c_str(), R_OK | W_OK) != 0) return fail_errno(errno, "open", path);
  if (list == nullptr) return fail(ErrorKind::Absent, "libibverbs cannot list the devices");
  // Nothing is broken: the driver is newer than the library, or is a vendor's own.
  if (*list == nullptr) return fail(ErrorKind::Unavailable, "libibverbs has no provider for the device");

  const std::unique_ptr<ibv_context, CloseDevice> context(ibv_open_device(*list));
  if (!context) return fail_errno(errno, "open", path);
  ibv_device_attr attributes{};
  if (const int code = ibv_query_device(context.get(), &attributes); code != 0) {
    return fail_errno(code, "query", address.name);
  }
  Probe probe;
  probe.maxima[Resource::Pd] = as_limit(attributes.max_pd);
  probe.maxima[Resource::Cq] = as_limit(attributes.max_cq);
  probe.maxima[Resource::Qp] = as_limit(attributes.max_qp);
  probe.maxima[Resource::Srq] = as_limit(attributes.max_srq);
  probe.maxima[Resource::Mr] = as_limit(attributes.max_mr);
  probe.maxima[Resource::Ah] = as_limit(attributes.max_ah);
  if (auto own = read_mappings("/proc/self", {{.device = address.name, .uverbs = uverbs.name}})) {
    probe.doorbells = own->devices[address.name].doorbells;
  }
  constexpr uint32_t kMellanox = 0x02c9;
  probe.lacks_write_combining = attributes.vendor_id == kMellanox && lacks_write_combining(context.get());
  return probe;
}

class VerbsProber {
 public:
  // The library lists devices over RDMA netlink, and so needs the same care as the agent's own socket.
  Result<Probe> probe(const DeviceAddress& device) {
    const Uverbs& uverbs = device.uverbs.value();
    Result<Probe> probe;
    const auto ran = run_with_netlink(device.network_namespace, uverbs.folder, [&] {
      const auto list = device.network_namespace.is_own() ? own_devices() : list_verbs_devices();
      probe = query(list.get(), device, uverbs);
    });
    if (!ran) return fail(ran.error());
    return probe;
  }

 private:
  std::shared_ptr<ibv_device*> own_devices() {
    const std::lock_guard lock(mutex_);
    if (!own_devices_) own_devices_ = list_verbs_devices();
    return own_devices_;
  }

  std::mutex mutex_;
  std::shared_ptr<ibv_device*> own_devices_;
};

// An open is charged to the opener's rdma cgroup and to all above it (rdmacg_try_charge in
// kernel/cgroup/rdma.c). Such a limit is usually just what the job needs: with hca_handle=128 for 128 ranks,
// the last rank fails if the agent holds one for a moment. So no amount of room makes the open safe.
Result<Probe> probe_unless_limited(const Prober& probe, const DeviceAddress& address, const Paths& paths) {
  const auto cgroup = find_own_rdma_limit(paths, address.name);
  if (!cgroup) return fail(cgroup.error());
  if (!*cgroup) return probe(address);
  return fail(ErrorKind::Deferred, "the device is not opened from within the cgroup " + **cgroup +
                                       ", whose rdma limit a job may need all of; run verbscope outside it");
}

class MaximaSource final : public Source {
 public:
  void read(Sample& sample) override {
    for (const auto& [tracked, facts] : sample.devices) facts.probe = tracked.state<State>().probe.value();
  }

  void complete(Sample& sample, const Plan& plan) override {
    Prober prober;
    for (const auto& [tracked, facts] : sample.devices) {
      if (facts.probe) continue;  // From an earlier sample, or from a running agent.
      const Subject subject{.device = &tracked};
      if (!tracked.address.uverbs) {
        sample.note(subject, {ErrorKind::Unavailable, "the device has no verbs node"});
      } else if (!plan.safe_to_open.contains(facts.name)) {
        sample.note(subject, {ErrorKind::Deferred,
                              "the device is not opened while its UARs or contexts may be nearly used up"});
      } else {
        if (!prober) prober = sample.platform.make_prober();
        sample.refresh(
            subject, tracked.state<State>().probe, Fingerprint().add({tracked.address.uverbs->inode}),
            [prober, address = tracked.address, paths = sample.options.paths] {
              return probe_unless_limited(prober, address, paths);
            },
            into(facts.probe));
      }
    }
  }

 private:
  struct State {
    Cached<Probe> probe{kOnce};
  };
};

}  // namespace

Prober make_verbs_prober() {
  return [prober = std::make_shared<VerbsProber>()](const DeviceAddress& device) {
    return prober->probe(device);
  };
}

SourceType maxima_source() { return source_type<MaximaSource>(Collector::Verbs); }

}  // namespace verbscope
