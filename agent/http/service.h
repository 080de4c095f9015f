// The routes, answered from the last report, and the servers that the settings ask for.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "agent/http/failures_route.h"
#include "agent/http/server.h"
#include "agent/metrics/exposition.h"
#include "base/clock.h"
#include "config/settings.h"

namespace verbscope {

class Routes {
 public:
  explicit Routes(const Settings& settings) : with_details_(settings.web_details), failures_(settings) {}

  void publish(Report report);
  Response answer(const Request& request);
  // For the address that asks for no credentials.
  Response answer_probe(const Request& request);

 private:
  class RenderedReport;

  AgentUsage usage();
  Response metrics(const std::shared_ptr<RenderedReport>& report, bool with_gzip);

  bool with_details_;
  FailuresRoute failures_;
  std::mutex mutex_;
  std::shared_ptr<RenderedReport> latest_;
  AgentUsage usage_;
  TimePoint usage_expires_ = TimePoint::min();
};

class WebService {
 public:
  // Reads the web config and the files that it names. An error is one of the settings.
  static Result<WebService> prepare(const Settings& settings);

  // Starts to answer from `routes`, which must outlive this, and logs where.
  Result<void> listen(Routes& routes);

 private:
  std::unique_ptr<WebAccess> access_;
  ServerOptions for_all_routes_;
  std::optional<ServerOptions> for_probes_;
  std::vector<std::unique_ptr<HttpServer>> servers_;
};

}  // namespace verbscope
