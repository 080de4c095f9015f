// The firmware setting that sizes the BAR of an mlx4 or mlx5 adapter.
#pragma once

#include "analysis/drivers/driver.h"

namespace verbscope {

// Its value is the logarithm of the size in MiB.
struct BarSetting {
  std::string_view name;
  uint64_t least;  // Never below the firmware's default.
  uint64_t most;   // The largest that sites are known to run with. A host may not boot with a BAR that is too
                   // large.
};

// For a BAR that is `factor` times as large, as far as that is safe. Empty if its size is not known.
std::optional<Fix> larger_bar_fix(const Identity& identity, Count bar_bytes, const BarSetting& setting,
                                  uint64_t factor);

}  // namespace verbscope
