// Asks Prometheus where a job or a pod ran, and what it has of the nodes that do not answer.
#pragma once

#include "agent/fleet/targets.h"
#include "analysis/job/node_answer.h"
#include "analysis/selection.h"
#include "config/http_config.h"
#include "config/settings.h"

namespace verbscope {

struct PrometheusQuestion {
  Filter filter;
  const Settings& settings;
  const HttpConfig& http;
};

struct ScrapedNodes {
  std::vector<Target> targets;
  bool is_partial = false;  // As Thanos and VictoriaMetrics answer while one of their stores is away.
};

// It looks back as far as the agents keep failures, or to the filter's `since`. No node is an error of the
// kind Absent.
Result<ScrapedNodes> find_scraped_nodes(const PrometheusQuestion& question);

// Gives those of `answers` that are none the failures and the addresses that were scraped from their targets.
Result<void> stand_in_for_silent_nodes(const PrometheusQuestion& question, const std::vector<Target>& targets,
                                       std::vector<NodeAnswer>& answers);

}  // namespace verbscope
