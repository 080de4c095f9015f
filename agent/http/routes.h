// The routes, answered from the last report.
#pragma once

#include <memory>
#include <mutex>

#include "agent/http/server.h"
#include "agent/metrics/exposition.h"

namespace verbscope {

class Site {
 public:
  explicit Site(bool with_details) : with_details_(with_details) {}

  void publish(Report report);
  Response answer(const Request& request);

 private:
  class Edition;

  AgentUsage usage();
  Response metrics(const std::shared_ptr<Edition>& edition, bool gzip);

  bool with_details_;
  std::mutex mutex_;
  std::shared_ptr<Edition> edition_;
  Pace usage_pace_;
  AgentUsage usage_;
};

}  // namespace verbscope
