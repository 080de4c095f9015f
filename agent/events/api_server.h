// The Kubernetes API server, as a pod finds it and logs in to it.
#pragma once

#include <stop_token>
#include <string>

#include "agent/events/pod_event.h"
#include "config/http_config.h"

namespace verbscope {

class ApiServer {
 public:
  // `account_folder` has the service account's `token` and `ca.crt`. It sends nothing.
  static Result<ApiServer> find(const std::string& account_folder);

  // An Event that is there already counts as created. The error is Denied if another try would be no use.
  Result<void> create(const PodEvent& event, const std::stop_token& stop) const;

 private:
  Result<HttpConfig> read_credentials() const;

  std::string url_;
  std::string account_folder_;
};

}  // namespace verbscope
