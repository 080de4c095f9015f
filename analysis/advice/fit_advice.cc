#include "analysis/advice/fit_advice.h"

#include <fmt/core.h>

#include "analysis/advice/fixes.h"
#include "analysis/advice/wording.h"

namespace verbscope {
namespace {

void add_once(std::vector<std::string>& lines, std::string line) {
  if (!line.empty() && std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
}

// Why a known wall's figures may be off.
std::string doubt_about(const FitWall& wall, bool is_tightest, const Report& now) {
  if (wall.need_is_upper_bound)
    return "The need in bytes is an upper bound: the process's SRQ buffers cannot be told from its QPs'.";
  const Gauge& gauge = wall.gauge;
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, gauge.device);
  if (device == nullptr || !gauge.resource) return {};
  const Figure& figure = device->resources[*gauge.resource];
  if (figure.refusals > 0U && figure.basis != Basis::Configured) {
    return fmt::format("The firmware of {} has refused {}, so there may be less room than this.",
                       device->name, count_text(*figure.refusals, *gauge.resource));
  }
  const bool is_bound = is_tightest && gauge.wall == Wall::Uar && device->uar_room_is_upper_bound;
  return is_bound ? "The room for UARs is an upper bound: the firmware or the kernel may keep some." : "";
}

bool has_no_qp(const ProcessReport& process) {
  return std::ranges::all_of(process.shares, [](const auto& named) {
    return named.second.usage.used[Resource::Qp] == 0U && named.second.devx_qps == 0;
  });
}

std::string why_missing(const FitWall& wall, const Fit& fit, const Workload& like, const Report& now) {
  const Gauge& gauge = wall.gauge;
  const DeviceReport* device = find_by(now.devices, &DeviceReport::name, gauge.device);
  if (!gauge.device.empty() && device == nullptr)
    return fmt::format("This host has no device {}. Go by a process that ran on one of its own.",
                       gauge.device);
  if (!wall.need && gauge.resource == Resource::Context && device != nullptr &&
      device->identity.hardware_context_limit) {
    return fmt::format("Nothing shows how many of the PSM contexts of {} a process holds.", gauge.device);
  }
  if (!wall.need && fit.request.qps_per_process && has_no_qp(like.process))
    return "The process has no QP to go by. Take one that has made its QPs.";
  if (!wall.need && &like.report != &now && !like.report.problems.empty())
    return "`verbscope status --replay SNAPSHOT` lists what could not be read when it was saved, and why.";
  if (!now.problems.empty()) return "`verbscope status` lists what could not be read, and why.";
  return "A figure marked ? is of a collector that is or was off, or cannot be had for this driver or "
         "process.";
}

// The wall as it would stand with the processes started.
Gauge with_need(const FitWall& wall) {
  Gauge gauge = wall.gauge;
  if (gauge.quota) gauge.quota->used = (wall.is_per_process ? 0 : gauge.quota->used) + wall.need.value_or(0);
  return gauge;
}

}  // namespace

FitAdvice advice_for(const Fit& fit, const Workload& like, const Report& now) {
  FitAdvice advice;
  for (const FitWall& wall : fit.walls) {
    add_once(advice.caveats, doubt_about(wall, &wall == fit.tightest(), now));
    if (!fit.fits && (!wall.need || !wall.room)) add_once(advice.caveats, why_missing(wall, fit, like, now));
    if (wall.max_processes && *wall.max_processes < fit.request.processes)
      add_once(advice.fixes, wall_fix(with_need(wall), like.process.owner, now));
  }
  return advice;
}

}  // namespace verbscope
