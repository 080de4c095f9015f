// Finds the processes that the flags of `fit` name. An error has the cause Denied if they may only be hidden.
#pragma once

#include "agent/cli/invocation.h"

namespace verbscope {

// `saved` has a report for each --like-from.
Result<FitBasis> basis_in_files(const Invocation& invocation, const std::vector<Report>& saved);
Result<FitBasis> basis_on_node(const Invocation& invocation, const Report& now);

}  // namespace verbscope
