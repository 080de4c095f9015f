#include "analysis/advice/wording.h"

#include <fmt/core.h>

#include <cmath>

namespace verbscope {

namespace {

// Rounded down, so that 100% means full.
std::string percent_text(double ratio) { return fmt::format("{:.0f}%", std::floor(ratio * 100 + 1e-9)); }

}  // namespace

std::string bytes_text(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, value >= 100 || value == std::floor(value) ? 0 : 1,
                     kUnits.at(unit));
}

std::string_view plural_of(Resource resource) {
  switch (resource) {
    case Resource::Context:
      return "contexts";
    case Resource::Uar:
      return "UARs";
    case Resource::Pd:
      return "PDs";
    case Resource::Cq:
      return "CQs";
    case Resource::Qp:
      return "QPs";
    case Resource::Srq:
      return "SRQs";
    case Resource::Mr:
      return "MRs";
    case Resource::CmId:
      return "CM ids";
    case Resource::Ah:
      return "address handles";
  }
  return {};
}

std::string count_text(uint64_t count, Resource resource) {
  auto noun = plural_of(resource);
  if (count == 1) noun.remove_suffix(1);
  return fmt::format("{} {}", count, noun);
}

std::string amount_text(const LimitUse& use, uint64_t amount) {
  return use.is_in_bytes() ? bytes_text(amount) : std::to_string(amount);
}

std::string_view subject_of(const LimitUse& use) {
  if (use.resource) return plural_of(*use.resource);
  switch (use.kind) {
    case LimitKind::Uar:
      return "UARs";
    case LimitKind::Device:
      return "registered";
    case LimitKind::CgroupHandles:
      return "contexts";
    case LimitKind::CgroupObjects:
      return "objects";
    case LimitKind::Memlock:
      return "pinned";
    case LimitKind::OpenFiles:
      return "open files";
    case LimitKind::MapCount:
      return "mappings";
    case LimitKind::Memory:
      return "memory";
  }
  return {};
}

std::string use_text(const LimitUse& use) {
  const Quota quota = use.quota.value_or(Quota());
  return fmt::format("{} of {} {}{} ({})", amount_text(use, quota.used), amount_text(use, quota.limit),
                     subject_of(use), use.device.empty() ? "" : " on " + use.device,
                     percent_text(use.ratio()));
}

std::string duration_text(double seconds) {
  constexpr auto kUnits =
      std::to_array<std::pair<double, std::string_view>>({{86400, "day"}, {3600, "hour"}, {60, "minute"}});
  for (const auto& [length, name] : kUnits) {
    if (seconds >= 2 * length) return fmt::format("{:.0f} {}s", std::floor(seconds / length), name);
  }
  const double whole = std::floor(std::max(seconds, 0.0));
  return fmt::format("{:.0f} second{}", whole, whole == 1 ? "" : "s");
}

std::string no_device_text(bool all_devices_excluded) {
  if (!all_devices_excluded) return "No RDMA device was found.";
  return "Every RDMA device is left out by `devices.include` or `devices.exclude`. A pattern must match a "
         "whole name, as `mlx5_*` does.";
}

}  // namespace verbscope
