#include "analysis/drivers/mlxconfig.h"

#include <fmt/core.h>

#include <bit>

namespace verbscope {

std::optional<Fix> larger_bar_fix(const Identity& identity, Count bar_bytes, const BarSetting& setting,
                                  uint64_t factor) {
  if (!bar_bytes) return std::nullopt;
  // Five times 8 MiB takes 3 + 3 = 6, which is 64 MiB.
  const uint64_t present = minus(std::bit_width(*bar_bytes >> 20), 1);
  if (present >= setting.most) return Fix{"The BAR is already as large as is known to work."};
  const uint64_t wanted = minus(std::bit_width(*bar_bytes >> 20) + std::bit_width(factor - 1), 1);
  const bool is_vf = identity.is_virtual_function();
  return Fix{
      "If all of the load is needed, enlarge the adapter's BAR and reboot:",
      fmt::format("mlxconfig -d {} set {}={}", is_vf ? "PF" : shell_word(identity.pci_address), setting.name,
                  std::clamp(wanted, setting.least, setting.most)),
      fmt::format(
          "{}. {}The host must have the MMIO space for it, which with SR-IOV is that of all functions "
          "together. In the package mstflint, the command is `mstconfig`.",
          is_vf ? ". Run it on the host, with the address of this VF's physical function" : "",
          wanted > setting.most ? "That is the largest size known to work, and may still be too small. "
                                : "")};
}

}  // namespace verbscope
