#include "agent/http/server.h"

#include <civetweb.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <system_error>

#include "base/files.h"
#include "base/text.h"

// In civetweb_with_socket.c.
extern "C" int mg_get_socket(const mg_connection* connection);
extern "C" void mg_sleep_soundly();
extern "C" void mg_wake_listeners(const mg_context* context);

namespace verbscope {
namespace {

// The IP address at the other end of a socket, in binary. Empty once the connection is gone.
std::string peer_of(int socket) {
  sockaddr_in6 address{};
  socklen_t length = sizeof address;
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&address), &length) != 0) return {};
  address.sin6_port = 0;  // Both families have the port at this place.
  return {reinterpret_cast<const char*>(&address), length};
}

// Makes a client that sends nothing wait in the kernel, where it takes no thread. The listening sockets are
// found among the process's own, because the system's civetweb has no function that tells them.
void defer_accepts() {
  for (const auto& entry : entries_or_none("/proc/self/fd")) {
    const int descriptor = static_cast<int>(parse_number(entry.name).value_or(0));
    int is_listening = 0;
    socklen_t length = sizeof is_listening;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &length) != 0 || is_listening == 0)
      continue;
    const int seconds = 30;
    setsockopt(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
  }
}

// An error's message is the system's own words.
Result<void> try_to_bind(const ListenAddress& address) {
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &found))
    return fail(ErrorKind::Io, lower_case(gai_strerror(code)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> place(found, freeaddrinfo);

  const Descriptor probe(socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const int off = 0;
  if (probe.get() >= 0 && setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      (!address.is_dual_stack() ||
       setsockopt(probe.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0) &&
      bind(probe.get(), place->ai_addr, place->ai_addrlen) == 0)
    return {};
  return fail(ErrorKind::Io, lower_case(std::generic_category().message(errno)));
}

constexpr Duration kTimeForFirstMessage = std::chrono::milliseconds(10);
constexpr Duration kTimeForRoundTrip = std::chrono::milliseconds(200);

void hang_up(const BusyThread& thread) {
  const bool is_writing = thread.awaited == Awaited::Reading;
  // If the socket is ready, the client has done its part, and the thread has only been waiting for a CPU.
  pollfd state{.fd = thread.socket, .events = static_cast<short>(is_writing ? POLLOUT : POLLIN)};
  // With only the reading side shut, a request that has come in whole is still answered.
  if (poll(&state, 1, 0) == 0) shutdown(thread.socket, is_writing ? SHUT_RDWR : SHUT_RD);
}

// Debian's builds claim TLS and crash on the first connection, so no system library is trusted with it. Nor
// does one tell a connection's socket, without which a slow client can only be timed out.
#ifdef VERBSCOPE_SYSTEM_CIVETWEB
constexpr bool kIsOwnCivetweb = false;
#else
constexpr bool kIsOwnCivetweb = true;
#endif

// For a request to come, and for each part of the answer to go. SlowClients cuts it short in a crowd.
constexpr const char* kClientTimeoutMs = kIsOwnCivetweb ? "5000" : "1500";
constexpr size_t kAnswerPartBytes = 64 << 10;
constexpr auto kThreadStartTimeout = std::chrono::seconds(5);

std::string_view header_of(const mg_connection* connection, const char* name) {
  const char* value = mg_get_header(connection, name);
  return value == nullptr ? "" : value;
}

// In one piece, because civetweb's own functions send each header in a packet of its own.
std::string head_of(const Response& response, const mg_connection* connection) {
  std::string head = fmt::format(
      "HTTP/1.1 {} {}\r\n"
      "Date: {:%a, %d %b %Y %T} GMT\r\n"
      "Connection: close\r\n"
      "Content-Type: {}\r\n"
      "Content-Length: {}\r\n"
      "Vary: Accept-Encoding\r\n"
      "Cache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\n"
      "Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'; img-src data:\r\n",
      response.status, mg_get_response_code_text(connection, response.status),
      fmt::gmtime(std::time(nullptr)), response.content_type,
      (response.shared_body ? response.shared_body->size() : 0) + response.body.size());
  if (response.gzipped) head += "Content-Encoding: gzip\r\n";
  if (!response.header.empty()) head.append(response.header).append("\r\n");
  return head + "\r\n";
}

Response refusal_for(Passwords::Verdict verdict) {
  if (verdict == Passwords::Verdict::NotChecked) {
    return {.status = 429,
            .header = "Retry-After: 10",
            .body = "Too many wrong passwords have been sent, so this one was not checked.\n"};
  }
  return {.status = 401,
          .header = R"(WWW-Authenticate: Basic realm="verbscope", charset="UTF-8")",
          .body = "This needs a user's name and password.\n"};
}

// As in "127.0.0.1:80,[::1]:443s". A plus sign before the port stands for both families.
std::string listening_ports(const std::vector<ListenAddress>& addresses, bool with_tls) {
  std::vector<std::string> ports;
  ports.reserve(addresses.size());
  for (const ListenAddress& address : addresses) {
    ports.push_back((address.is_dual_stack() ? fmt::format("+{}", address.port) : address.text()) +
                    (with_tls ? "s" : ""));
  }
  return fmt::format("{}", fmt::join(ports, ","));
}

Unexpected no_threads() {
  return fail(ErrorKind::Io,
              "cannot start the web server's threads. Raise the limit on processes (ulimit -u, or the "
              "cgroup's pids.max).");
}

// Civetweb does not return the reason why it failed to start, so the kernel is asked for the same addresses.
Unexpected start_failure(const ServerOptions& options) {
  for (const ListenAddress& address : options.addresses) {
    if (const auto bound = try_to_bind(address); !bound) {
      return fail(ErrorKind::Io, fmt::format("cannot listen on {}: {}. Pick another address or port with {}.",
                                             address.text(), bound.error().message, options.flag));
    }
  }
  return no_threads();
}

}  // namespace

std::optional<std::string> Request::parameter(const char* name) const {
  std::string value(query.size() + 1, '\0');
  const int length = mg_get_var(query.data(), query.size(), name, value.data(), value.size());
  if (length < 0) return std::nullopt;
  value.resize(static_cast<size_t>(length));
  return value;
}

bool accepts_gzip(std::string_view header) {
  for (auto coding : split(header, ',')) {
    if (lower_case(trim(take_until(coding, ';'))) != "gzip") continue;
    take_until(coding, '=');
    const auto quality = trim(coding);
    return quality.empty() || quality.find_first_not_of("0.") != std::string_view::npos;
  }
  return false;
}

std::vector<size_t> overdue(const std::vector<BusyThread>& threads, TimePoint now) {
  std::map<std::string_view, int> held;
  for (const BusyThread& thread : threads) ++held[thread.client];
  const auto rank = [&](size_t index) {
    return std::pair(-held[threads[index].client], threads[index].since);
  };
  std::vector<size_t> indexes(threads.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  std::erase_if(indexes, [&](size_t index) { return threads[index].awaited == Awaited::Nothing; });
  std::sort(indexes.begin(), indexes.end(),
            [&](size_t left, size_t right) { return rank(left) < rank(right); });
  indexes.resize(indexes.size() - std::min(indexes.size(), threads.size() / 4));
  std::erase_if(indexes, [&](size_t index) {
    const BusyThread& thread = threads[index];
    return now - thread.since <
           (thread.awaited == Awaited::FirstMessage ? kTimeForFirstMessage : kTimeForRoundTrip);
  });
  return indexes;
}

SlowClients::SlowClients(size_t server_threads)
    : server_threads_(server_threads), watcher_([this](const std::stop_token& stop) { watch(stop); }) {}

void SlowClients::await(int socket, Awaited awaited) {
  const std::lock_guard lock(mutex_);
  auto thread = std::ranges::find(busy_, socket, &BusyThread::socket);
  if (thread == busy_.end()) {
    thread = busy_.insert(thread, {socket, peer_of(socket)});
    if (busy_.size() == server_threads_) became_full_.notify_one();
  }
  thread->awaited = awaited;
  thread->since = SteadyClock::now();
}

void SlowClients::release(int socket) {
  const std::lock_guard lock(mutex_);
  std::erase_if(busy_, [&](const BusyThread& thread) { return thread.socket == socket; });
}

void SlowClients::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (became_full_.wait(lock, stop, [&] { return busy_.size() == server_threads_; }) &&
         !stop.stop_requested()) {
    // The lock is held, so no thread can close its socket, and the number be used again.
    for (const size_t index : overdue(busy_, SteadyClock::now())) hang_up(busy_[index]);
    became_full_.wait_for(lock, stop, kTimeForFirstMessage, [] { return false; });
  }
}

// What civetweb and OpenSSL call, on the server's threads.
struct HttpServer::Callbacks {
  static HttpServer& server_of(const mg_connection* connection) {
    return *static_cast<HttpServer*>(mg_get_user_data(mg_get_context(connection)));
  }

  static const mg_connection* connection_of(const SSL* tls) {
    return static_cast<const mg_connection*>(SSL_get_app_data(tls));
  }

  static void await(const mg_connection* connection, Awaited awaited) {
    if constexpr (kIsOwnCivetweb)
      server_of(connection).slow_clients_.await(mg_get_socket(connection), awaited);
  }

  static void* on_thread_start(const mg_context* context, int thread_type) {
    constexpr int kAcceptingThread = 0;
    if (thread_type != kAcceptingThread) return nullptr;
    if constexpr (kIsOwnCivetweb) mg_sleep_soundly();
    static_cast<HttpServer*>(mg_get_user_data(context))->accepting_.set_value();
    return nullptr;
  }

  static int give_tls_context(void** context, void* server) {
    const auto& tls = static_cast<HttpServer*>(server)->first_tls_;
    *context = tls ? tls->get() : nullptr;
    return 1;
  }

  // Not called for a part of a message, so a client gains no time by sending byte after byte.
  static void on_handshake_step(const SSL* tls, int event, int /*result*/) {
    // Later messages, such as TLS 1.3's KeyUpdate, would count as steps too. Null would mean this callback.
    if (event == SSL_CB_HANDSHAKE_DONE)
      SSL_set_info_callback(const_cast<SSL*>(tls), [](const SSL*, int, int) {});
    if (event != SSL_CB_HANDSHAKE_START && event != SSL_CB_ACCEPT_LOOP) return;
    const OSSL_HANDSHAKE_STATE state = SSL_get_state(tls);
    await(connection_of(tls), state == TLS_ST_BEFORE ? Awaited::FirstMessage : Awaited::Reply);
  }

  static int on_client_hello(SSL* tls, int* /*alert*/, void* access) try {
    await(connection_of(tls), Awaited::Nothing);
    const auto current = static_cast<WebAccess*>(access)->tls();
    if (!current) return SSL_CLIENT_HELLO_ERROR;
    current->apply_to(tls);
    await(connection_of(tls), Awaited::Reply);
    return SSL_CLIENT_HELLO_SUCCESS;
  } catch (const std::exception&) {
    return SSL_CLIENT_HELLO_ERROR;
  }

  // With TLS, this comes after the handshake.
  static int on_connection(const mg_connection* connection, void** /*data*/) {
    await(connection, server_of(connection).first_tls_ ? Awaited::Reply : Awaited::FirstMessage);
    return 0;
  }

  static void on_close(const mg_connection* connection) {
    if constexpr (kIsOwnCivetweb) server_of(connection).slow_clients_.release(mg_get_socket(connection));
  }

  // Such as why a handshake failed. Any client can cause these, so they must not fill the log.
  static int on_message(const mg_connection* /*connection*/, const char* message) {
    log(LogLevel::Debug, message);
    return 1;
  }

  static Response response_to(const mg_connection* connection) {
    const HttpServer& server = server_of(connection);
    const mg_request_info& info = *mg_get_request_info(connection);
    const Request request{.path = info.local_uri == nullptr ? "" : info.local_uri,
                          .query = info.query_string == nullptr ? "" : info.query_string,
                          .accepts_gzip = accepts_gzip(header_of(connection, "Accept-Encoding"))};
    if (WebAccess* access = server.options_.access) {
      const Passwords::Verdict verdict = access->check_password(header_of(connection, "Authorization"));
      if (verdict != Passwords::Verdict::Right) return refusal_for(verdict);
    }
    const std::string_view method = info.request_method;
    if (method == "GET" || method == "HEAD") return server.handler_(request);
    return {.status = 405, .header = "Allow: GET, HEAD", .body = "Only GET and HEAD are served.\n"};
  }

  static bool send(mg_connection* connection, std::string_view bytes) {
    for (size_t sent = 0; sent < bytes.size(); sent += kAnswerPartBytes) {
      const std::string_view part = bytes.substr(sent, kAnswerPartBytes);
      await(connection, Awaited::Reading);
      if (std::cmp_not_equal(mg_write(connection, part.data(), part.size()), part.size())) return false;
    }
    return true;
  }

  // Answers every request, so civetweb never gets to its files or CGI.
  static int on_request(mg_connection* connection) try {
    // Else civetweb reads a request's body to its end, however slowly that comes.
    mg_disable_connection_keep_alive(connection);
    await(connection, Awaited::Nothing);
    const Response response = response_to(connection);
    const bool with_body = std::string_view(mg_get_request_info(connection)->request_method) != "HEAD";
    std::string head = head_of(response, connection);
    if (!with_body) {
      send(connection, head);
    } else if (const auto& shared = response.shared_body; !shared || shared->size() < kAnswerPartBytes) {
      send(connection, head.append(shared ? *shared : "").append(response.body));
    } else if (send(connection, head) && send(connection, *shared)) {
      send(connection, response.body);
    }
    return response.status;
  } catch (const std::exception&) {
    mg_send_http_error(connection, 500, "The answer could not be made.");
    return 500;
  }
};

HttpServer::HttpServer(ServerOptions options, Handler handler)
    : options_(std::move(options)),
      handler_(std::move(handler)),
      first_tls_(options_.access == nullptr ? std::nullopt : options_.access->tls()),
      slow_clients_(options_.threads) {
  options_.addresses = without_overlaps(options_.addresses);
  if (!first_tls_) return;
  SSL_CTX_set_info_callback(first_tls_->get(), Callbacks::on_handshake_step);
  SSL_CTX_set_client_hello_cb(first_tls_->get(), Callbacks::on_client_hello, options_.access);
}

Result<void> HttpServer::check_support(const ServerOptions& options) {
  const auto lacks = [](std::string_view feature) {
    return fail(
        ErrorKind::Malformed,
        fmt::format("this verbscope was built with the system's civetweb, and so cannot do {}. Use one "
                    "that was built without -DVERBSCOPE_SYSTEM_CIVETWEB, or put a proxy in front.",
                    feature));
  };
  if (!kIsOwnCivetweb && options.access != nullptr && options.access->tls()) return lacks("TLS");
  if (std::ranges::any_of(options.addresses, &ListenAddress::is_ipv6) &&
      mg_check_feature(MG_FEATURES_IPV6) == 0)
    return lacks("IPv6");
  return {};
}

Result<std::unique_ptr<HttpServer>> HttpServer::start(ServerOptions options, Handler handler) {
  if (const auto supported = check_support(options); !supported) return fail(supported.error());
  std::unique_ptr<HttpServer> server;
  try {
    server.reset(new HttpServer(std::move(options), std::move(handler)));
  } catch (const std::system_error&) {
    return no_threads();
  }
  const std::string ports = listening_ports(server->options_.addresses, server->first_tls_.has_value());
  const std::string threads = std::to_string(server->options_.threads);
  const std::string request_bytes = std::to_string(kMaxRequestBytes);
  // clang-format off
  auto settings = std::to_array<const char*>({
      "listening_ports", ports.c_str(),
      "num_threads", threads.c_str(),
      "request_timeout_ms", kClientTimeoutMs,
      "max_request_size", request_bytes.c_str(),
      "listen_backlog", "1024",
      "tcp_nodelay", "1",
      "access_control_allow_origin", "",
      "access_control_allow_methods", "",
      "access_control_allow_headers", "",
      nullptr});
  // clang-format on
  mg_callbacks callbacks{};
  callbacks.init_thread = Callbacks::on_thread_start;
  callbacks.external_ssl_ctx = Callbacks::give_tls_context;
  callbacks.init_connection = Callbacks::on_connection;
  callbacks.begin_request = Callbacks::on_request;
  callbacks.connection_close = Callbacks::on_close;
  callbacks.log_message = Callbacks::on_message;

  const auto accepting = server->accepting_.get_future();
  server->context_ = mg_start(&callbacks, server.get(), settings.data());
  if (server->context_ == nullptr) return start_failure(server->options_);
  // Civetweb reports success even if it could not start the thread that accepts connections.
  if (accepting.wait_for(kThreadStartTimeout) != std::future_status::ready) {
    // mg_stop would wait for that thread for ever, so the server is left as it is.
    std::ignore = server.release();
    return no_threads();
  }
  defer_accepts();
  return server;
}

HttpServer::~HttpServer() {
  if (context_ == nullptr) return;
  if constexpr (kIsOwnCivetweb) mg_wake_listeners(context_);
  mg_stop(context_);
}

std::vector<ListenAddress> HttpServer::addresses() const {
  std::vector<ListenAddress> addresses = options_.addresses;
  std::vector<mg_server_port> ports(addresses.size());
  mg_get_server_ports(context_, static_cast<int>(ports.size()), ports.data());
  for (size_t index = 0; index < addresses.size(); ++index)
    addresses[index].port = static_cast<uint16_t>(ports[index].port);
  return addresses;
}

}  // namespace verbscope
