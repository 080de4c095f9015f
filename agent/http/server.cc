#include "agent/http/server.h"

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

// A client that sends nothing then waits in the kernel, and takes no thread. Civetweb keeps its socket to
// itself.
void accept_only_with_data(uint16_t port) {
  for (const auto& entry : entries_or_none("/proc/self/fd")) {
    const int descriptor = static_cast<int>(parse_number(entry.name).value_or(0));
    sockaddr_in address{};
    socklen_t length = sizeof address;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length) != 0) continue;
    if (address.sin_family != AF_INET || ntohs(address.sin_port) != port) continue;
    const int seconds = 30;
    setsockopt(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
  }
}

void send(mg_connection* connection, const Response& response, bool with_body) {
  const std::string_view shared = response.shared_body ? *response.shared_body : std::string_view();
  std::string message = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}{}Vary: "
      "Accept-Encoding\r\nCache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\nContent-Security-Policy: default-src 'none'; style-src "
      "'unsafe-inline'; img-src data:\r\n"
      "Connection: close\r\n\r\n",
      response.status, mg_get_response_code_text(connection, response.status), response.content_type,
      shared.size() + response.body.size(), response.gzipped ? "Content-Encoding: gzip\r\n" : "",
      response.status == 405 ? "Allow: GET, HEAD\r\n" : "");
  // One write is cheaper than three, unless the copy is large.
  constexpr size_t kWorthCopying = 65536;
  if (with_body && shared.size() > kWorthCopying) {
    if (mg_write(connection, message.data(), message.size()) <= 0) return;
    if (mg_write(connection, shared.data(), shared.size()) != static_cast<int>(shared.size())) return;
    message = response.body;
  } else if (with_body) {
    message.append(shared).append(response.body);
  }
  mg_write(connection, message.data(), message.size());
}

// Where civetweb's complaints go while it starts. It has no other way to say why it failed.
thread_local std::string* start_error = nullptr;

int take_log_message(const mg_connection* /*connection*/, const char* message) {
  if (start_error != nullptr && start_error->empty()) *start_error = message;
  return 1;
}

// Answers every request, so civetweb never gets to its files or CGI.
int answer(mg_connection* connection) {
  // Else civetweb reads a request's body to its end, however slowly that comes.
  mg_disable_connection_keep_alive(connection);
  const mg_request_info& info = *mg_get_request_info(connection);
  const std::string_view method = info.request_method;
  const char* encodings = mg_get_header(connection, "Accept-Encoding");
  Response response{.status = 405, .body = "Only GET and HEAD are served.\n"};
  try {
    if (method == "GET" || method == "HEAD") {
      const auto& handler = *static_cast<const HttpServer::Handler*>(info.user_data);
      response = handler(
          {info.local_uri == nullptr ? "" : info.local_uri, encodings != nullptr && accepts_gzip(encodings)});
    }
    send(connection, response, method != "HEAD");
  } catch (const std::exception&) {
    mg_send_http_error(connection, 500, "The answer could not be made.");
  }
  return response.status;
}

}  // namespace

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
      "tcp_nodelay", "1",
      "access_control_allow_origin", "",
      "access_control_allow_methods", "",
      "access_control_allow_headers", "",
      nullptr});
  // clang-format on
  mg_callbacks callbacks{};
  callbacks.begin_request = answer;
  callbacks.log_message = take_log_message;

  std::string complaint;
  start_error = &complaint;
  server->context_ = mg_start(&callbacks, &server->handler_, options.data());
  start_error = nullptr;
  if (server->context_ == nullptr) {
    // It reads "cannot bind to ADDRESS: NUMBER (REASON)".
    std::string_view reason = complaint;
    if (reason.ends_with(')'))
      reason = reason.substr(reason.rfind('(') + 1, reason.size() - reason.rfind('(') - 2);
    return fail(
        Cause::Io,
        fmt::format("cannot listen on {}: {}. Pick another address or port with --web.listen-address.", place,
                    lower_case(reason)));
  }
  accept_only_with_data(server->port());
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
