// The debug switches of RDMA modules that are on.
#pragma once

#include <vector>

#include "collectors/host/modules.h"
#include "collectors/sampling/options.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

class DebugSwitchReader {
 public:
  // Dynamic debug is a table of thousands of lines. It is read seldom, unless RDMA modules are logging.
  Partial<std::vector<DebugSwitch>> read(const Paths& paths, const ModuleNames& modules,
                                         bool modules_are_logging);

 private:
  ModuleNames listed_for_;
  Pace listing_;
  std::vector<DebugSwitch> parameters_;
  Pace dynamic_reading_;
  Partial<ModuleNames> dynamic_;
};

// The module, if a line of the dynamic debug table ("FILE:LINE [MODULE]FUNCTION =p FORMAT") prints.
std::string_view printing_module(std::string_view line);

}  // namespace verbscope
