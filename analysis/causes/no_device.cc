// The cause `no_device`: the job looked for an RDMA device and got none. NCCL and UCX then go on over TCP.
#include "analysis/causes/connection.h"
#include "analysis/causes/launchers.h"

namespace verbscope {
namespace {

constexpr std::string_view kMissingFact = "missing";  // "device_files", "provider" or "interface".
constexpr std::string_view kPeerFact = "peer";
constexpr std::string_view kRdmaAddressesFact = "rdma_addresses";

// Each with its device. InfiniBand's addresses for rdma_cm are those of its IPoIB interfaces, which are in no
// GID table.
std::vector<std::pair<const Gid*, std::string>> gids_of(const Measurement& now) {
  std::vector<std::pair<const Gid*, std::string>> gids;
  for (const DeviceReport& device : now.devices) {
    for (const Port& port : device.ports) {
      for (const Gid& gid : port.gids) gids.emplace_back(&gid, device.name);
    }
  }
  return gids;
}

Ruling test_no_device(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  if (call.call == kListDevicesCall) {
    event.add_fact(kMissingFact, call.lacks_device_files ? "device_files" : "provider");
    return call.lacks_device_files ? Ruling::Proven : Ruling::Inferred;
  }
  // cma_acquire_dev_by_src_ip in drivers/infiniband/core/cma.c finds no device for the interface.
  if (call.resource != name_of(Resource::CmId) || call.error != "ENODEV" || !call.connection)
    return Ruling::NoSign;
  event.add_fact(kMissingFact, "interface");
  event.add_fact(kPeerFact, call.connection->peer);
  add_own_gid(inquiry, event);
  std::vector<std::string> addresses;
  for (const auto& [gid, device] : gids_of(inquiry.now)) {
    // The errno is the same where the interface has a device, but that has no GID for the address.
    if (!gid->interface.empty() && gid->interface == event.fact_text(kInterfaceFact)) return Ruling::NoSign;
    if (gid->is_routable()) addresses.push_back(with_remark(gid->address, device));
  }
  if (!addresses.empty()) event.add_fact(kRdmaAddressesFact, list_text(addresses));
  event.connections.clear();  // It is a note, and must not count as a connection that failed.
  return Ruling::Proven;
}

std::string plain_interface_text(const Event& event) {
  const std::string own = event.fact_text(kAddressFact);
  const std::string peer = event.fact_text(kPeerFact);
  const std::string name = event.fact_text(kInterfaceFact);
  const std::string others = event.fact_text(kRdmaAddressesFact);
  return fmt::format("{} {}, which has no RDMA device.{}",
                     !own.empty()    ? own + " is on"
                     : !peer.empty() ? peer + " is reached through"
                                     : "The address is on",
                     name.empty() ? "an interface" : "the interface " + name,
                     others.empty() ? "" : " The addresses of this node that have one are " + others + ".");
}

std::string missing_device_text(const Event& event) {
  const std::string missing = event.fact_text(kMissingFact);
  if (missing == "interface") return plain_interface_text(event);
  const std::string text = missing == "provider"
                               ? "It listed the devices, but opened none. The first suspect is that "
                                 "libibverbs could not load the provider library for the adapter's driver. "
                                 "The second is a setting that names no device that is there."
                               : "It has no device file in /dev/infiniband, so libibverbs listed no device.";
  return text + " NCCL and UCX go on over TCP then, far more slowly.";
}

Fix device_files_fix(Launcher launcher) {
  if (launcher == Launcher::Kubernetes) {
    return {
        "If the pod is to use RDMA, request the resource of the cluster's RDMA device plugin under "
        "`resources.limits`. For its name, such as rdma/hca or vpc.amazonaws.com/efa, see",
        "kubectl describe node", "."};
  }
  if (is_container(launcher))
    return {"If the container is to use RDMA, start it with `--device /dev/infiniband --ulimit memlock=-1`."};
  if (launcher == Launcher::Systemd)
    return privileged({"If the service is to use RDMA, take `PrivateDevices=yes` out of its unit."},
                      {.request = "If the service is to use RDMA, let it see /dev/infiniband."});
  return privileged(
      {"If the job runs in a container, give that /dev/infiniband: `--container-mounts=/dev/infiniband` for "
       "Pyxis, or `--bind /dev/infiniband` for Apptainer. If the node itself lacks it, have the module "
       "ib_uverbs loaded."},
      {.own = "If the job runs in a container, give that /dev/infiniband: "
              "`--container-mounts=/dev/infiniband` for Pyxis, or `--bind /dev/infiniband` for Apptainer.",
       .request = "If the node lacks /dev/infiniband, load the module ib_uverbs."});
}

Fix no_device_fix(const Event& event) {
  const std::string missing = event.fact_text(kMissingFact);
  if (missing == "device_files") return device_files_fix(event.launcher.value_or(Launcher::Shell));
  if (missing == "provider") {
    return {
        "Install the providers that match the image's libibverbs (ibverbs-providers on Debian and Ubuntu, "
        "libibverbs on EL), and check NCCL_IB_HCA, UCX_NET_DEVICES and the like. Where the job runs, "
        "/dev/infiniband must be there, and this must list the adapter:",
        "ibv_devices", "."};
  }
  return {
      "Give the job the addresses of the RDMA network at both ends: those of the RoCE interfaces, or on "
      "InfiniBand of IPoIB. For each device's interface, run",
      "rdma link", "."};
}

}  // namespace

CauseRule no_device_rule() {
  return {.name = "no_device",
          .severity = Severity::Info,
          .test = test_no_device,
          .text = missing_device_text,
          .fix = no_device_fix};
}

}  // namespace verbscope
