// ConnectX to ConnectX-3.
#include "base/files.h"
#include "collectors/sources.h"

namespace verbscope {
namespace {

// The two settings of the modules that change how many UARs are left for programs.
class Mlx4Source final : public Source {
 public:
  void read(Sample& sample) override {
    const auto is_mlx4 = [](const SampledDevice& device) { return device.facts.identity.driver == "mlx4"; };
    if (sample.is_brief || std::ranges::none_of(sample.devices, is_mlx4)) return;
    const auto read_settings = [modules = sample.options.paths.sysfs + "/module/"] {
      return Result<Settings>(
          {.has_ethernet_module = exists(modules + "mlx4_en"),
           .has_4k_uars =
               read_attribute(modules + "mlx4_core/parameters/enable_4k_uar").value_or("") == "Y"});
    };
    sample.read({.what = "mlx4_core"}, read_settings, [&host = sample.snapshot.host](Settings settings) {
      host.mlx4_en_loaded = settings.has_ethernet_module;
      host.mlx4_4k_uar = settings.has_4k_uars;
    });
  }

 private:
  struct Settings {
    bool has_ethernet_module = false;
    bool has_4k_uars = false;
  };
};

}  // namespace

SourceType mlx4_source() { return source_type<Mlx4Source>(Collector::Sysfs); }

}  // namespace verbscope
