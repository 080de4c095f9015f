// The firmware setting that sizes the BAR of an mlx4 or mlx5 adapter.
#pragma once

#include "analysis/fix.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

// For a BAR at least `factor` times as large. Empty if its size is not known.
std::optional<Fix> larger_bar_fix(const Identity& identity, Count bar_bytes, std::string_view setting,
                                  uint64_t factor);

}  // namespace verbscope
