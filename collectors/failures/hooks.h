// Loads and attaches the BPF program, with libbpf.
#pragma once

#include "collectors/sampling/platform.h"

namespace verbscope {

// Its errors have the cause Unavailable.
Result<std::unique_ptr<FailureHooks>> attach_failure_hooks(const SamplerOptions& options);

}  // namespace verbscope
