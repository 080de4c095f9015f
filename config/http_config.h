// TLS and passwords for the requests that verbscope sends, in the format of promtool's --http.config.file.
#pragma once

#include <string>

#include "base/result.h"

namespace verbscope {

struct HttpConfig {
  bool has_tls = false;  // The file has a `tls_config`, so agents are asked over HTTPS.
};

// An empty name gives the defaults.
Result<HttpConfig> load_http_config(const std::string& file);

}  // namespace verbscope
