// The rules by which the record of failures takes in new ones, and stays bounded.
#pragma once

#include "analysis/failures/causes.h"

namespace verbscope {

inline constexpr size_t kMostRecordedFailures = 1000;

// Merges repeats. Returns the failures that were no repeats.
std::vector<RecordedFailure> add_to_record(FailureRecord& record, Explanations news);

// Removes what is older than `keep_seconds`, and observed limits that the use has since exceeded. Returns
// whether the record changed.
bool prune_record(FailureRecord& record, const Report& now, double keep_seconds);

// With only those failures that are recent.
FailureRecord recent_part_of(const FailureRecord& record, double now);

}  // namespace verbscope
