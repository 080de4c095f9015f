#include "agent/http/server.h"

#include <arpa/inet.h>
#include <civetweb.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "agent/http/gzip.h"
#include "collectors/base/files.h"
#include "collectors/base/text.h"

namespace verbscope {
namespace {

// A connection has a thread to itself, so a slow client must lose it soon.
constexpr const char* kThreads = "32";
constexpr const char* kRequestTimeoutMs = "1500";
constexpr auto kThreadStartTimeout = std::chrono::seconds(5);

// Civetweb keeps its listening socket to itself, and two options must be set on it. With DEFER_ACCEPT, a
// client that sends nothing waits in the kernel, and takes no thread. With CORK, which each connection
// inherits, the headers that civetweb writes one by one leave in full packets; closing the connection sends
// the last.
void set_socket_options(uint16_t port) {
  for (const auto& entry : entries_or_none("/proc/self/fd")) {
    const int descriptor = static_cast<int>(parse_number(entry.name).value_or(0));
    sockaddr_in address{};
    socklen_t length = sizeof address;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length) != 0) continue;
    if (address.sin_family != AF_INET || ntohs(address.sin_port) != port) continue;
    const int seconds = 30;
    setsockopt(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
    const int on = 1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_CORK, &on, sizeof on);
  }
}

void send(mg_connection* connection, const Response& response, bool with_body) {
  const std::string_view shared = response.shared_body ? *response.shared_body : std::string_view();
  const auto add_header = [&](const char* name, std::string_view value) {
    mg_response_header_add(connection, name, value.data(), static_cast<int>(value.size()));
  };
  mg_response_header_start(connection, response.status);
  add_header("Content-Type", response.content_type);
  add_header("Content-Length", std::to_string(shared.size() + response.body.size()));
  if (response.gzipped) add_header("Content-Encoding", "gzip");
  if (response.status == 405) add_header("Allow", "GET, HEAD");
  add_header("Vary", "Accept-Encoding");
  add_header("Cache-Control", "no-store");
  add_header("X-Content-Type-Options", "nosniff");
  add_header("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:");
  mg_response_header_send(connection);
  if (!with_body) return;
  for (const std::string_view part : {shared, std::string_view(response.body)}) {
    if (!part.empty() && std::cmp_not_equal(mg_write(connection, part.data(), part.size()), part.size()))
      return;
  }
}

Failure no_threads() {
  return fail(Cause::Io,
              "cannot start the web server's threads. Raise the limit on processes (ulimit -u, or the "
              "cgroup's pids.max).");
}

// Civetweb does not return the reason why it failed to start, so the kernel is asked for the same address.
Failure start_failure(const ListenAddress& address) {
  sockaddr_in place{.sin_family = AF_INET, .sin_port = htons(address.port)};
  inet_pton(AF_INET, address.host.c_str(), &place.sin_addr);
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (probe.get() >= 0 && setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(probe.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0) {
    return no_threads();
  }
  const std::string reason = lower_case(std::generic_category().message(errno));
  return fail(
      Cause::Io,
      fmt::format("cannot listen on {}:{}: {}. Pick another address or port with --web.listen-address.",
                  address.host, address.port, reason));
}

}  // namespace

// Answers every request, so civetweb never gets to its files or CGI.
int HttpServer::answer(mg_connection* connection) {
  // Else civetweb reads a request's body to its end, however slowly that comes.
  mg_disable_connection_keep_alive(connection);
  const mg_request_info& info = *mg_get_request_info(connection);
  const std::string_view method = info.request_method;
  const char* encodings = mg_get_header(connection, "Accept-Encoding");
  Response response{.status = 405, .body = "Only GET and HEAD are served.\n"};
  try {
    if (method == "GET" || method == "HEAD") {
      response = static_cast<const HttpServer*>(info.user_data)
                     ->handler_({info.local_uri == nullptr ? "" : info.local_uri,
                                 encodings != nullptr && accepts_gzip(encodings)});
    }
    send(connection, response, method != "HEAD");
  } catch (const std::exception&) {
    mg_send_http_error(connection, 500, "The answer could not be made.");
  }
  return response.status;
}

void* HttpServer::on_thread_start(const mg_context* context, int thread_type) {
  constexpr int kAcceptingThread = 0;
  if (thread_type == kAcceptingThread)
    static_cast<HttpServer*>(mg_get_user_data(context))->accepting_.set_value();
  return nullptr;
}

Result<std::unique_ptr<HttpServer>> HttpServer::start(const ListenAddress& address, Handler handler) {
  auto server = std::make_unique<HttpServer>(std::move(handler));
  const std::string place = fmt::format("{}:{}", address.host, address.port);
  const std::string request_bytes = std::to_string(kMaxRequestBytes);
  // clang-format off
  auto options = std::to_array<const char*>({
      "listening_ports", place.c_str(),
      "num_threads", kThreads,
      "request_timeout_ms", kRequestTimeoutMs,
      "max_request_size", request_bytes.c_str(),
      "listen_backlog", "1024",
      "access_control_allow_origin", "",
      "access_control_allow_methods", "",
      "access_control_allow_headers", "",
      nullptr});
  // clang-format on
  mg_callbacks callbacks{};
  callbacks.begin_request = answer;
  callbacks.init_thread = on_thread_start;

  const auto accepting = server->accepting_.get_future();
  server->context_ = mg_start(&callbacks, server.get(), options.data());
  if (server->context_ == nullptr) return start_failure(address);
  // Civetweb reports success even if it could not start the thread that accepts connections.
  if (accepting.wait_for(kThreadStartTimeout) != std::future_status::ready) {
    // mg_stop would wait for that thread for ever, so the server is left as it is.
    std::ignore = server.release();
    return no_threads();
  }
  set_socket_options(server->port());
  return server;
}

HttpServer::~HttpServer() {
  if (context_ != nullptr) mg_stop(context_);
}

uint16_t HttpServer::port() const {
  mg_server_port port{};
  mg_get_server_ports(context_, 1, &port);
  return static_cast<uint16_t>(port.port);
}

}  // namespace verbscope
