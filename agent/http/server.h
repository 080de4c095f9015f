// The HTTP server, behind an interface that knows nothing of civetweb.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include "collectors/base/result.h"
#include "config/settings.h"

struct mg_connection;
struct mg_context;

namespace verbscope {

inline constexpr size_t kMaxRequestBytes = 8192;

struct Request {
  std::string_view path;
  bool accepts_gzip = false;
};

struct Response {
  int status = 200;
  std::string_view content_type = "text/plain; charset=utf-8";
  bool gzipped = false;
  std::shared_ptr<const std::string> shared_body;  // Sent first, if there is one.
  std::string body;
};

class HttpServer {
 public:
  // Called on many threads at once, for GET and HEAD.
  using Handler = std::function<Response(const Request&)>;

  static Result<std::unique_ptr<HttpServer>> start(const ListenAddress& address, Handler handler);

  explicit HttpServer(Handler handler) : handler_(std::move(handler)) {}
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  uint16_t port() const;

 private:
  // Civetweb's callbacks.
  static int answer(mg_connection* connection);
  static void* on_thread_start(const mg_context* context, int thread_type);

  Handler handler_;
  std::promise<void> accepting_;
  mg_context* context_ = nullptr;
};

}  // namespace verbscope
