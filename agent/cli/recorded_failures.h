// The failures that `why` and `job` show, with what must be said about how complete they are.
#pragma once

#include "agent/record/state_folder.h"
#include "agent/render/why.h"
#include "analysis/selection.h"

namespace verbscope {

Result<StoredRecord> record_in_state_folder(const Settings& settings);

// If no failure matches, the first note says so.
WhyAnswer answer_from(Result<StoredRecord> stored, const Filter& filter);

// Only the text needs them, and a lookup may have to ask a directory server.
void add_user_names(WhyAnswer& answer);

}  // namespace verbscope
