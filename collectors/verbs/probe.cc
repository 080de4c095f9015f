#include "collectors/verbs/probe.h"

#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "collectors/procfs/mappings.h"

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

Result<Probe> query(ibv_device** list, const DeviceAddress& address, const VerbsNode& node) {
  // By node, because the library remembers a renamed device's old name.
  while (list != nullptr && *list != nullptr && node.name != (*list)->dev_name) ++list;
  const std::string path = "/dev/infiniband/" + node.name;
  // Without this check the library waits five seconds for the node to appear.
  if (access(path.c_str(), R_OK | W_OK) != 0) return fail_errno(errno, "open", path);
  if (list == nullptr || *list == nullptr)
    return fail(Cause::Absent, "libibverbs has no provider for the device");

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
  if (auto own = read_mappings("/proc/self", {{.device = address.name, .node = node.name}})) {
    probe.doorbells = own->nodes[address.name].doorbells;
  }
  return probe;
}

}  // namespace

VerbsProber::DeviceList VerbsProber::own_devices() {
  const std::lock_guard lock(mutex_);
  if (!own_devices_) own_devices_ = list_verbs_devices();
  return own_devices_;
}

Result<Probe> VerbsProber::probe(const DeviceAddress& device) {
  if (!device.node) return fail(Cause::Absent, "the device has no verbs node");
  const VerbsNode& node = *device.node;
  Result<Probe> probe;
  const auto entered = run_inside(device.space, [&] {
    probe = query((device.space.is_own() ? own_devices() : list_verbs_devices()).get(), device, node);
  });
  if (!entered) return fail(entered.error());
  return probe;
}

}  // namespace verbscope
