// Whose the queues are that netlink does not track.
#include "analysis/usage/planning.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/devx_scene.h"

namespace verbscope {
namespace {

// A rank of UCX: 9 QPs, 3 CQs and an SRQ. Its QPs and SRQ have 288 pages, and its CQs 129.
constexpr Load kUdQp{.qps = 1, .qp_bytes = 16 * kPage, .cq_depth = 31};
constexpr DevxLoad kUcxQueues{.qps = 8, .cqs = 2, .srqs = 1, .uars = 1};
constexpr auto kAbsent = std::nullopt;

std::array<Count, 3> queues_in(const Usage& usage) {
  return {usage.used[Resource::Qp], usage.used[Resource::Cq], usage.used[Resource::Srq]};
}

// A CQ that netlink does not track, and that the driver lists under a thread of the kernel.
void add_interface_cq(DevxScene& scene) {
  ++scene.firmware().listed[Resource::Cq].value();
  ++scene.mlx5().now.firmware[Resource::Cq].value();
}

TEST(UntrackedQueues, WhatBpfHasSeenGoesToEachProcessWithItsBytes) {
  for (const auto& [source, method] :
       {std::pair(QueueSource::Census, Method::Census), {QueueSource::Calls, Method::Calls}}) {
    for (const bool has_debugfs : {true, false}) {
      SCOPED_TRACE(testing::Message() << name_of(source) << ", debugfs: " << has_debugfs);
      DevxScene scene;
      scene.start_job(1, 2, kUdQp, kUcxQueues);
      scene.start_job(2, 1, kUdQp, {.qps = 50, .uars = 1});
      scene.see_by(source);
      if (!has_debugfs) scene.lose_debugfs();
      const Usage rank = scene.usage(100, kMlx5);
      EXPECT_THAT(queues_in(rank), ElementsAre(9U, 3U, 1U));
      EXPECT_EQ(rank.qp_bytes, 288 * kPage);
      EXPECT_EQ(rank.cq_bytes, 129 * kPage);
      EXPECT_EQ(rank.used[Resource::Uar], 3U);
      EXPECT_EQ(std::pair(rank.methods.used[Resource::Qp], rank.methods.cq_bytes), std::pair(method, method));
      EXPECT_THAT(queues_in(scene.usage_of("Slurm job 1", kMlx5)), ElementsAre(18U, 6U, 2U));
      EXPECT_THAT(queues_in(scene.usage_of("Slurm job 2", kMlx5)), ElementsAre(51U, 1U, 0U));
      EXPECT_EQ(scene.figure(kMlx5, Resource::Qp).used, 70U);
      EXPECT_EQ(scene.usage_of("unknown owner", kMlx5).used, Counts());
      const Plan plan = plan_follow_up(scene.snapshot, {});
      EXPECT_THAT(plan.queues_to_size, IsEmpty());
      EXPECT_THAT(plan.cqs_to_list, IsEmpty());
    }
  }
}

TEST(UntrackedQueues, TheOnlyUserOfDevxGetsItsQpsAndSrqsButNoBytes) {
  DevxScene scene;
  scene.start(1, kUdQp, kUcxQueues);
  scene.start(2, {.qps = 5});
  const Usage user = scene.usage(1, kMlx5);
  EXPECT_THAT(queues_in(user), ElementsAre(9U, kAbsent, 1U));
  EXPECT_EQ(user.methods.used[Resource::Qp], Method::OnlyUser);
  EXPECT_EQ(user.qp_bytes, kAbsent);
  EXPECT_EQ(user.cq_bytes, kAbsent);
  EXPECT_THAT(queues_in(scene.usage(2, kMlx5)), ElementsAre(5U, 1U, 0U));
  EXPECT_EQ(scene.usage_of("the kernel", kMlx5).used[Resource::Cq], 0U);
  EXPECT_EQ(scene.figures(kMlx5).cq_bytes, kAbsent);
}

TEST(UntrackedQueues, PinnedMemoryIsASignWhereThereIsNoUarToShow) {
  DevxScene scene;
  scene.start(1, {.cq_depth = 31}, {.qps = 8});
  EXPECT_EQ(scene.usage(1, kMlx5).used[Resource::Qp], 8U);
  EXPECT_EQ(scene.usage(1, kMlx5).qp_bytes, kAbsent);
}

TEST(UntrackedQueues, TheRanksOfOneJobHaveThemTogetherAndNoneAlone) {
  DevxScene scene;
  scene.start_job(1, 4, kUdQp, kUcxQueues);
  EXPECT_THAT(queues_in(scene.usage_of("Slurm job 1", kMlx5)), ElementsAre(36U, kAbsent, 4U));
  EXPECT_THAT(queues_in(scene.usage(100, kMlx5)), ElementsAre(kAbsent, kAbsent, kAbsent));
  EXPECT_THAT(queues_in(scene.usage_of("unknown owner", kMlx5)), ElementsAre(0U, 12U, 0U));
}

TEST(UntrackedQueues, OfTwoJobsNeitherHasAFigureAndAPlainJobKeepsIts) {
  DevxScene scene;
  scene.start_job(1, 2, kUdQp, kUcxQueues);
  scene.start_job(2, 1, kUdQp, kUcxQueues);
  scene.start_job(3, 1, {.qps = 5});
  for (const char* job : {"Slurm job 1", "Slurm job 2"}) {
    EXPECT_THAT(queues_in(scene.usage_of(job, kMlx5)), ElementsAre(kAbsent, kAbsent, kAbsent));
    EXPECT_GT(scene.usage_of(job, kMlx5).used[Resource::Uar], 0U);
  }
  EXPECT_THAT(queues_in(scene.usage_of("Slurm job 3", kMlx5)), ElementsAre(5U, 1U, 0U));
  EXPECT_THAT(queues_in(scene.usage_of("unknown owner", kMlx5)), ElementsAre(27U, 9U, 3U));
}

TEST(UntrackedQueues, AJobThatIsOlderThanTheHooksGetsWhatTheWatchedOnesLeave) {
  DevxScene scene;
  scene.start_job(1, 1, kUdQp, {.qps = 50, .uars = 1});
  scene.start_job(2, 2, kUdQp, kUcxQueues);
  scene.see_by(QueueSource::Calls);
  scene.mlx5().inventory.contexts.front().queues.reset();
  EXPECT_THAT(queues_in(scene.usage(100, kMlx5)), ElementsAre(51U, 1U, 0U));
  EXPECT_THAT(queues_in(scene.usage(200, kMlx5)), ElementsAre(9U, 3U, 1U));
}

TEST(UntrackedQueues, AContextOfNoKnownProcessMayHaveMadeThemToo) {
  DevxScene scene;
  scene.start(1, kUdQp, kUcxQueues);
  scene.start(2, kUdQp, kUcxQueues);
  scene.snapshot.processes.pop_back();
  EXPECT_EQ(scene.usage(1, kMlx5).used[Resource::Qp], kAbsent);
  EXPECT_EQ(scene.usage_of("unknown owner", kMlx5).used[Resource::Qp], 18U);
}

TEST(UntrackedQueues, WithoutDebugfsNeitherTheUserNorTheDeviceHasACount) {
  DevxScene scene;
  scene.start(1, kUdQp, kUcxQueues);
  scene.start(2, {.qps = 5});
  scene.lose_debugfs();
  EXPECT_THAT(queues_in(scene.usage(1, kMlx5)), ElementsAre(kAbsent, kAbsent, kAbsent));
  EXPECT_EQ(scene.usage(1, kMlx5).qp_bytes, kAbsent);
  EXPECT_EQ(scene.usage(2, kMlx5).used[Resource::Qp], 5U);
  EXPECT_EQ(scene.figure(kMlx5, Resource::Qp).used, kAbsent);
  EXPECT_EQ(scene.figure(kMlx5, Resource::Qp).headroom, kAbsent);
}

TEST(UntrackedQueues, AContextWithOnlyThoseIsNotIdle) {
  for (const bool is_seen : {false, true}) {
    DevxScene scene;
    scene.start(1, {.idle = true}, kUcxQueues);
    if (is_seen) scene.see_by(QueueSource::Census);
    EXPECT_EQ(scene.usage(1, kMlx5).idle_contexts, 0U) << is_seen;
  }
}

TEST(UntrackedCqs, TheDriversListTellsEachJobsFromTheKernels) {
  DevxScene scene;
  scene.start_job(1, 2, kUdQp, kUcxQueues);
  scene.start_job(2, 1, kUdQp, {.qps = 1, .cqs = 40, .uars = 1});
  add_interface_cq(scene);
  EXPECT_THAT(plan_follow_up(scene.snapshot, {}).cqs_to_list, ElementsAre(kMlx5));
  scene.list_in_debugfs();
  scene.firmware().queues.push_back({.thread = 9, .cq_depths = {{1023, 1}}});
  EXPECT_EQ(scene.usage_of("Slurm job 1", kMlx5).used[Resource::Cq], 6U);
  EXPECT_EQ(scene.usage(200, kMlx5).used[Resource::Cq], 41U);
  EXPECT_EQ(scene.usage(200, kMlx5).methods.used[Resource::Cq], Method::Debugfs);
  EXPECT_EQ(scene.usage_of("the kernel", kMlx5).used[Resource::Cq], 1U);
  EXPECT_EQ(scene.usage_of("unknown owner", kMlx5).used[Resource::Cq], 0U);
}

// As the first process to register memory makes it do. Netlink tracks that CQ as the kernel's.
void add_umr_cq_in_first_process(DevxScene& scene) {
  add_interface_cq(scene);
  ++scene.mlx5().now.tracked[Resource::Cq].value();
  ++scene.mlx5().inventory.kernel[Resource::Cq].value();
  ++scene.firmware().queues.front().cq_depths[255];
}

TEST(UntrackedCqs, OneThatTheKernelMadeWithinAProcessIsNotThatOnes) {
  DevxScene scene;
  scene.start_job(1, 2, kUdQp, kUcxQueues);
  scene.list_in_debugfs();
  add_umr_cq_in_first_process(scene);
  EXPECT_EQ(scene.usage(100, kMlx5).used[Resource::Cq], 3U);
  EXPECT_EQ(scene.usage_of("the kernel", kMlx5).used[Resource::Cq], 1U);
}

TEST(UntrackedCqs, RanksWhoseCqsAreAsDeepAsTheKernelsDoNotEachLoseOne) {
  DevxScene scene;
  scene.start_job(1, 4, kUdQp, {.qps = 8, .cqs = 1, .cq_depth = 255, .uars = 1});
  scene.list_in_debugfs();
  add_umr_cq_in_first_process(scene);
  EXPECT_THAT(scene.usage_of("Slurm job 1", kMlx5).used[Resource::Cq], testing::AnyOf(Count(), Count(8)));
  EXPECT_EQ(scene.usage_of("the kernel", kMlx5).used[Resource::Cq], 1U);
}

TEST(UntrackedCqs, ThoseOfAThreadThatHasExitedLeaveTheListInDoubt) {
  DevxScene scene;
  scene.start_job(1, 2, kUdQp, kUcxQueues);
  scene.list_in_debugfs();
  auto& groups = scene.firmware().queues;
  groups.front().cq_depths = {{31, 1}};
  groups.push_back({.thread = 500, .cq_depths = {{4095, 2}}, .created_ticks = 7});
  EXPECT_EQ(scene.usage(100, kMlx5).used[Resource::Cq], kAbsent);
  EXPECT_EQ(scene.usage_of("the kernel", kMlx5).used[Resource::Cq], 0U);
}

TEST(UntrackedCqs, BesideOnlyPlainJobsTheyAreTheKernels) {
  DevxScene scene;
  scene.start(1, {.qps = 5});
  add_interface_cq(scene);
  EXPECT_EQ(scene.usage(1, kMlx5).used[Resource::Cq], 1U);
  EXPECT_EQ(scene.usage_of("the kernel", kMlx5).used[Resource::Cq], 1U);
}

TEST(UncountedRefusals, AreNoLiveQueues) {
  DevxScene scene;
  scene.start(1, {.qps = 2});
  scene.firmware().refusals = {};
  scene.mlx5().now.firmware[Resource::Qp].value() += 50;
  scene.mlx5().now.firmware[Resource::Srq].value() += 5;
  EXPECT_EQ(scene.figure(kMlx5, Resource::Qp).used, 3U);
  EXPECT_EQ(scene.figure(kMlx5, Resource::Srq).used, 0U);

  scene.start(2, {.qps = 1}, {.qps = 8, .uars = 1});
  EXPECT_EQ(scene.figure(kMlx5, Resource::Qp).used, std::nullopt);
  EXPECT_EQ(scene.usage(2, kMlx5).used[Resource::Qp], std::nullopt);

  scene.see_by(QueueSource::Census);
  EXPECT_EQ(scene.figure(kMlx5, Resource::Qp).used, 12U);
  EXPECT_EQ(scene.usage(2, kMlx5).used[Resource::Qp], 9U);
}

}  // namespace
}  // namespace verbscope
