// The JSON of `status`, `fit`, `why`, `job` and the routes under /api. An unknown figure has no key.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "agent/render/why.h"
#include "analysis/fit/fit.h"
#include "analysis/selection.h"

namespace verbscope {

using WriteText = std::function<void(std::string_view)>;

// In pieces, as the whole takes about 1 KiB for each device of each process.
void write_report_json(const Selection& selection, const WriteText& write);
std::string report_json(const Report& report);
std::string fit_json(const Fit& fit, const FitBasis& basis, const Report& now);
std::string why_json(const WhyAnswer& answer);
std::string job_json(const JobSummary& summary);
std::string route_json(const RouteAnswer& answer);

}  // namespace verbscope
