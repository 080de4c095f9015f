#include "collectors/sampling/watchdog.h"
#include <atomic>
#include <future>
#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

// A read that hangs until the test lets it go.
struct Gate {
  std::promise<void> opener;
  std::shared_future<void> opened = opener.get_future().share();
  std::shared_ptr<std::atomic<int>> entered = std::make_shared<std::atomic<int>>(0);

  auto read() const {
    return [wait = opened, count = entered] {
      ++*count;
      wait.wait();
      return Result<int>(1);
    };
  }
};

template <class Read>
std::string run_one(Jobs& jobs, const std::string& subject, Read read) {
  std::string outcome;
  jobs.add(Collector::Sysfs, subject, read, [&](const Result<int>& result) { outcome = error_of(result); });
  jobs.run();
  return outcome;
}

TEST(Jobs, AStuckReadHoldsUpNoOtherAndIsNotStartedAgainUntilItReturns) {
  Jobs jobs(1s, {});
  Gate gate;
  for (int round = 0; round < 3; ++round) {
    jobs.add_noting(Collector::Sysfs, "dead", gate.read(), [](int) { ADD_FAILURE(); });
    EXPECT_EQ(run_one(jobs, "alive", [] { return Result<int>(2); }), "no error");
    EXPECT_EQ(jobs.take_problems().at(0).cause, Cause::Stuck);
  }
  EXPECT_EQ(*gate.entered, 1);

  gate.opener.set_value();
  EXPECT_TRUE(eventually([&] { return run_one(jobs, "dead", gate.read()) == "no error"; }));
}

TEST(Jobs, ManyStuckReadsTakeFewThreadsAtATime) {
  Jobs jobs(100ms, {});
  const Gate gate;
  for (int number = 0; number < 100; ++number)
    jobs.add_noting(Collector::Procfs, std::to_string(number), gate.read(), [](int) {});
  jobs.run();
  EXPECT_LE(*gate.entered, 3);
  EXPECT_THAT(jobs.take_problems(), SizeIs(100));
}

TEST(Jobs, AJobWhoseEveryRankHangsCostsOnlyThatKindOfRead) {
  Jobs jobs(200ms, {});
  const Gate gate;
  for (int rank = 0; rank < 128; ++rank) run_one(jobs, "maps " + std::to_string(rank), gate.read());
  EXPECT_LE(*gate.entered, 16);
  EXPECT_TRUE(
      eventually([&] { return run_one(jobs, "mlx5_0", [] { return Result<int>(2); }) == "no error"; }));
}

TEST(Jobs, AStopEndsTheWait) {
  const std::stop_source stop;
  Jobs jobs(24h, stop.get_token());
  const Gate gate;
  const std::jthread stopper([&] {
    eventually([&] { return *gate.entered == 1; });
    stop.request_stop();
  });
  EXPECT_THAT(run_one(jobs, "dead", gate.read()), StartsWith("stuck:"));
}

TEST(Jobs, AnExceptionCostsOnlyItsOwnRead) {
  Jobs jobs(1min, {});
  EXPECT_EQ(run_one(jobs, "bad", []() -> Result<int> { throw std::runtime_error("thrown"); }), "io: thrown");
}

}  // namespace
}  // namespace verbscope
