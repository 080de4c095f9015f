// What `why` and `job` say of a job on all its nodes.
#pragma once

#include "agent/render/json.h"
#include "analysis/job/whole_job.h"

namespace verbscope {

// The highest of a figure on any node.
struct NodePeak {
  const NodeAnswer* node = nullptr;
  JobPeak peak;
};
std::vector<NodePeak> highest_peaks(const WholeJob& job);

// Whole sentences, which name the nodes and the time.
std::string fault_text(const Fault& fault, const WholeJob& job);
Fix fault_fix(const Fault& fault);

// The nodes that are not the fault's own, and whose failures follow from it.
NodeSet echoing_nodes(const Fault& fault);

// Sentences on what the answer covers. If there is no fault, the first says what that means.
std::vector<std::string> whole_job_notes(const WholeJob& job);

// With `id` it is that of `job`, which has the peaks too. Times are local.
std::string whole_job_text(const WholeJob& job, const std::optional<std::string>& id, Style style);
void write_whole_job_json(const WholeJob& job, const std::optional<std::string>& id, const WriteText& write);

}  // namespace verbscope
