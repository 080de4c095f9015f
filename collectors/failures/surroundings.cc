// Reads what may explain a failure that has just happened.
#include "base/files.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

// These lend a GPU's pages to the RDMA drivers. AMD's own driver has that built in.
bool has_peer_memory_module(const std::string& sysfs) {
  return std::ranges::any_of(std::array{"nvidia_peermem", "nv_peer_mem", "efa_nv_peermem", "amdp2p"},
                             [&](const char* module) { return exists(sysfs + "/module/" + module); });
}

class SurroundingsSource final : public Source {
  void complete(Sample& sample, const Plan& /*plan*/) override {
    if (!sample.snapshot.calls) return;
    for (FailedCall& call : sample.snapshot.calls->failed) {
      if (call.resource == name_of(Resource::Mr))
        call.surroundings.has_peer_memory_module = has_peer_memory_module(sample.options.paths.sysfs);
    }
  }
};

}  // namespace

SourceType surroundings_source() { return source_type<SurroundingsSource>(Collector::Failures); }

}  // namespace verbscope
