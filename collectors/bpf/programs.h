// The compiled BPF programs. Both are empty in a build without clang.
#pragma once

#include <cstddef>
#include <span>

namespace verbscope {

std::span<const std::byte> failures_bpf_program();
std::span<const std::byte> census_bpf_program();

}  // namespace verbscope
