#include "analysis/wording.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"

namespace verbscope {

std::string percent_text(double ratio) { return fmt::format("{:.0f}%", std::floor(ratio * 100 + 1e-9)); }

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

std::string_view explained_plural_of(Resource resource) {
  return resource == Resource::Uar ? "doorbell pages (UARs)" : plural_of(resource);
}

std::string count_text(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

std::string count_text(uint64_t count, Resource resource) {
  const std::string_view plural = plural_of(resource);
  return count_text(count, plural.substr(0, plural.size() - 1));
}

std::string list_text(const std::vector<std::string>& items, size_t most) {
  std::vector<std::string> shown = items;
  if (shown.size() > most) {
    shown.resize(most - 1);
    shown.push_back(fmt::format("{} more", items.size() - shown.size()));
  }
  if (shown.size() < 2) return shown.empty() ? "" : shown.front();
  return fmt::format("{} and {}", fmt::join(shown.begin(), shown.end() - 1, ", "), shown.back());
}

std::string with_remark(std::string name, std::string_view remark) {
  if (!name.ends_with(')')) return fmt::format("{} ({})", name, remark);
  name.pop_back();
  return fmt::format("{}, {})", name, remark);
}

std::string owner_text(const OwnerReport& owner) {
  if (owner.users.empty()) return owner.owner.describe();
  const std::string users = list_text({owner.users.begin(), owner.users.end()}, 3);
  return with_remark(owner.owner.describe(), (owner.users.size() == 1 ? "user " : "users ") + users);
}

std::string_view limit_name(LimitKind kind) {
  switch (kind) {
    case LimitKind::Uar:
      return "the adapter's doorbell pages (UARs)";
    case LimitKind::Device:
      return "the device's maximum";
    case LimitKind::CgroupHandles:
      return "the cgroup's contexts (hca_handle in rdma.max)";
    case LimitKind::CgroupObjects:
      return "the cgroup's RDMA objects (hca_object in rdma.max)";
    case LimitKind::Memlock:
      return "locked memory (ulimit -l)";
    case LimitKind::OpenFiles:
      return "open files (ulimit -n)";
    case LimitKind::MapCount:
      return "memory mappings (vm.max_map_count)";
    case LimitKind::Memory:
      return "free memory";
  }
  return {};
}

std::string_view short_limit_name(LimitKind kind) {
  switch (kind) {
    case LimitKind::Uar:
      return "device UARs";
    case LimitKind::Device:
      return "device maximum";
    case LimitKind::CgroupHandles:
    case LimitKind::CgroupObjects:
      return "cgroup rdma.max";
    case LimitKind::Memlock:
      return "ulimit -l";
    case LimitKind::OpenFiles:
      return "ulimit -n";
    case LimitKind::MapCount:
      return "vm.max_map_count";
    case LimitKind::Memory:
      return "free memory";
  }
  return {};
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
      return "locked";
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

std::string filter_text(const Filter& filter) {
  std::vector<std::string> parts;
  if (!filter.job.empty()) parts.push_back("job " + printable(filter.job));
  if (!filter.pod.empty()) parts.push_back("pod " + printable(filter.pod));
  if (!filter.pod_namespace.empty()) parts.push_back("the pods of " + printable(filter.pod_namespace));
  if (filter.uid) parts.push_back(fmt::format("uid {}", *filter.uid));
  if (filter.pid) parts.push_back(fmt::format("pid {}", *filter.pid));
  if (filter.devices.empty()) return list_text(parts);
  const std::string devices = printable(list_text({filter.devices.begin(), filter.devices.end()}));
  return parts.empty() ? devices : list_text(parts) + " on " + devices;
}

std::string no_device_text(bool all_devices_excluded) {
  if (!all_devices_excluded) return "No RDMA device was found.";
  return "Every RDMA device is left out by `devices.include` or `devices.exclude`. A pattern must match a "
         "whole name, as `mlx5_*` does.";
}

}  // namespace verbscope
