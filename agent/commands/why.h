// What `why` and `job` share: the failures that a filter picks, and what it means if there is none.
#pragma once

#include "agent/commands/command.h"
#include "agent/render/why.h"
#include "store/history_file.h"

namespace verbscope {

struct CurrentHistory {
  Result<StoredHistory> stored;
  double asked_at = 0;
  std::optional<Error> why_no_agent;
};

// The running agent's, once that has caught up and has settled the failures that the filter picks. It waits a
// few seconds for both. Without an agent it is the state folder's.
CurrentHistory current_history(const Settings& settings, const Filter& filter);

WhyAnswer answer_from(const CurrentHistory& current, const Filter& filter);

// Only the text needs them, and a lookup may have to ask a directory server.
void add_user_names(WhyAnswer& answer);

std::string host_name();

}  // namespace verbscope
