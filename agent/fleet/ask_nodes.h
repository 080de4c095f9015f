// Asks the agents of many nodes about one job, all at once.
#pragma once

#include "agent/fleet/targets.h"
#include "analysis/job/node_answer.h"
#include "analysis/selection.h"
#include "config/http_config.h"
#include "config/settings.h"

namespace verbscope {

struct AnswerForm {
  bool keeps_json = false;    // The entries as they came, which only the JSON prints.
  bool hides_others = false;  // Also where an agent has `web.details`.
};

// One answer for each target, in their order. It fails only if nothing can be sent.
Result<std::vector<NodeAnswer>> ask_nodes(const std::vector<Target>& targets, const Filter& filter,
                                          const Settings& settings, const HttpConfig& http, AnswerForm form);

}  // namespace verbscope
