// The compiled BPF program.
#pragma once

#include <cstddef>
#include <span>

namespace verbscope {

// Empty in a build without clang.
std::span<const std::byte> failures_bpf_program();

}  // namespace verbscope
