#include "analysis/advice/fixes.h"

#include <fmt/core.h>

#include <bit>

namespace verbscope {
namespace {

// Names are outside text, and these commands get pasted into a root shell.
std::string quoted(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// Twice the limit, or all that is used if that is more.
uint64_t raised(const LimitUse& use) {
  const Quota quota = use.quota.value_or(Quota());
  return std::max<uint64_t>({2 * quota.limit, quota.used, 1});
}

std::string device_fix(const LimitUse& use, const Report& report) {
  const DeviceReport* device = find_by(report.devices, &DeviceReport::name, use.device);
  if (device == nullptr || !use.resource || device->resources[*use.resource].basis == Basis::Configured) {
    return "This limit comes from `limits` in the config file. Use less, or raise it there if the device "
           "allows more.";
  }
  if (use.kind == LimitKind::Uar) {
    const uint64_t limit = use.quota ? use.quota->limit : 0;
    return bar_fix(*device, limit == 0 ? 2 : divide_up(raised(use), limit));
  }
  if (use.resource == Resource::Qp) {
    return "This is the device's own maximum. Use fewer ranks on it, or a transport with fewer QPs (UD, XRC "
           "or DC).";
  }
  return "This is the device's own maximum. Free what is not needed, or spread the work over more devices.";
}

std::string_view privilege_fix(const Problem& problem) {
  switch (problem.collector) {
    case Collector::Procfs:
      return "Run as root, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.";
    case Collector::Netlink:
      return "Run as root, or with CAP_SYS_ADMIN and CAP_SYS_PTRACE, in the host's PID namespace.";
    case Collector::Verbs:
      return "Allow access to /dev/infiniband (in a pod: privileged), or set `limits` in the config file.";
    case Collector::KernelLog:
      return "Run with CAP_SYSLOG, or pass --no-collector.kernel_log.";
    default:
      return "Run as root, or with CAP_DAC_READ_SEARCH.";
  }
}

std::string_view absence_fix(const Problem& problem) {
  switch (problem.collector) {
    case Collector::Sysfs:
      return "Point --path.sysfs at the host's /sys.";
    case Collector::Procfs:
      return "Point --path.procfs at the host's /proc.";
    case Collector::Netlink:
      return "On a kernel without it, pass --no-collector.netlink: contexts then come from /proc.";
    case Collector::Verbs:
      return "Install the verbs providers and run `modprobe ib_uverbs`, or set `limits` in the config file.";
    case Collector::Debugfs:
      return "Run `mount -t debugfs none /sys/kernel/debug`, or pass --no-collector.debugfs.";
    case Collector::Cgroup:
      return "Mount the host's /sys with its cgroup tree, or pass --no-collector.cgroup.";
    case Collector::Pods:
      return "Point --path.pod-logs at the kubelet's podLogsDir.";
    case Collector::KernelLog:
      return "Point --path.kernel-log at the host's /dev/kmsg.";
    default:
      return "None is needed if the device does not offer this.";
  }
}

}  // namespace

std::string bar_fix(const DeviceReport& device, uint64_t factor) {
  const bool is_vf = device.identity.function == "vf";
  const std::string_view setting = is_vf ? device.driver->vf_bar_setting : device.driver->pf_bar_setting;
  if (setting.empty() || !device.bar_bytes) return "Open fewer contexts on this device.";
  // The setting is the logarithm of the size in MiB. It is raised to 8 MiB at the least.
  const auto exponent =
      std::max<uint64_t>(minus(std::bit_width(*device.bar_bytes >> 20) + std::bit_width(factor - 1), 1), 3);
  return fmt::format("Open fewer contexts, or enlarge the BAR and reboot: `mlxconfig -d {} set {}={}`{}.",
                     is_vf ? "PF" : device.identity.pci_address, setting, exponent,
                     is_vf ? ", on the host, with the address of this VF's physical function" : "");
}

std::string memlock_fix(const Owner& owner) {
  if (!owner.slurm_job_id.empty()) {
    return "Set `LimitMEMLOCK=infinity` in slurmd's unit and `PropagateResourceLimitsExcept=MEMLOCK` in "
           "slurm.conf; "
           "`ulimit -l` in a job should then say unlimited.";
  }
  if (!owner.pod_uid.empty()) {
    return "Add `IPC_LOCK` to `securityContext.capabilities.add` (it works only for root), or set "
           "`LimitMEMLOCK=infinity` in the container runtime's unit, which lifts `ulimit -l`.";
  }
  return "Run `ulimit -l unlimited` before the program, or set `LimitMEMLOCK=infinity` in its unit.";
}

std::string limit_fix(const LimitUse& use, const Owner& owner, const Report& report) {
  switch (use.kind) {
    case LimitKind::Uar:
    case LimitKind::Device:
      return device_fix(use, report);
    case LimitKind::CgroupHandles:
    case LimitKind::CgroupObjects: {
      const char* key = use.kind == LimitKind::CgroupHandles ? "hca_handle" : "hca_object";
      if (use.cgroup == "/") {
        return fmt::format("From the host, raise `{}` of {} to {} in the `rdma.max` of this container.", key,
                           use.device, raised(use));
      }
      return fmt::format("Raise it: `echo {} > {}` (on cgroup v1, under /sys/fs/cgroup/rdma).",
                         quoted(fmt::format("{} {}={}", use.device, key, raised(use))),
                         quoted("/sys/fs/cgroup" + use.cgroup + "/rdma.max"));
    }
    case LimitKind::Memlock:
      return memlock_fix(owner);
    case LimitKind::OpenFiles:
      return fmt::format(
          "Run `ulimit -n {0}` before the program, or set `LimitNOFILE={0}` in the unit that starts it.",
          raised(use));
    case LimitKind::MapCount:
      return fmt::format("Run `sysctl -w vm.max_map_count={}`.", raised(use));
    case LimitKind::Memory:
      return use.cgroup.empty()
                 ? "Use fewer ranks on this host, shorter queues, or a transport with fewer QPs (UD, XRC or "
                   "DC)."
                 : "Raise the job's memory limit (`resources.limits.memory`, `--mem` or `MemoryMax=`), "
                   "or use shorter queues.";
  }
  return {};
}

std::string problem_text(const Problem& problem) {
  const std::string place = problem.subject.empty() ? "" : " (" + problem.subject + ")";
  return fmt::format("{}{}: {}. This costs some of: {}.", name_of(problem.collector), place, problem.message,
                     info_of(problem.collector).gives);
}

std::string problem_fix(const Problem& problem) {
  switch (problem.cause) {
    case Cause::Denied:
      return std::string(privilege_fix(problem));
    case Cause::Absent:
      return std::string(absence_fix(problem));
    case Cause::Stuck:
      return "Look in `dmesg` for a hung adapter or task. The read is tried again once it returns.";
    case Cause::Budget:
      return "None is needed: the agent holds back to spare the jobs. Where time or firmware commands ran "
             "out, `sample.budget` or `sample.firmware_commands` allows more.";
    case Cause::Deferred:
      return "None is needed: they are read once there is room. `limits` in the config file can give them "
             "sooner.";
    case Cause::Malformed:
      if (problem.collector == Collector::Debugfs)
        return "Reload the driver when the node is idle. Until then UARs are counted from mappings.";
      return "If it lasts, report it with the file from `verbscope snapshot FILE`.";
    case Cause::Io:
      return "Look in `dmesg`. If it lasts, report it with the file from `verbscope snapshot FILE`.";
  }
  return {};
}

}  // namespace verbscope
