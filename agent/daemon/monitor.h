// The two endless loops that bring reports: from the host, or from a file that another agent writes.
#pragma once

#include <functional>
#include <stop_token>

#include "collectors/sampler.h"
#include "config/settings.h"
#include "model/report.h"

namespace verbscope {

// Both end when `stop` is requested, or with the first error that `publish` returns.
using Publish = std::function<Result<void>(const NodeState&, Report)>;

Result<void> monitor_host(const Settings& settings, const Publish& publish, const std::stop_token& stop,
                          const Platform& platform = host_platform(),
                          const std::vector<SourceType>& sources = all_sources());

// Waits for a file that is not there yet. A first one that is bad is an error; a later one is passed over.
Result<void> monitor_file(const std::string& path, const Settings& settings, const Publish& publish,
                          const std::stop_token& stop);

}  // namespace verbscope
