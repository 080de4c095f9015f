// The two endless loops that bring reports: from the host, or from a file that another agent writes.
#pragma once

#include <functional>
#include <stop_token>

#include "analysis/report.h"
#include "collectors/sampler.h"
#include "config/settings.h"

namespace verbscope {

Sampler::Planner planner_for(const Policy& policy);

// Both end when `stop` is requested, or with the first error that `publish` returns.
using Publish = std::function<Result<void>(const Snapshot&, Report)>;

Result<void> monitor_host(const Settings& settings, const Publish& publish, const std::stop_token& stop);

// Waits for a file that is not there yet. A first one that is bad is an error; a later one is passed over.
Result<void> monitor_file(const std::string& path, const Policy& policy, const Publish& publish,
                          const std::stop_token& stop);

}  // namespace verbscope
