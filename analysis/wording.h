// Figures and limits in words for people.
#pragma once

#include <string>

#include "analysis/selection.h"

namespace verbscope {

// "67%". It is rounded down, so that 100% means full.
std::string percent_text(double ratio);

// Whether it is known, and would be shown as 0%.
inline bool is_negligible(const LimitUse& use) { return use.quota && use.ratio() < 0.01; }

// "1.5 MiB"
std::string bytes_text(uint64_t bytes);

// "QPs"
std::string_view plural_of(Resource resource);

// The same for a sentence that may be the first to name it: "doorbell pages (UARs)".
std::string_view explained_plural_of(Resource resource);

// "1 QP", "2 QPs"; "1 process", "2 processes"
std::string count_text(uint64_t count, Resource resource);
std::string count_text(uint64_t count, std::string_view noun);

// "a, b and c". Beyond `most` items, "a, b and 7 more".
std::string list_text(const std::vector<std::string>& items, size_t most = 6);

// "Slurm job 42 (8 MiB)", and for a name that has brackets already, "pod a/b (main, 8 MiB)".
std::string with_remark(std::string name, std::string_view remark);

// "Slurm job 42 (user alice)"
std::string owner_text(const OwnerReport& owner);

// For a sentence, "locked memory (ulimit -l)", and for a table, "ulimit -l".
std::string_view limit_name(LimitKind kind);
std::string_view short_limit_name(LimitKind kind);

// A count or a size, whichever the limit limits.
std::string amount_text(const LimitUse& use, uint64_t amount);

// What the limit limits: "UARs", "open files".
std::string_view subject_of(const LimitUse& use);

// "602 of 896 UARs on mlx4_0 (67%)"
std::string use_text(const LimitUse& use);

// "3 minutes"
std::string duration_text(double seconds);

// "job 42 and uid 1000 on mlx5_0"
std::string filter_text(const Filter& filter);

std::string no_device_text(bool all_devices_excluded);

}  // namespace verbscope
