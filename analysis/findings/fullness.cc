#include "analysis/findings/fullness.h"

#include <fmt/core.h>

#include "analysis/causes/causes.h"
#include "analysis/drivers/driver.h"
#include "analysis/history/summary.h"

namespace verbscope {

bool is_full_by_design(const LimitUse& use, const DeviceReport& device) {
  return use.resource && device.driver->is_meant_to_be_used_up(*use.resource);
}

bool is_all_but_full(LimitUse use, const DeviceReport& device) {
  if (device.is_idle() || device.seconds_since_calibration == 0.0) return false;
  if (use.quota && use.resource)
    use.quota = quota_of(use.quota->used, device.resources[*use.resource].stated_limit);
  // Where a context takes several UARs, a small BAR has room for no more well below the critical ratio.
  return use.ratio() >= kCriticalRatio ||
         (use.kind == LimitKind::Uar && use.quota && use.room() < device.uars_per_context);
}

Fullness fullness_of(const Report& report) {
  constexpr double kTypicalLimit = 1e5;
  Fullness fullness;
  const auto note = [&](const LimitUse& limit, const std::string& owner) {
    if (limit.ratio() < report.near) return;
    fullness.score += limit.ratio();
    fullness.limit_is_near = true;
    const std::string key = fmt::format("{} {} {} {}", name_of(limit.kind), limit.device,
                                        limit.resource ? name_of(*limit.resource) : "", owner);
    fullness.incidents[key] = {
        .device = limit.device, .cause = std::string(name_of(limit.kind)), .score = limit.ratio()};
  };
  for (const DeviceReport& device : report.devices) {
    for (const Figure& figure : device.resources.values) {
      const double limit =
          figure.limit ? std::clamp(static_cast<double>(*figure.limit), 1.0, kTypicalLimit) : kTypicalLimit;
      fullness.score += static_cast<double>(figure.used.value_or(0)) / limit;
    }
    for (const LimitUse& limit : device.limits) {
      if (!is_full_by_design(limit, device)) note(limit, "");
    }
  }
  // An owner's other figures, such as its open files, drift without any RDMA cause.
  // They count only when near.
  for (const OwnerReport& owner : report.owners) {
    for (const LimitUse& limit : owner.limits) note(limit, owner.owner.describe());
  }
  for (const FailureGroup& group : group_failures(report.recent.events)) {
    const Event& failure = *group.first;
    // What was held at the time explains neither a broken connection nor a note, and they must not push out
    // the moments that a limit explains.
    const bool is_connections = failure.is_of_a_connection() && !failure.limit_kind();
    if (rule_of(failure) == nullptr || is_connections || severity_of(failure) == Severity::Info) continue;
    // The groups come newest first. An owner that fails again has its moment replaced, and takes up no other.
    const std::string key =
        fmt::format("failed {} {} {}", failure.cause, failure.device, failure.owner.describe());
    fullness.incidents.try_emplace(key, Incident{failure.device, failure.cause, true, failure.time});
  }
  return fullness;
}

}  // namespace verbscope
