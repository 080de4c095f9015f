#include "collectors/bpf/programs.h"

#ifdef VERBSCOPE_HAS_BPF
#include "collectors/objects/bpf/census.h"
// The skeletons name the types of their programs' variables.
#include <census.skel.h>
#include "collectors/failures/bpf/event.h"  // For the type of the settings.
//
#include <failures.skel.h>
#endif

namespace verbscope {

#ifdef VERBSCOPE_HAS_BPF
namespace {

std::span<const std::byte> embedded(const void* (*elf_bytes)(size_t*)) {
  size_t bytes = 0;
  const void* start = elf_bytes(&bytes);
  return {static_cast<const std::byte*>(start), bytes};
}

}  // namespace

std::span<const std::byte> failures_bpf_program() { return embedded(failures_bpf__elf_bytes); }
std::span<const std::byte> census_bpf_program() { return embedded(census_bpf__elf_bytes); }
#else
std::span<const std::byte> failures_bpf_program() { return {}; }
std::span<const std::byte> census_bpf_program() { return {}; }
#endif

}  // namespace verbscope
