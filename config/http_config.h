// TLS and passwords for the requests that verbscope sends, in the format of promtool's --http.config.file.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace verbscope {

struct BasicAuth {
  std::string user;
  std::string password;

  bool operator==(const BasicAuth&) const = default;
};

// The certificates and the key are PEM text.
struct ClientTlsConfig {
  std::string ca;  // If it is empty, the system's CAs are trusted.
  std::string certificate;
  std::string key;
  std::string server_name;  // What a server's certificate must name, in place of the URL's host.
  bool skips_verification = false;
  bool needs_tls13 = false;

  bool operator==(const ClientTlsConfig&) const = default;
};

struct HttpConfig {
  bool has_tls = false;  // The file has a `tls_config`, so agents are asked over HTTPS.
  ClientTlsConfig tls;
  std::optional<BasicAuth> basic_auth;
  std::vector<std::string> headers;  // Each is `NAME: VALUE`. A token is among them.

  bool operator==(const HttpConfig&) const = default;
};

// `read_named` gives the content of a file that the text names. No message repeats a secret.
using ReadNamedFile = std::function<Result<std::string>(const std::string& path)>;
Result<HttpConfig> parse_http_config(const std::string& text, const std::string& path,
                                     const ReadNamedFile& read_named);

// An empty name gives the defaults.
Result<HttpConfig> load_http_config(const std::string& file);

}  // namespace verbscope
