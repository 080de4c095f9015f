#include "collectors/host/firmware_lines.h"

#include "base/text.h"

namespace verbscope {
namespace {

struct Phrase {
  std::string_view words;
  FirmwareState state;
};

// From health.c, cmd.c and main.c in drivers/net/ethernet/mellanox/mlx5/core. An orderly reset or unload logs
// none of the faults.
constexpr auto kMlx5Phrases = std::to_array<Phrase>({
    {"timeout. Will cause a leak of a command resource", FirmwareState::Late},
    {"device's health compromised", FirmwareState::Silent},
    {"Fatal error ", FirmwareState::Failed},
    {"health recovery failed", FirmwareState::Failed},
    {"health recovery flow aborted", FirmwareState::Failed},
    {"Driver is in error state", FirmwareState::Failed},
    {"health recovery succeeded", FirmwareState::Started},
    {"firmware version: ", FirmwareState::Started},
});

// From catas.c and cmd.c in drivers/net/ethernet/mellanox/mlx4. The PCI core logs the bandwidth whenever
// mlx4_load_one has got the firmware running.
constexpr auto kMlx4Phrases = std::to_array<Phrase>({
    {" timed out (go bit not cleared)", FirmwareState::Late},
    {"Internal error detected", FirmwareState::Failed},
    {"device is going to be reset", FirmwareState::Failed},
    {"mlx4_restart_one was ended, ret=-", FirmwareState::Failed},
    {"mlx4_restart_one was ended, ret=0", FirmwareState::Started},
    {"available PCIe bandwidth", FirmwareState::Started},
});

}  // namespace

// "mlx5_core 0000:41:00.0: poll_health:825:(pid 0): device's health compromised - reached miss count"
std::optional<FirmwareNotice> parse_firmware_line(std::string_view line) {
  constexpr size_t kMostKept = 256;
  if (!line.starts_with("mlx")) return std::nullopt;
  const std::string_view driver = take_word(line);
  const std::string_view function = take_word(line);
  if (!function.ends_with(':')) return std::nullopt;
  // A page may not show the pid.
  if (const size_t end = line.find("): "); end != std::string_view::npos && contains(line, "(pid "))
    line.remove_prefix(end + 3);

  if (contains(line, "Live patch")) return std::nullopt;  // It gives a version, and restarts nothing.

  const auto first_of = [&](const auto& phrases) -> std::optional<FirmwareNotice> {
    for (const auto& [words, state] : phrases) {
      if (!contains(line, words)) continue;
      return FirmwareNotice{.state = state,
                            .function = std::string(function.substr(0, function.size() - 1)),
                            .log_line = std::string(trim(line).substr(0, kMostKept))};
    }
    return std::nullopt;
  };
  if (driver == "mlx4_core") return first_of(kMlx4Phrases);
  return driver == "mlx5_core" || driver == "mlx5_core.sf" ? first_of(kMlx5Phrases) : std::nullopt;
}

}  // namespace verbscope
