// The HTTP server, behind an interface that knows nothing of civetweb.
#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "agent/http/access.h"
#include "base/clock.h"
#include "config/values.h"

struct mg_context;

namespace verbscope {

struct Request {
  std::string_view path;
  std::string_view query;
  bool accepts_gzip = false;

  // Decoded. Empty if the query has no such name.
  std::optional<std::string> parameter(const char* name) const;
};

// Whether an Accept-Encoding header allows gzip.
bool accepts_gzip(std::string_view header);

struct Response {
  int status = 200;
  std::string_view content_type = "text/plain; charset=utf-8";
  std::string_view header;  // One more, such as "Allow: GET".
  bool gzipped = false;
  std::shared_ptr<const std::string> shared_body;  // Sent first, if there is one.
  std::string body;
};

// What the thread of a connection waits for.
enum class Awaited {
  Nothing,       // The thread is at work.
  FirstMessage,  // The rest of a request, or of a TLS hello, which a client sends in one go.
  Reply,         // The client's next step in TLS, which takes a round trip.
  Reading,       // Room for the next part of the answer.
};

struct BusyThread {
  int socket = -1;
  std::string client;  // The client's IP address.
  Awaited awaited = Awaited::Nothing;
  TimePoint since;
};

// Of the threads of a server that has no free one, the indexes of those whose clients have had their time.
// A quarter is always spared: those whose client's address holds the fewest, and among equals the newest. So
// a distant Prometheus keeps its thread beside one host that opens hundreds of connections.
std::vector<size_t> overdue(const std::vector<BusyThread>& threads, TimePoint now);

// Takes the server's threads back from clients that keep them waiting.
//
// Civetweb gives each connection a thread until its request is complete. 300 clients that each send half a
// request would thus make a scrape wait for ten time-outs in a row, with 32 threads. A shorter time-out
// would fail slow links at all times. So clients are hurried only while every thread is taken.
class SlowClients {
 public:
  // Throws if it cannot start its own thread.
  explicit SlowClients(size_t server_threads);

  // Each is called by the connection's own thread; `release` before its socket is closed.
  void await(int socket, Awaited awaited);
  void release(int socket);

 private:
  void watch(const std::stop_token& stop);

  const size_t server_threads_;
  std::mutex mutex_;
  std::condition_variable_any became_full_;
  std::vector<BusyThread> busy_;
  std::jthread watcher_;
};

inline constexpr size_t kMaxRequestBytes = 8192;

struct ServerOptions {
  std::vector<ListenAddress> addresses;
  std::string_view flag = "--web.listen-address";  // The flag that sets the addresses.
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
