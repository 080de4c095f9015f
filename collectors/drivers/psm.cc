// Omni-Path (hfi1) and TrueScale (qib). Their PSM libraries take hardware contexts, which are not verbs
// contexts, and of which sysfs gives the number (`nctxts`) and how many are free (`nfreectxts`).
#include "base/files.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

class PsmSource final : public Source {
 public:
  void count(Sample& sample) override {
    for (const auto& [tracked, facts] : sample.devices) {
      const Count limit = facts.identity.hardware_context_limit;
      if (!limit) continue;
      sample.read(
          {.what = "nfreectxts", .device = &tracked},
          [path = tracked.address.folder + "/nfreectxts"] { return read_number(path); },
          [&now = facts.now, all = *limit](uint64_t free) { now.hardware_contexts = minus(all, free); });
    }
  }

  // The hooks know nothing of these contexts.
  void look_for_change(Sample& sample) override { sample.is_brief &= !has_psm(sample); }

  void poll(Sample& sample) override {
    sample.may_rest &= !has_psm(sample);
    count(sample);
  }

 private:
  static bool has_psm(const Sample& sample) {
    return std::ranges::any_of(sample.snapshot.devices, [](const Device& device) {
      return device.identity.hardware_context_limit.has_value();
    });
  }
};

}  // namespace

SourceType psm_source() { return source_type<PsmSource>(Collector::Sysfs); }

}  // namespace verbscope
