// The HTTP server, behind an interface that knows nothing of civetweb.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include "agent/http/access.h"
#include "agent/http/messages.h"
#include "agent/http/slow_clients.h"
#include "config/listen_address.h"

struct mg_context;

namespace verbscope {

inline constexpr size_t kMaxRequestBytes = 8192;

struct ServerOptions {
  std::vector<ListenAddress> addresses;
  std::string_view flag = "--web.listen-address";  // That sets them.
  size_t threads = 32;
  WebAccess* access = nullptr;  // Must outlive the server. Without it, anyone may read in plain HTTP.
};

class HttpServer {
 public:
  // Called on many threads at once, for GET and HEAD.
  using Handler = std::function<Response(const Request&)>;

  // Whether the civetweb of this build has what the options need.
  static Result<void> check_support(const ServerOptions& options);

  static Result<std::unique_ptr<HttpServer>> start(ServerOptions options, Handler handler);

  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // With the ports that the kernel chose in place of 0.
  std::vector<ListenAddress> addresses() const;

 private:
  struct Callbacks;

  HttpServer(ServerOptions options, Handler handler);

  ServerOptions options_;
  Handler handler_;
  std::optional<TlsContext> first_tls_;  // Each connection starts with it, and changes to the current one.
  SlowClients slow_clients_;
  std::promise<void> accepting_;
  mg_context* context_ = nullptr;
};

}  // namespace verbscope
