// Loads the census's BPF program with libbpf, and runs it.
#pragma once

#include "collectors/sampling/options.h"
#include "collectors/sampling/platform.h"

namespace verbscope {

// Its errors have the cause Unavailable.
Result<std::shared_ptr<Census>> load_census(const SamplerOptions& options);

}  // namespace verbscope
