#include "collectors/host/host.h"

#include <unistd.h>

#include "collectors/base/files.h"
#include "collectors/base/text.h"

namespace verbscope {
namespace {

// What only matters with a device is read only `with_devices`.
Partial<Host> read_host(const std::string& procfs, bool with_devices) {
  Partial<Host> reading;
  Host& host = reading.value;
  const auto keep = [&](const auto& result) {
    if (!result) reading.errors.push_back(result.error());
    return if_known(result);
  };
  host.name = read_attribute(procfs + "/sys/kernel/hostname").value_or("");
  if (!with_devices) return reading;

  host.boot_id = read_attribute(procfs + "/sys/kernel/random/boot_id").value_or("");
  host.max_map_count = keep(read_number(procfs + "/sys/vm/max_map_count"));
  host.available_memory_bytes =
      bytes_after(keep(read_file(procfs + "/meminfo")).value_or(""), "MemAvailable:");
  return reading;
}

class HostSource final : public Source {
 public:
  void read(Sample& sample) override {
    Host& host = sample.snapshot.host;
    host.page_bytes = page_bytes();
    sample.read(
        {},
        [procfs = sample.options.paths.procfs, with_devices = !sample.devices.empty()] {
          return read_host(procfs, with_devices);
        },
        // One by one, as the drivers' sources fill in other fields.
        [&host](Host found) {
          host.name = std::move(found.name);
          host.boot_id = std::move(found.boot_id);
          host.max_map_count = found.max_map_count;
          host.available_memory_bytes = found.available_memory_bytes;
        });
  }
};

}  // namespace

SourceType host_source() { return source_type<HostSource>(Collector::Procfs); }

uint64_t page_bytes() { return static_cast<uint64_t>(getpagesize()); }

}  // namespace verbscope
