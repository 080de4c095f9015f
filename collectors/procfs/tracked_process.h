// What is remembered about a process that uses RDMA, and what follows from that.
#pragma once

#include <map>

#include "collectors/procfs/mappings.h"
#include "collectors/procfs/process.h"
#include "collectors/procfs/shared_files.h"
#include "collectors/sampling/cached.h"

namespace verbscope {

using UverbsNames = std::map<std::string, std::string>;  // Such as "uverbs0", by device.

struct TrackedProcess {
  ProcessReading reading;  // Of the cheap files, in this sample.

  // What netlink says it holds, in this sample.
  std::map<std::string, uint64_t> listed_contexts;  // By each device on which netlink names it.
  Fingerprint queues;
  uint64_t mrs = 0;
  Count counted_mappings;  // By the census, for which `maps` need not be read.

  // The expensive files are read when its objects change. The periods catch what does not show in those: a
  // GPU that is opened later, or mappings that are split, as fork protection does, with no change in their
  // size.
  Cached<Descriptors> descriptors{{std::chrono::minutes(5), std::chrono::minutes(1)}};
  Cached<Mappings> mappings{every(std::chrono::minutes(1))};
  uint64_t virtual_bytes_when_mapped = 0;
  FileShares files;

  // The devices whose mappings are its own to account for.
  std::vector<WantedUverbs> wanted_uverbs(const UverbsNames& names, const std::string& procfs) const;

  Process describe(const UverbsNames& names) const;

  // As a forked child does, or a process whose opening thread has exited.
  bool has_more_files_than_contexts() const;
};

}  // namespace verbscope
