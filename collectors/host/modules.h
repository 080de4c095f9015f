// Which kernel modules belong to RDMA.
#pragma once

#include <set>
#include <string>

namespace verbscope {

using ModuleNames = std::set<std::string, std::less<>>;

// The usual ones, loaded or not, and every loaded one that uses the RDMA core.
ModuleNames list_rdma_modules(const std::string& sysfs);

}  // namespace verbscope
