#include "collectors/netlink/network_namespace.h"

#include <sched.h>
#include <sys/stat.h>

#include <cerrno>
#include <future>
#include <set>

#include "base/files.h"
#include "collectors/procfs/process.h"

namespace verbscope {

Result<std::vector<NetworkNamespace>> list_network_namespaces(const std::string& procfs) {
  const auto pids = list_pids(procfs);
  if (!pids) return fail(pids.error());
  std::set<Count> seen{inode_of("/proc/self/ns/net"), std::nullopt};
  std::vector<NetworkNamespace> spaces;
  const auto consider = [&](const std::string& path, const std::string& sysfs) {
    const Count inode = inode_of(path);
    if (seen.insert(inode).second) spaces.push_back({path, inode.value_or(0), sysfs});
  };
  for (const Pid pid : *pids) {
    const std::string folder = process_folder(procfs, pid);
    consider(folder + "/ns/net", folder + "/root/sys");
  }
  // A namespace with no process in it lives on as a mount.
  for (const std::string& folder : {procfs + "/1/root/run/netns/", std::string("/run/netns/")}) {
    for (const auto& entry : entries_or_none(folder)) {
      consider(folder + entry.name, "");
    }
  }
  return spaces;
}

Result<void> run_inside(const NetworkNamespace& where, const std::function<void()>& work) {
  if (where.is_own()) {
    work();
    return {};
  }
  const auto file = open_file(where.path);
  struct stat status {};
  if (!file || fstat(file->get(), &status) != 0 || status.st_ino != where.inode) {
    return fail(ErrorKind::Absent, "the way into the device's network namespace is gone");
  }
  // The thread ends inside, so no thread of the agent has to find its way back.
  const auto enter = [&]() -> Result<void> {
    if (setns(file->get(), CLONE_NEWNET) != 0) return fail_errno(errno, "enter", "another network namespace");
    work();
    return {};
  };
  return std::async(std::launch::async, enter).get();
}

Result<void> run_with_netlink(const NetworkNamespace& where, const std::string& proof_of_life,
                              const std::function<void()>& work) {
  bool is_alive = false;
  const auto ran = run_inside(where, [&] {
    is_alive = exists(proof_of_life);
    if (is_alive) work();
  });
  return ran && !is_alive ? fail(ErrorKind::Absent, "the device is no longer in sysfs") : ran;
}

Result<Netlink> open_netlink(const NetlinkOpener& open, const NetworkNamespace& where,
                             const std::string& proof_of_life) {
  Result<std::unique_ptr<NetlinkChannel>> channel;
  if (const auto ran = run_with_netlink(where, proof_of_life, [&] { channel = open(); }); !ran)
    return fail(ran.error());
  if (!channel) return fail(channel.error());
  return Netlink(std::move(*channel));
}

}  // namespace verbscope
