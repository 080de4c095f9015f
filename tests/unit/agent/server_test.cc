#include <zlib.h>
#include "agent/http/gzip.h"
#include "agent/http/routes.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/client.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

std::string body_of(const std::string& answer) { return answer.substr(answer.find("\r\n\r\n") + 4); }

std::string gunzip(std::string packed) {
  std::string text(1 << 20, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(text.data()),
                  .avail_out = static_cast<uInt>(text.size())};
  inflateInit2(&stream, 16 + MAX_WBITS);
  EXPECT_EQ(inflate(&stream, Z_FINISH), Z_STREAM_END);
  text.resize(stream.total_out);
  inflateEnd(&stream);
  return text;
}

class ServerTest : public testing::Test {
 protected:
  std::string ask(const std::string& request) const { return Client(server->port()).ask(request); }
  std::string get(const std::string& path, const std::string& headers = "") const {
    return ask("GET " + path + " HTTP/1.1\r\nHost: test\r\n" + headers + "\r\n");
  }

  Scene scene;
  Site site{true};
  std::unique_ptr<HttpServer> server = value_of(
      HttpServer::start({"127.0.0.1", 0}, [this](const Request& request) { return site.answer(request); }));
};

TEST_F(ServerTest, IsHealthyAtOnceAndReadyWithTheFirstReport) {
  EXPECT_THAT(get("/-/healthy"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(get("/-/ready"), StartsWith("HTTP/1.1 503"));
  site.publish(scene.report());
  for (const char* path : {"/", "/-/ready", "/metrics", "/api/v1/report"})
    EXPECT_THAT(get(path), StartsWith("HTTP/1.1 200")) << path;
}

TEST_F(ServerTest, StaleFiguresAreDroppedAndTheirAgeStays) {
  scene.snapshot.next_in_seconds = 15;
  scene.snapshot.taken_at = unix_time() - 600;
  site.publish(scene.report());
  EXPECT_THAT(get("/metrics"),
              AllOf(HasSubstr("\nverbscope_sample_age_seconds 6"), Not(HasSubstr("verbscope_device"))));
  EXPECT_THAT(get("/-/ready"), StartsWith("HTTP/1.1 503"));
}

TEST_F(ServerTest, GzipIsOneWholeStreamAndOnlyOnRequest) {
  site.publish(scene.report());
  EXPECT_THAT(gunzip(body_of(get("/metrics", "Accept-Encoding: br, GZIP;q=0.5\r\n"))),
              AllOf(HasSubstr("verbscope_device_info"), HasSubstr("verbscope_build_info")));
  EXPECT_THAT(get("/metrics", "Accept-Encoding: gzip;q=0\r\n"), Not(HasSubstr("Content-Encoding")));
  const GzipPrefix prefix("head");
  const std::string long_rest(200'000, 'x');
  EXPECT_EQ(gunzip(prefix.head() + prefix.finish(long_rest)), "head" + long_rest);
}

TEST_F(ServerTest, ServesNoFileAndTakesNoUpload) {
  EXPECT_THAT(get("/CMakeLists.txt"), StartsWith("HTTP/1.1 404"));
  EXPECT_THAT(ask("PUT /metrics HTTP/1.1\r\nHost: test\r\nContent-Length: 0\r\n\r\n"),
              StartsWith("HTTP/1.1 405"));
  EXPECT_EQ(body_of(ask("HEAD /metrics HTTP/1.1\r\nHost: test\r\n\r\n")), "");
}

TEST_F(ServerTest, ABusyPortIsNamedWithTheFix) {
  EXPECT_THAT(error_of(HttpServer::start({"127.0.0.1", server->port()}, nullptr)),
              AllOf(HasSubstr(std::to_string(server->port())), HasSubstr("in use"),
                    HasSubstr("--web.listen-address")));
}

TEST_F(ServerTest, AnOversizedRequestIsRefused) {
  EXPECT_THAT(get("/-/healthy", "X-Padding: " + std::string(kMaxRequestBytes, 'x') + "\r\n"),
              Not(HasSubstr("Healthy")));
  EXPECT_THAT(get("/-/healthy", "X-Padding: " + std::string(kMaxRequestBytes / 2, 'x') + "\r\n"),
              HasSubstr("Healthy"));
}

// Each kind alone outnumbers the server's threads, and none of them ever gives up by itself.
TEST_F(ServerTest, AScraperIsServedBesideIdleSlowAndOversizedClients) {
  site.publish(scene.report());
  std::vector<Client> idle;
  std::vector<Client> dripping;
  for (int number = 0; number < 40; ++number) {
    for (int more = 0; more < 5; ++more) idle.emplace_back(server->port());
    dripping.emplace_back(server->port()).send("GET /metrics HTTP/1.1\r\nX-Slow: ");
    dripping.emplace_back(server->port())
        .send("POST /metrics HTTP/1.1\r\nHost: test\r\nContent-Length: 999999999\r\n\r\n");
  }
  const std::jthread dripper([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100ms)) {
      for (const Client& client : dripping) client.send("x");
    }
  });
  EXPECT_THAT(get("/metrics"), HasSubstr("verbscope_device_info"));
}

TEST_F(ServerTest, EachScrapeIsOfOneReportWhileNewOnesArrive) {
  site.publish(scene.report());
  const std::jthread publisher([&](const std::stop_token& stop) {
    for (int round = 0; !stop.stop_requested(); ++round) {
      scene.device("rxe0").identity.firmware = scene.device("mlx5_0").identity.firmware =
          round % 2 == 0 ? "even" : "odd";
      site.publish(scene.report());
    }
  });
  const auto scrape = [&] {
    for (int round = 0; round < 15; ++round) {
      EXPECT_THAT(gunzip(body_of(get("/metrics", "Accept-Encoding: gzip\r\n"))),
                  Not(AllOf(HasSubstr("\"even\""), HasSubstr("\"odd\""))));
      EXPECT_THAT(get("/"), HasSubstr("</html>"));
    }
  };
  const std::array scrapers{std::jthread(scrape), std::jthread(scrape), std::jthread(scrape)};
}

}  // namespace
}  // namespace verbscope
