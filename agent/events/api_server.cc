#include "agent/events/api_server.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "agent/client/http_client.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"
#include "config/config_file.h"

namespace verbscope {
namespace {

// "status 403 (namespace ml is being terminated)"
std::string refusal_text(const HttpReply& reply) {
  constexpr size_t kMostShown = 300;
  const auto status = nlohmann::json::parse(reply.body, nullptr, false);
  const auto message = status.find("message");
  if (message == status.end() || !message->is_string()) return fmt::format("status {}", reply.status);
  return fmt::format("status {} ({})", reply.status,
                     printable(message->get<std::string>().substr(0, kMostShown)));
}

}  // namespace

Result<ApiServer> ApiServer::find(const std::string& account_folder) {
  const std::string host(environment_variable("KUBERNETES_SERVICE_HOST"));
  const Count port = parse_number(environment_variable("KUBERNETES_SERVICE_PORT"));
  if (host.empty() || !port) {
    return fail(
        ErrorKind::Malformed,
        "events.enabled needs the API server's address in KUBERNETES_SERVICE_HOST and "
        "KUBERNETES_SERVICE_PORT. Run the agent in a pod, or set the two, or switch events.enabled off.");
  }
  ApiServer server;
  server.url_ = fmt::format("https://{}:{}", url_host(host), *port);
  server.account_folder_ = account_folder;
  if (const auto credentials = server.read_credentials(); !credentials) {
    return fail(
        ErrorKind::Malformed,
        credentials.error().message +
            ". events.enabled needs a service account's token and ca.crt in events.account_dir. With the "
            "Helm chart, set its value events.enabled, which mounts them.");
  }
  return server;
}

// Each time, since the kubelet replaces the token before it expires.
Result<HttpConfig> ApiServer::read_credentials() const {
  const auto file = read_document(account_folder_ + "/token", kMaxConfigBytes);
  const auto ca = read_document(account_folder_ + "/ca.crt", kMaxConfigBytes);
  if (!file || !ca) return fail(ErrorKind::Io, (file ? ca : file).error().message);
  const std::string_view token = trim(*file);
  if (token.empty() || std::ranges::any_of(token, [](unsigned char letter) { return letter <= ' '; }))
    return fail(ErrorKind::Io, account_folder_ + "/token holds no token");
  return HttpConfig{
      .has_tls = true, .tls = {.ca = *ca}, .headers = {fmt::format("Authorization: Bearer {}", token)}};
}

Result<void> ApiServer::create(const PodEvent& event, const std::stop_token& stop) const {
  auto credentials = read_credentials();
  if (!credentials) return fail(credentials.error());
  const auto reply =
      send_one({.url = url_ + event.path, .body = event.json, .content_type = "application/json"},
               {.config = std::move(*credentials),
                .most_reply_bytes = size_t{64} << 10,
                .deadline = SteadyClock::now() + std::chrono::seconds(20),
                .stop = stop});
  if (!reply) return fail(ErrorKind::Unavailable, fmt::format("{}: {}", url_, reply.error().message));
  if (reply->status / 100 == 2 || reply->status == 409) return {};
  // With 401, the token may just have been replaced.
  const bool may_pass =
      reply->status >= 500 || reply->status == 401 || reply->status == 408 || reply->status == 429;
  return fail(may_pass ? ErrorKind::Unavailable : ErrorKind::Denied,
              fmt::format("{}: {}", url_, refusal_text(*reply)));
}

}  // namespace verbscope
