#include <fmt/core.h>

#include <fstream>

#include "store/snapshot_file.h"
#include "tests/unit/support/fake_hooks.h"
#include "tests/unit/support/sampler_fixture.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

// An agent with one job. The job's move to another cgroup passes no hook, and so shows which samples are
// full.
class SamplerWhenBrief : public SamplerFixture {
 protected:
  SamplerWhenBrief() {
    options.keeps_running = true;
    host.add_device("mlx5_0", "mlx5_core");
    for (const char* command :
         {"ALLOC_UAR", "DEALLOC_UAR", "CREATE_QP", "DESTROY_QP", "CREATE_CQ", "DESTROY_CQ"})
      host.write(commands + command + "/n", "0");
    host.start_job(kFakePid, 5);
    Platform platform = host.platform();
    platform.attach_hooks = hooks.attacher();
    sampler.emplace(options, platform, sources);
  }
  ~SamplerWhenBrief() override { sampler.reset(); }

  const Snapshot& next(Duration later = 15s) {
    host.clock->elapsed += later;
    Snapshot snapshot = sampler->read({}, std::move(last));
    sampler->complete(snapshot, plan_follow_up(snapshot, {}));
    last = std::make_shared<Snapshot>(std::move(snapshot));
    return *last;
  }

  bool next_is_full(Duration later = 15s) {
    const std::string cgroup = fmt::format("/moved{}", ++moves);
    host.write(fmt::format("proc/{}/cgroup", kFakePid), "0::" + cgroup + "\n");
    host.write("sys/fs/cgroup" + cgroup + "/cgroup.procs", "");
    return next(later).processes.at(0).memory_cgroup == cgroup;
  }

  void settle() {
    EXPECT_TRUE(next_is_full());
    EXPECT_TRUE(next_is_full());
  }

  const std::string commands = "sys/kernel/debug/mlx5/0000:01:00.0/commands/";
  FakeKernelHooks hooks;
  std::shared_ptr<Snapshot> last;
  int moves = 0;
};

TEST_F(SamplerWhenBrief, EveryEighthSampleIsFull) {
  settle();
  for (int samples = 1; samples <= 16; ++samples) EXPECT_EQ(next_is_full(1s), samples % 8 == 0) << samples;
}

TEST_F(SamplerWhenBrief, SoIsOneInTwoMinutes) {
  settle();
  for (int samples = 1; samples <= 4; ++samples) EXPECT_EQ(next_is_full(60s), samples % 2 == 0) << samples;
}

TEST_F(SamplerWhenBrief, AndEachWhereTwoIntervalsAreLongerThanThat) {
  settle();
  for (int samples = 1; samples <= 3; ++samples) EXPECT_TRUE(next_is_full(90s)) << samples;
}

TEST_F(SamplerWhenBrief, ABriefOneTellsAllThatAFullOneDid) {
  settle();
  Snapshot full = *last;
  const Snapshot& brief = next();
  full.holders_read_at = std::exchange(full.taken_at, brief.taken_at);
  full.collectors = brief.collectors;
  full.leaf_cgroups.clear();
  EXPECT_EQ(encode_snapshot({brief}), encode_snapshot({full}));
  EXPECT_EQ(find_by(brief.collectors, &CollectorRun::collector, Collector::Netlink)->seconds, 0);
}

TEST_F(SamplerWhenBrief, EachBriefOneTellsWhenTheLastFullOneWas) {
  settle();
  const double full_at = last->taken_at;
  for (int samples = 1; samples <= 7; ++samples) EXPECT_EQ(next().holders_read_at, full_at) << samples;
  EXPECT_EQ(next().holders_read_at, std::nullopt);
}

TEST_F(SamplerWhenBrief, TwoAreFullAfterAChange) {
  settle();
  ++hooks.changes;
  settle();
  EXPECT_FALSE(next_is_full());
}

TEST_F(SamplerWhenBrief, OneIsFullAfterAFailedCall) {
  settle();
  hooks.send(event_of(kFakePid, CALL_CREATE_QP, ENOMEM));
  EXPECT_TRUE(next_is_full());
}

TEST_F(SamplerWhenBrief, OneIsFullIfItFindsAFailureInARing) {
  settle();
  hooks.in_a_running_ring = event_of(kFakePid, CALL_WORK_REQUEST, 0);
  EXPECT_TRUE(next_is_full());
  EXPECT_THAT(last->calls.value().failed, SizeIs(1));
}

TEST_F(SamplerWhenBrief, ANewCountOfTheKernelsUnlistedQpsIsConfirmedByTheNextSample) {
  host.netlink() = FakeNldev{.name = "mlx5_0"};
  host.folder("sys/kernel/debug/mlx5/0000:01:00.0/QPs");
  for (int samples = 0; samples < 3; ++samples) next();
  host.write(commands + "CREATE_QP/n", "3");
  next();
  EXPECT_EQ(next().devices.at(0).firmware.value().unlisted_when_idle[Resource::Qp], 3U);
}

TEST_F(SamplerWhenBrief, OneIsFullAfterAFirmwareCommandOfTheKernel) {
  settle();
  host.write(commands + "CREATE_QP/n", "1");
  EXPECT_TRUE(next_is_full());
}

TEST_F(SamplerWhenBrief, OneIsFullAfterARefusalInTheLogAndHasItOnce) {
  settle();
  const auto stamp =
      std::chrono::duration_cast<std::chrono::microseconds>(host.clock->now().time_since_epoch());
  std::ofstream(host.path("kmsg"), std::ios::app) << fmt::format(
      "3,1,{},-;mlx5_core 0000:01:00.0: mlx5_cmd_check:795:(pid 4242): ALLOC_UAR(0x802) op_mod(0x0) "
      "failed, status limits exceeded(0x8), syndrome (0x1)\n",
      stamp.count() + 1);
  EXPECT_TRUE(next_is_full());
  EXPECT_THAT(last->refusals, SizeIs(1));
}

TEST_F(SamplerWhenBrief, OneIsFullAfterADeviceHasCome) {
  settle();
  host.add_device("rxe0", "rdma_rxe");
  EXPECT_TRUE(next_is_full());
}

TEST_F(SamplerWhenBrief, WhatCouldNotBeReadIsTriedAgainUnlessTheLackIsLasting) {
  settle();
  last->problems.push_back({Collector::Objects, "", ErrorKind::Unavailable, "no types"});
  EXPECT_FALSE(next_is_full());
  EXPECT_THAT(problems(*last), Contains(" unavailable"));
  last->problems.push_back({Collector::Procfs, "maps", ErrorKind::Budget, "out of time"});
  EXPECT_TRUE(next_is_full());
}

TEST_F(SamplerWhenBrief, EachIsFullWithoutHooks) {
  hooks.refusal = Error{ErrorKind::Unavailable, "lockdown"};
  settle();
  settle();
}

}  // namespace
}  // namespace verbscope
