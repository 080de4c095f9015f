#include "collectors/host/host.h"

#include <unistd.h>

#include "collectors/base/files.h"
#include "collectors/base/text.h"

namespace verbscope {

uint64_t page_bytes() { return static_cast<uint64_t>(getpagesize()); }

Partial<Host> read_host(const Paths& paths, bool with_devices) {
  Partial<Host> reading{.value = {.page_bytes = page_bytes()}};
  Host& host = reading.value;
  const auto keep = [&](const auto& result) {
    if (!result) reading.errors.push_back(result.error());
    return if_known(result);
  };
  host.name = read_attribute(paths.procfs + "/sys/kernel/hostname").value_or("");
  if (!with_devices) return reading;

  host.max_map_count = keep(read_number(paths.procfs + "/sys/vm/max_map_count"));
  const std::string memory = keep(read_file(paths.procfs + "/meminfo")).value_or("");
  host.available_memory_bytes = bytes_after(memory, "MemAvailable:");
  host.mlx4_en_loaded = exists(paths.sysfs + "/module/mlx4_en");
  host.mlx4_4k_uar =
      read_attribute(paths.sysfs + "/module/mlx4_core/parameters/enable_4k_uar").value_or("") == "Y";
  return reading;
}

Count read_verbs_references(const Paths& paths) {
  return if_known(read_number(paths.sysfs + "/module/ib_uverbs/refcnt"));
}

}  // namespace verbscope
