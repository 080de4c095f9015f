// Which verbs descriptors are copies of another holder's, as those of a forked child are.
#pragma once

#include <vector>

#include "collectors/procfs/descriptors.h"

namespace verbscope {

struct FileHolder {
  Pid pid = 0;
  Pid live_thread = 0;
  Pid parent = 0;
  std::vector<OpenUverbs> uverbs;
};

struct FileShare {
  uint64_t own = 0;
  uint64_t inherited = 0;
  Pid inherited_from = 0;
};

using FileShares = std::map<std::string, FileShare>;  // By device.

// An open file goes to the first of `holders` that has it. The result has an entry for each holder.
// `compare` is compare_files(), or null to go by the parents alone.
std::vector<FileShares> share_out_files(const std::vector<FileHolder>& holders,
                                        decltype(&compare_files) compare);

}  // namespace verbscope
