// Figures and limits in words for people.
#pragma once

#include <string>

#include "analysis/report.h"

namespace verbscope {

// "1.5 MiB"
std::string bytes_text(uint64_t bytes);

// "QPs"
std::string_view plural_of(Resource resource);

// "1 QP", "2 QPs"
std::string count_text(uint64_t count, Resource resource);

// A count or a size, whichever the limit limits.
std::string amount_text(const LimitUse& use, uint64_t amount);

// What the limit limits: "UARs", "open files".
std::string_view subject_of(const LimitUse& use);

// "602 of 896 UARs on mlx4_0 (67%)"
std::string use_text(const LimitUse& use);

// "3 minutes"
std::string duration_text(double seconds);

std::string no_device_text(bool all_devices_excluded);

}  // namespace verbscope
