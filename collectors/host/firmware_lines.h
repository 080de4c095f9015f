// The kernel log lines in which mlx5 and mlx4 tell that an adapter's firmware has stopped, or runs again.
#pragma once

#include <optional>
#include <string_view>

#include "model/device_signs.h"

namespace verbscope {

// It has no device and no times yet.
std::optional<FirmwareNotice> parse_firmware_line(std::string_view line);

}  // namespace verbscope
