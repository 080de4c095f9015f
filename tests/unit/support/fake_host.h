// The sysfs and procfs of a host whose kernel has no RDMA netlink.
#pragma once

#include "collectors/sampling/options.h"
#include "collectors/snapshot/snapshot.h"
#include "tests/unit/support/tree.h"

namespace verbscope {

// Beyond any real pid.
inline constexpr Pid kFakePid = 5'000'000;

class FakeHost : public Tree {
 public:
  FakeHost();

  SamplerOptions options() const;

  // Returns its folder. Its BARs 0 and 2 have 1 MiB and 8 MiB.
  std::string add_device(const std::string& name, const std::string& module);

  // It has the first device open, as many times as it has contexts.
  void start(Pid pid, const std::string& comm, int contexts, const std::string& cgroup = "/",
             int start_ticks = 100) const;

 private:
  int devices_ = 0;
};

}  // namespace verbscope
