// Lists of nodes as Slurm writes them: "node[001-016,018],login1".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace verbscope {

inline constexpr size_t kMostHosts = 16384;

// The names in the order of the list, each once. Whatever follows the brackets stays, as a ":PORT" does.
Result<std::vector<std::string>> expand_hostlist(std::string_view list);

// Sorted, and each name once.
std::string hostlist_text(std::vector<std::string> names);

}  // namespace verbscope
