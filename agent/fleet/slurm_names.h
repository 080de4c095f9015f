// Slurm's jobs as people write them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/result.h"

namespace verbscope {

struct WantedJob {
  std::string text;             // As it was written.
  std::string id;               // A number or a SLUID. Empty for a name, until that has been looked up.
  std::set<std::string> parts;  // Such as "101_1" or "42+1". Empty for the whole job.
};

// A list with commas, of what SlurmQuestion::text may hold. An error is Malformed.
Result<std::vector<WantedJob>> parse_wanted_jobs(std::string_view list);

// Whether it is an id such as s5K1KKYAYG5D00, which newer releases give each run of a job.
bool is_sluid(std::string_view text);

// The "101" of "101_1", "101_[1-3]" and "101+1".
inline std::string_view leading_id(std::string_view id) { return id.substr(0, id.find_first_of("_+")); }

}  // namespace verbscope
