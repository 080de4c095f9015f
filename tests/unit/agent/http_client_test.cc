#include "agent/client/http_client.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <map>

#include "base/files.h"
#include "base/text.h"
#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

// Gives each request the bytes that `answer` makes of it. Without one, it is like a stopped process.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::function<std::string(const std::string&)> answer)
      : answer_(std::move(answer)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* any = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener_.get(), any, size) != 0 || listen(listener_.get(), SOMAXCONN) != 0 ||
        getsockname(listener_.get(), any, &size) != 0)
      throw std::runtime_error("cannot listen");
    port_ = ntohs(address.sin_port);
    if (answer_) thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
  }

  HttpRequest request(std::string_view path) const {
    return {.url = fmt::format("http://node1:{}{}", port_, path), .address = "127.0.0.1"};
  }

 private:
  void serve(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { shutdown(listener_.get(), SHUT_RDWR); });
    while (!stop.stop_requested()) {
      const Descriptor client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      std::string request;
      for (char letter = 0; !request.ends_with("\r\n\r\n") && recv(client.get(), &letter, 1, 0) == 1;)
        request += letter;
      if (request.empty()) continue;
      const std::string reply = answer_(request);
      send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  std::function<std::string(const std::string&)> answer_;
  Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  uint16_t port_ = 0;
  std::jthread thread_;
};

std::string scripted_reply(int status, std::string_view body, std::string_view headers = "") {
  return fmt::format("HTTP/1.1 {} X\r\n{}Content-Length: {}\r\n\r\n{}", status, headers, body.size(), body);
}

// The deadline only catches what hangs.
HttpOptions patient_options() {
  return {.most_reply_bytes = 1000, .deadline = SteadyClock::now() + std::chrono::minutes(2)};
}

TEST(ServerAsked, GetsTheHostsNameThePasswordAndTheHeaders) {
  const ScriptedServer server([](const std::string& request) { return scripted_reply(200, request); });
  HttpOptions options = patient_options();
  options.config = {.basic_auth = BasicAuth{"me", "pw"}, .headers = {"X-Scope-OrgID: a"}};
  const HttpReply reply = value_of(send_one(server.request("/?pod=" + url_encoded("a/b é&")), options));
  EXPECT_THAT(reply.body,
              AllOf(StartsWith("GET /?pod=a%2Fb%20%C3%A9%26 "), HasSubstr("\nHost: node1:"),
                    HasSubstr("\nAuthorization: Basic bWU6cHc=\r"), HasSubstr("\nX-Scope-OrgID: a\r")));
  EXPECT_TRUE(reply.sent_at > 0 && reply.received_at > 0);
}

TEST(ServerAsked, IsNotFollowedAndNotReadWithoutEnd) {
  const std::map<std::string, std::string> replies{
      {"/moved", scripted_reply(302, "", "Location: /full\r\n")},
      {"/full", scripted_reply(200, std::string(1000, 'x'))},
      {"/body", scripted_reply(200, std::string(1001, 'x'))},
      {"/headers", scripted_reply(200, "", "A: " + std::string(70'000, 'x') + "\r\n")},
      {"/cut", "HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\nhalf"},
      {"/other", "SSH-2.0-OpenSSH\r\n"}};
  const ScriptedServer server(
      [&](const std::string& request) { return replies.at(std::string(split(request, ' ').at(1))); });
  const auto ask = [&](const char* path) { return send_one(server.request(path), patient_options()); };
  EXPECT_EQ(value_of(ask("/moved")).status, 302);
  EXPECT_THAT(value_of(ask("/full")).body, SizeIs(1000));
  EXPECT_EQ(error_of(ask("/body")), "budget: its reply is too large");
  EXPECT_EQ(error_of(ask("/headers")), "budget: its reply is too large");
  EXPECT_EQ(error_of(ask("/cut")), "io: its reply was cut short");
  EXPECT_EQ(error_of(ask("/other")), "io: it does not speak HTTP");
}

TEST(ServerAsked, IsAskedAgainWhileItIsBusy) {
  int asked = 0;
  const ScriptedServer server(
      [&](const std::string& /*request*/) { return scripted_reply(++asked < 3 ? 429 : 200, ""); });
  EXPECT_EQ(value_of(send_one(server.request("/"), patient_options())).status, 200);
}

TEST(ServerAsked, IsReachedBehindMoreSilentOnesThanCanBeAskedAtOnce) {
  const ScriptedServer silent(nullptr);
  const ScriptedServer server([](const std::string& /*request*/) { return scripted_reply(200, ""); });
  constexpr size_t kSilent = 520;
  std::vector<HttpRequest> requests(kSilent, silent.request("/"));
  requests.push_back(server.request("/"));
  std::stop_source enough;
  HttpOptions options = patient_options();
  options.stop = enough.get_token();
  std::vector<std::string> outcomes(requests.size());
  ASSERT_TRUE(send_all(requests, options, [&](size_t index, const Result<HttpReply>& reply) {
    outcomes.at(index) += reply ? "answered" : name_of(reply.error().kind);
    enough.request_stop();
  }));
  std::vector<std::string> wanted(kSilent, "stuck");
  wanted.emplace_back("answered");
  EXPECT_EQ(outcomes, wanted);
}

}  // namespace
}  // namespace verbscope
