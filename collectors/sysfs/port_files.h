// Reading a port's files, of which an adapter may refuse some.
#pragma once

#include <map>
#include <string>

#include "collectors/base/files.h"
#include "collectors/sampling/cached.h"

namespace verbscope {

// On some adapters each refused read writes to the kernel log, so such a file is retried ever more seldom.
class PortFiles {
 public:
  Result<std::string> read(const std::string& path, TimePoint now);

  // Makes every file due, as when a port has come up.
  void forget_refusals() { refused_.clear(); }

 private:
  std::map<std::string, Cached<std::string>> refused_;
};

}  // namespace verbscope
