// What one node says to `why`, `job` and the route of failures: the failures that a filter picks, and what it
// means if there is none.
#pragma once

#include "agent/node/socket.h"
#include "agent/render/why.h"

namespace verbscope {

struct CurrentHistory {
  Result<StoredHistory> stored;
  double asked_at = 0;
  std::optional<Error> why_no_agent;
};

// False on a login node, which has neither a running one nor its record.
bool has_trace_of_an_agent(const Settings& settings);

// The running agent's, once that has caught up and has settled the failures that the filter picks. It waits a
// few seconds for both. Without an agent it is the state folder's.
CurrentHistory current_history(const Settings& settings, const Filter& filter,
                               Question question = Question::History);

WhyAnswer answer_from(const CurrentHistory& current, const Filter& filter);

// `near` is as in the policy.
JobSummary summary_from(const CurrentHistory& current, const Filter& filter, double near);

// Only the text needs them, and a lookup may have to ask a directory server.
void add_user_names(WhyAnswer& answer);

std::string host_name();

}  // namespace verbscope
