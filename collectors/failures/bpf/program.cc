#include "collectors/failures/bpf/program.h"

#ifdef VERBSCOPE_HAS_BPF
#include <failures.skel.h>
#endif

namespace verbscope {

std::span<const std::byte> failures_bpf_program() {
#ifdef VERBSCOPE_HAS_BPF
  size_t bytes = 0;
  const void* start = failures_bpf__elf_bytes(&bytes);
  return {static_cast<const std::byte*>(start), bytes};
#else
  return {};
#endif
}

}  // namespace verbscope
