#include "analysis/advice/fit_advice.h"

#include <fmt/core.h>

#include "analysis/advice/fixes.h"
#include "analysis/advice/wording.h"

namespace verbscope {
namespace {

template <class T>
void add_once(std::vector<T>& all, T one) {
  if (one != T() && std::ranges::count(all, one) == 0) all.push_back(std::move(one));
}

// Why a known limit's figures may be off.
std::string doubt_about(const FitLimit& limit, bool is_tightest, const Report& now) {
  if (limit.need_is_upper_bound)
    return "The need in bytes is an upper bound: the process's SRQ buffers cannot be told from its QPs'.";
  const LimitUse& use = limit.use;
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, use.device);
  if (device == nullptr || !use.resource) return {};
  const Figure& figure = device->resources[*use.resource];
  if (figure.refusals > 0U && figure.basis != Basis::Configured && figure.basis != Basis::Observed) {
    return fmt::format("The firmware of {} has refused {}, so there may be less room than this.",
                       device->name, count_text(*figure.refusals, *use.resource));
  }
  const bool is_bound = is_tightest && use.kind == LimitKind::Uar && device->uar_room_is_upper_bound;
  return is_bound ? "The room for UARs is an upper bound: the firmware or the kernel may keep some." : "";
}

bool has_no_qp(const ProcessReport& process) {
  return std::ranges::all_of(process.shares, [](const auto& named) {
    return named.second.usage.used[Resource::Qp] == 0U && named.second.untracked_qps == 0;
  });
}

std::string why_missing(const FitLimit& limit, const Fit& fit, const Workload& like, const Report& now) {
  const LimitUse& use = limit.use;
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, use.device);
  if (!use.device.empty() && device == nullptr)
    return fmt::format("This host has no device {}. Go by a process that ran on one of its own.", use.device);
  if (device != nullptr && use.resource && device->resources[*use.resource].is_refusing) {
    return fmt::format(
        "{} has lately refused {} although its limit leaves room. `verbscope why` has the failures.",
        use.device, plural_of(*use.resource));
  }
  if (!limit.need && use.resource == Resource::Context && device != nullptr) {
    if (auto why = device->driver->why_context_cost_is_unknown(use.device); !why.empty()) return why;
  }
  if (!limit.need && fit.request.qps_per_process && has_no_qp(like.process))
    return "The process has no QP to go by. Take one that has made its QPs.";
  if (!limit.need && &like.report != &now && !like.report.problems.empty())
    return "`verbscope status --replay SNAPSHOT` lists what could not be read when it was saved, and why.";
  if (!now.problems.empty()) return "`verbscope status` lists what could not be read, and why.";
  return "A figure marked ? is of a collector that is or was off, or cannot be had for this driver or "
         "process.";
}

// The limit as it would stand with the processes started.
LimitUse with_need(const FitLimit& limit) {
  LimitUse use = limit.use;
  if (use.quota) use.quota->used = (limit.is_per_process ? 0 : use.quota->used) + limit.need.value_or(0);
  return use;
}

}  // namespace

FitAdvice advice_for(const Fit& fit, const Workload& like, const Report& now) {
  FitAdvice advice;
  for (const FitLimit& limit : fit.limits) {
    add_once(advice.caveats, doubt_about(limit, &limit == fit.tightest(), now));
    if (!fit.fits && (!limit.need || !limit.room))
      add_once(advice.caveats, why_missing(limit, fit, like, now));
    if (limit.max_processes && *limit.max_processes < fit.request.processes)
      add_once(advice.fixes,
               limit_fix(with_need(limit), now, like.process.owner, launcher_of(like.process.facts.cgroups)));
  }
  return advice;
}

}  // namespace verbscope
