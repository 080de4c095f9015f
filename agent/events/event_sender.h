// Sends an Event for each pod that fails. It has its own thread, so that an API server which is slow or away
// holds up no sample, no scrape and no stop.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "agent/events/api_server.h"
#include "agent/events/failed_pods.h"
#include "agent/log.h"

namespace verbscope {

class EventSender {
 public:
  // Null unless the settings ask for Events.
  static Result<std::unique_ptr<EventSender>> start(const Settings& settings);
  explicit EventSender(ApiServer server) : server_(std::move(server)) {}

  // For each sample. It never waits for the API server.
  void consider(const NodeState& state);

 private:
  struct Waiting {
    PodEvent event;
    TimePoint expires;
  };

  void enqueue(Waiting waiting);
  bool deliver(const PodEvent& event, const std::stop_token& stop);
  void work(const std::stop_token& stop);

  FailedPods pods_;   // The caller's.
  ApiServer server_;  // These two belong to the thread.
  FaultLog faults_;

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<Waiting> queue_;
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};  // Last, so that it ends first.
};

}  // namespace verbscope
