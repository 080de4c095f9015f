// /api/v1/failures: one named job's or pod's failures on this node.
#pragma once

#include <atomic>
#include <mutex>

#include "agent/answer/route_answer.h"
#include "agent/http/server.h"

namespace verbscope {

class FailuresRoute {
 public:
  // Each question may cost a sample and a copy of the history, and holds one of the server's threads.
  static constexpr int kMostAtOnce = 8;
  static constexpr double kMostInABurst = 50;
  static constexpr double kMostEachSecond = 5;

  explicit FailuresRoute(Settings settings) : settings_(std::move(settings)) {}

  // Called on many threads at once.
  Response answer(const Request& request, const Report& report);

 private:
  bool is_within_rate();

  const Settings settings_;
  std::atomic<int> at_work_ = 0;
  std::mutex mutex_;
  Allowance questions_{kMostInABurst, kMostEachSecond, SteadyClock::now()};
};

}  // namespace verbscope
