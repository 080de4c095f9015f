#include "agent/http/server.h"
#include <zlib.h>
#include "agent/http/service.h"
#include "base/text.h"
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

double age_in(const std::string& metrics) {
  return std::stod(std::string(word_after(metrics, "verbscope_sample_age_seconds ")));
}

class ServerTest : public testing::Test {
 protected:
  uint16_t port() const { return server->addresses().front().port; }
  std::string ask(const std::string& request) const { return Client(port()).ask(request); }
  std::string get(const std::string& path, const std::string& headers = "") const {
    return ask("GET " + path + " HTTP/1.1\r\nHost: test\r\n" + headers + "\r\n");
  }

  Scene scene;
  Routes routes{Settings{.web_details = true}};
  std::unique_ptr<HttpServer> server = value_of(HttpServer::start(
      {.addresses = {{"127.0.0.1", 0}}}, [this](const Request& request) { return routes.answer(request); }));
};

TEST_F(ServerTest, IsHealthyAtOnceAndReadyWithTheFirstReport) {
  EXPECT_THAT(get("/-/healthy"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(get("/-/ready"), StartsWith("HTTP/1.1 503"));
  routes.publish(scene.report());
  for (const char* path : {"/", "/-/ready", "/metrics", "/api/v1/report"})
    EXPECT_THAT(get(path), StartsWith("HTTP/1.1 200")) << path;
}

TEST_F(ServerTest, StaleFiguresAreDroppedAndTheirAgeStays) {
  scene.snapshot.taken_at = unix_time() - 600;
  Report report = scene.report();
  report.next_in_seconds = 15;
  routes.publish(report);
  const std::string metrics = get("/metrics");
  EXPECT_THAT(metrics, Not(HasSubstr("verbscope_device")));
  EXPECT_GE(age_in(metrics), 600);
  // One second more, because the age is kept by another clock.
  EXPECT_LE(age_in(metrics), unix_time() - scene.snapshot.taken_at + 1);
  EXPECT_THAT(get("/-/ready"), StartsWith("HTTP/1.1 503"));
}

TEST_F(ServerTest, GzipIsOneWholeStreamAndOnlyOnRequest) {
  routes.publish(scene.report());
  EXPECT_THAT(gunzip(body_of(get("/metrics", "Accept-Encoding: br, GZIP;q=0.5\r\n"))),
              AllOf(HasSubstr("verbscope_device_info"), HasSubstr("verbscope_build_info")));
  EXPECT_THAT(get("/metrics", "Accept-Encoding: gzip;q=0\r\n"), Not(HasSubstr("Content-Encoding")));
}

TEST_F(ServerTest, AGzippedAnswerShowsANewReportAtOnceAndGoesOnAgeing) {
  const auto scrape = [&] { return gunzip(body_of(get("/metrics", "Accept-Encoding: gzip\r\n"))); };
  scene.snapshot.taken_at = unix_time();
  for (const char* firmware : {"first", "second"}) {
    scene.device("mlx5_0").identity.firmware = firmware;
    routes.publish(scene.report());
    EXPECT_THAT(scrape(), HasSubstr(firmware));
  }
  const double age = age_in(scrape());
  EXPECT_TRUE(eventually([&] { return age_in(scrape()) > age; }));
}

TEST_F(ServerTest, HeadersDescribeTheBodyAndLockThePageDown) {
  EXPECT_THAT(get("/-/healthy"),
              AllOf(HasSubstr("\r\nContent-Length: 9\r\n"), HasSubstr("\r\nConnection: close\r\n"),
                    HasSubstr("\r\nContent-Security-Policy: default-src 'none';"),
                    testing::EndsWith("\r\n\r\nHealthy.\n")));
}

TEST_F(ServerTest, ServesNoFileAndTakesNoUpload) {
  EXPECT_THAT(get("/CMakeLists.txt"), StartsWith("HTTP/1.1 404"));
  EXPECT_THAT(ask("PUT /metrics HTTP/1.1\r\nHost: test\r\nContent-Length: 0\r\n\r\n"),
              StartsWith("HTTP/1.1 405"));
  EXPECT_EQ(body_of(ask("HEAD /metrics HTTP/1.1\r\nHost: test\r\n\r\n")), "");
}

TEST_F(ServerTest, ABusyPortIsNamedWithTheFix) {
  EXPECT_THAT(
      error_of(HttpServer::start({.addresses = {{"127.0.0.1", 0}, {"127.0.0.1", port()}}}, nullptr)),
      AllOf(HasSubstr(std::to_string(port())), HasSubstr("in use"), HasSubstr("--web.listen-address")));
}

TEST_F(ServerTest, AnOversizedRequestIsRefused) {
  EXPECT_THAT(get("/-/healthy", "X-Padding: " + std::string(kMaxRequestBytes, 'x') + "\r\n"),
              Not(HasSubstr("Healthy")));
  EXPECT_THAT(get("/-/healthy", "X-Padding: " + std::string(kMaxRequestBytes / 2, 'x') + "\r\n"),
              HasSubstr("Healthy"));
}

// Each kind alone outnumbers the server's threads, and none of them ever gives up by itself.
TEST_F(ServerTest, AScraperIsServedBesideIdleSlowAndOversizedClients) {
  routes.publish(scene.report());
  std::vector<Client> idle;
  std::vector<Client> dripping;
  for (int number = 0; number < 40; ++number) {
    for (int more = 0; more < 5; ++more) idle.emplace_back(port());
    dripping.emplace_back(port()).send("GET /metrics HTTP/1.1\r\nX-Slow: ");
    dripping.emplace_back(port()).send(
        "POST /metrics HTTP/1.1\r\nHost: test\r\nContent-Length: 999999999\r\n\r\n");
  }
  const std::jthread dripper([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100ms)) {
      for (const Client& client : dripping) client.send("x");
    }
  });
  EXPECT_THAT(get("/metrics"), HasSubstr("verbscope_device_info"));
}

TEST_F(ServerTest, EachScrapeIsOfOneReportWhileNewOnesArrive) {
  routes.publish(scene.report());
  const std::jthread publisher([&](const std::stop_token& stop) {
    for (int round = 0; !stop.stop_requested(); ++round) {
      scene.device("rxe0").identity.firmware = scene.device("mlx5_0").identity.firmware =
          round % 2 == 0 ? "even" : "odd";
      routes.publish(scene.report());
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
