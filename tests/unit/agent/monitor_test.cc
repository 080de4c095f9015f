#include "agent/daemon/monitor.h"
#include "agent/daemon/peak_keeper.h"
#include "collectors/snapshot/file.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_host.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

TEST(Monitor, AJumpBringsASampleForwardAndIsKeptInThePeakFile) {
  FakeHost host;
  host.add_device("mlx4_0", "mlx4_core");
  const Settings settings{
      .sampler = host.options(), .interval = 24h, .peak_file = host.path("run/peak.json")};
  const std::stop_source stop;
  const auto publish = [&](const Snapshot& snapshot, const Report&) {
    if (snapshot.processes.empty()) {
      host.start(kFakePid, "doomed", 30);
    } else {
      stop.request_stop();
    }
    return Result<void>();
  };
  ASSERT_TRUE(monitor_host(settings, publish, stop.get_token()));
  EXPECT_EQ(value_of(load_snapshot(settings.peak_file)).processes.at(0).comm, "doomed");
}

TEST(Monitor, TakesUpEachNewFileAndPassesOverABadOne) {
  const Tree tree;
  const auto save = [&](double time) { tree.write("live.json", encode_snapshot({.taken_at = time})); };
  std::vector<double> seen;
  const std::stop_source stop;
  std::jthread mender;
  const auto publish = [&](const Snapshot& snapshot, const Report&) {
    seen.push_back(snapshot.taken_at);
    if (seen.size() == 2) {
      stop.request_stop();
    } else {
      tree.write("live.json", "{");
      mender = std::jthread([&] {
        std::this_thread::sleep_for(1200ms);
        save(2);
      });
    }
    return Result<void>();
  };
  save(1);
  EXPECT_TRUE(monitor_file(tree.path("live.json"), {}, publish, stop.get_token()));
  EXPECT_THAT(seen, ElementsAre(1, 2));
}

TEST(Monitor, AFirstFileThatIsBadIsAnError) {
  const Tree tree;
  EXPECT_THAT(error_of(monitor_file(tree.write("live.json", "{"), {}, nullptr, {})),
              HasSubstr("is cut short"));
}

class PeakKeeperTest : public testing::Test {
 protected:
  // Returns the time of the moment that is then in the file.
  double offer(PeakKeeper& keeper, double time, const char* device, int contexts) const {
    Scene scene;
    scene.snapshot.taken_at = time;
    if (contexts > 0) scene.open(1, device, {.idle = true}, contexts);
    EXPECT_TRUE(keeper.consider(scene.snapshot, fullness_of(scene.report())));
    return value_of(load_snapshot(settings.peak_file)).taken_at;
  }

  Tree tree;
  Settings settings{.peak_file = tree.path("peak.json")};
};

TEST_F(PeakKeeperTest, TheFullestMomentStaysUntilItExpiresAndAnIdleOneNeverReplacesIt) {
  PeakKeeper keeper(settings);
  EXPECT_EQ(offer(keeper, 10, "mlx4_0", 100), 10);
  EXPECT_EQ(offer(keeper, 20, "mlx4_0", 200), 20);
  EXPECT_EQ(offer(keeper, 30, "mlx4_0", 100), 20);
  EXPECT_EQ(offer(keeper, 5000, "mlx4_0", 0), 20);
  EXPECT_EQ(offer(keeper, 5010, "mlx4_0", 1), 5010);
}

TEST_F(PeakKeeperTest, ARestartKeepsTheRecord) {
  PeakKeeper first(settings);
  offer(first, 10, "mlx4_0", 200);
  PeakKeeper second(settings);
  EXPECT_EQ(offer(second, 20, "mlx4_0", 5), 10);
}

TEST_F(PeakKeeperTest, ACommandThatRunsOnceTakesThePeakOnlyWhileItIsRecent) {
  PeakKeeper keeper(settings);
  offer(keeper, 10, "mlx4_0", 200);
  const auto peak_at = [&](double time) {
    Scene scene;
    scene.snapshot.taken_at = time;
    add_kept_peaks(scene.snapshot, settings);
    return scene.figure("mlx4_0", Resource::Context).peak;
  };
  EXPECT_EQ(peak_at(3000), 200U);
  EXPECT_EQ(peak_at(4000), 0U);
}

TEST_F(PeakKeeperTest, ANewIncidentReplacesALargerOldOne) {
  PeakKeeper keeper(settings);
  offer(keeper, 10, "mlx4_0", 890);
  offer(keeper, 20, "mlx4_0", 0);
  EXPECT_EQ(offer(keeper, 30, "rxe0", 500), 30);
}

}  // namespace
}  // namespace verbscope
