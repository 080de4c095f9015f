#include "analysis/drivers/mlxconfig.h"

#include <fmt/core.h>

#include <bit>

namespace verbscope {

std::optional<Fix> larger_bar_fix(const Identity& identity, Count bar_bytes, std::string_view setting,
                                  uint64_t factor) {
  if (!bar_bytes) return std::nullopt;
  // The setting is the logarithm of the size in MiB: five times 8 MiB takes 3 + 3 = 6, which is 64 MiB.
  constexpr uint64_t kLeast = 3;
  const uint64_t doublings = std::bit_width(factor - 1);
  const uint64_t exponent = std::max(minus(std::bit_width(*bar_bytes >> 20) + doublings, 1), kLeast);
  const bool is_vf = identity.is_virtual_function();
  return Fix{"Open fewer contexts, or enlarge the BAR and reboot:",
             fmt::format("mlxconfig -d {} set {}={}", is_vf ? "PF" : shell_word(identity.pci_address),
                         setting, exponent),
             is_vf ? ", on the host, with the address of this VF's physical function." : "."};
}

}  // namespace verbscope
