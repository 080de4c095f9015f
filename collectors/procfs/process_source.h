// The processes that use RDMA: which of their files are due, and what was last read from each.
#pragma once

#include <map>
#include <set>

#include "collectors/discovery/discovery.h"
#include "collectors/procfs/holder_finder.h"
#include "collectors/procfs/mappings.h"
#include "collectors/procfs/process.h"
#include "collectors/procfs/shared_files.h"

namespace verbscope {

class ProcessReader {
 public:
  ProcessReader(const SamplerOptions& options, Jobs& jobs)
      : options_(options), jobs_(jobs), finder_(options, jobs) {}

  void set_nodes(const std::vector<DeviceAddress>& addresses);

  // Finds the holders of the devices just read, and reads their cheap files.
  // Returns the devices on which a holder's pinned memory has moved since it was last read.
  std::set<std::string> read_holders(const std::vector<Device*>& freshly_read,
                                     const std::vector<Device>& all);

  // Reads what is dear, and fills in the devices' totals.
  std::vector<Process> finish_sample(std::vector<Device>& devices);

 private:
  // What is dear to read, kept until its key changes.
  template <class T>
  struct Kept {
    std::optional<Fingerprint> key;
    TimePoint at;
    Result<T> value = fail(Cause::Budget, "the time budget ran out before all processes were read");
  };

  struct Tracked {
    ProcessReading reading;
    std::map<std::string, uint64_t> listed_contexts;  // By each device on which netlink names it.
    Fingerprint queues;
    uint64_t mrs = 0;
    Kept<Descriptors> descriptors;
    FileShares files;
    Kept<Mappings> mappings;
    uint64_t mapped_at_size = 0;
  };

  void read_cheap_files(const std::set<Pid>& pids);
  void drop_the_departed(const std::vector<Device*>& devices) const;
  void take_holdings(const std::vector<Device>& devices);
  bool read_due_descriptors();
  void share_files(bool descriptors_changed);
  std::vector<WantedNode> wanted_nodes(const Tracked& tracked) const;
  void read_due_mappings(bool uars_changed);
  Process describe(const Tracked& tracked);

  // Queues a read that is dear. Past the budget it leaves `kept` due and unknown.
  template <class T, class Read>
  void queue_dear(const std::string& file, Pid pid, Kept<T>& kept, const Fingerprint& key,
                  const Budget& budget, Read read);

  const SamplerOptions& options_;
  Jobs& jobs_;
  HolderFinder finder_;
  std::shared_ptr<const DeviceNames> names_ = std::make_shared<DeviceNames>();
  std::map<std::string, std::string> node_names_;  // By device.
  std::map<Pid, Tracked> tracked_;
  uint64_t nodes_version_ = 0;
  uint64_t searches_ = 0;
  bool may_search_ = true;  // Once a sample.
  Fingerprint holders_;
  Fingerprint firmware_uars_;
};

}  // namespace verbscope
