// The servers that the settings ask for.
#pragma once

#include <memory>
#include <vector>

#include "agent/http/routes.h"
#include "agent/http/server.h"
#include "config/settings.h"

namespace verbscope {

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
