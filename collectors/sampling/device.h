// A device as the sampler follows it: where it can be read, and what each source remembers about it.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <typeindex>
#include <vector>

#include "model/snapshot.h"

namespace verbscope {

// Named, never held open: a held namespace would outlive its pod and keep the device from returning.
struct NetworkNamespace {
  std::string path;  // Empty for the agent's own.
  uint64_t inode = 0;
  std::string sysfs;  // As a process inside sees it, if there is one.

  bool is_own() const { return path.empty(); }
};

struct NetlinkDevice {
  uint32_t index = 0;
  std::string name;
  std::string firmware;
  bool is_sub_device = false;
};

// The character device through which programs open an RDMA device.
struct Uverbs {
  std::string name;    // Such as "uverbs0".
  std::string folder;  // In class/infiniband_verbs.
  uint64_t inode = 0;  // Of that folder.
  std::string device;
  dev_t number = 0;
};

// One of a process's descriptors of such a device.
struct OpenUverbs {
  std::string device;
  int descriptor = 0;
  uint64_t inode = 0;
};

struct DeviceAddress {
  std::string name;
  Count inode;              // In the agent's class/infiniband. It survives a rename, but not a driver reload.
  std::string folder;       // In any class/infiniband. Empty if no sysfs shows it.
  std::string parent;       // The folder of its PCI function or other parent.
  std::string parent_name;  // Such as "0000:3b:00.0".
  std::string parent_folder;  // As `parent`, by a path that outlasts the device.
  std::optional<Uverbs> uverbs;
  NetworkNamespace network_namespace;
  Result<NetlinkDevice> netlink = fail(ErrorKind::Absent, "RDMA netlink does not list the device");
  std::string netlink_driver;

  // A device in another network namespace shows in the agent's sysfs by its uverbs folder alone.
  uint64_t sysfs_inode() const { return inode ? *inode : uverbs ? uverbs->inode : 0; }

  // A path that exists only as long as the device does.
  const std::string& proof_of_life() const { return uverbs ? uverbs->folder : folder; }
};

// Lives as long as the device does, through renames and moves between network namespaces.
class TrackedDevice {
 public:
  explicit TrackedDevice(uint64_t new_id) : id(new_id) {}

  // A source's own memory of the device, made at the first call. Each source has a State type of its own.
  template <class State>
  State& state() {
    auto& slot = states_[typeid(State)];
    if (!slot) slot = std::make_shared<State>();
    return *static_cast<State*>(slot.get());
  }

  const uint64_t id;  // Never 0, and never given out twice.
  DeviceAddress address;

  bool was_in_use = false;  // By programs, in the last sample and in every poll since.
  std::vector<Pid> users;   // In that sample.
  bool is_lost = false;     // The device was not at its address, and is to be located anew.
  uint64_t moves_of_pins =
      0;  // Rises when a holder's pinned memory changes, as when one MR replaces another.

 private:
  std::map<std::type_index, std::shared_ptr<void>> states_;
};

}  // namespace verbscope
