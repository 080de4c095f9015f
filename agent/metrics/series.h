// Gathers series of the catalogue's metrics, and writes them in Prometheus's text format.
#pragma once

#include <prometheus/client_metric.h>

#include <string>
#include <vector>

#include "agent/metrics/catalogue.h"
#include "analysis/owner.h"

namespace verbscope {

class Series {
 public:
  // `labels` are values, in the catalogue's order. An empty one is left out, and so is an unknown figure.
  void add(MetricId id, std::initializer_list<std::string_view> labels, std::optional<double> value,
           const Owner* owner = nullptr);

  // Of two series with the same labels, the first is kept.
  std::string text() &&;

 private:
  std::array<std::vector<prometheus::ClientMetric>, kCatalogue.size()> series_;
};

}  // namespace verbscope
