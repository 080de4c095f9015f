// `fit` for whole jobs: how they grow, and which limits the next one meets.
#include "analysis/fit/fit.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/devx_scene.h"

namespace verbscope {
namespace {

Job all_ranks_in(const Report& report) {
  return job_of(report, owners_picked(report, [](const ProcessReport&) { return true; })).value();
}

Fit fit_of_new_job(const Scene& then, const Scene& now, const FitRequest& request) {
  const Report source = then.report();
  return check_fit({.job = all_ranks_in(source), .is_new_job = true}, now.report(), request);
}

// On an idle node, from the runs that `run` gives for 2 and 4 ranks.
Fit fit_of_growing_job(const std::function<void(DevxScene&, uint32_t)>& run, uint64_t processes) {
  const auto report_of = [&](uint32_t ranks) {
    DevxScene scene;
    run(scene, ranks);
    scene.see_by(QueueSource::Census);
    return scene.report();
  };
  const Report smaller = report_of(2);
  const Report larger = report_of(4);
  return check_fit({all_ranks_in(larger), all_ranks_in(smaller), true}, DevxScene().report(), {processes});
}

// Each rank has a QP for every rank and one more, and an MR for every rank.
void run_all_to_all(DevxScene& scene, uint32_t ranks) {
  scene.start_job(1, ranks, {.qps = ranks + 1, .qp_bytes = 32 * kPage, .mrs = ranks, .mr_bytes = kPage});
}

FitLimit limit_in(const Fit& fit, LimitKind kind, std::optional<Resource> resource = {}) {
  for (const FitLimit& limit : fit.limits) {
    if (limit.use.kind == kind && limit.use.resource == resource) return limit;
  }
  throw std::out_of_range("the answer has no such limit");
}

TEST(JobFit, TheRanksAreTheProgramThatHoldsTheMostAndNotItsLauncher) {
  DevxScene scene;
  scene.start_job(1, 3, {.qps = 2});
  scene.start(101, {.qps = 5});
  scene.start(7, {.qps = 9});
  scene.join(7, slurm_cgroup(1));
  scene.start_job(2, 5, {.qps = 50});
  const Report report = scene.report();
  const JobSelector selector{.jobs = {"1.0"}};
  const Job job =
      job_of(report, owners_picked(report, [&](const ProcessReport& one) { return selector.picks(one); }))
          .value();
  EXPECT_THAT(job.ranks, SizeIs(3));
  EXPECT_EQ(job.largest().facts.pid, 101U);
  EXPECT_FALSE(job_of(report, {}));
}

TEST(JobFit, ASharedLimitGoesByTheAverageRankAndAnOwnOneByTheLargest) {
  DevxScene scene;
  scene.start_job(1, 3, {.qps = 2});
  scene.start(101, {.qps = 6});
  scene.process(102).open_files = 700;
  const Fit fit = fit_of_new_job(scene, scene, {30});
  EXPECT_EQ(fit.totals.qps, 30U * 4);
  EXPECT_EQ(limit_in(fit, LimitKind::OpenFiles).need, 700U);
}

TEST(JobFit, RanksWhoseDevxQpsAreKnownOnlyTogetherStillGiveTheNeed) {
  DevxScene scene;
  scene.start_job(1, 4, {.qps = 1}, {.qps = 8, .uars = 1});
  EXPECT_EQ(fit_of_new_job(scene, scene, {10}).totals.qps, 90U);
  scene.lose_debugfs();
  EXPECT_EQ(fit_of_new_job(scene, scene, {10}).totals.qps, std::nullopt);
  EXPECT_EQ(fit_of_new_job(scene, scene, {10}).fits, std::nullopt);
}

TEST(JobFit, TwoRunsShowHowQpsMrsAndBytesGrow) {
  const Fit fit = fit_of_growing_job(run_all_to_all, 8);
  EXPECT_EQ(fit.fits, true);
  EXPECT_EQ(fit.totals.qps, 8U * 9);
  EXPECT_EQ(fit.totals.mrs, 8U * 8);
  EXPECT_EQ(fit.totals.queue_bytes, kPage * 8 * (9 * 32 + 1));
  // 315 ranks of 316 QPs are 99,540, and one more rank makes that 100,172.
  EXPECT_EQ(limit_in(fit, LimitKind::Device, Resource::Qp).max_processes, 315U);
  EXPECT_EQ(fit_of_growing_job(run_all_to_all, 3).totals.qps, 3U * 4);
}

TEST(JobFit, UarsGrowByTheDriversCurveAndNotInALine) {
  // The runs had 3 and 4 UARs a rank. With 9 QPs it has 8, and never more than 9.
  EXPECT_EQ(fit_of_growing_job(run_all_to_all, 8).totals.uars, 8U * 8);
  EXPECT_EQ(fit_of_growing_job(run_all_to_all, 56).fits, true);
  EXPECT_EQ(fit_of_growing_job(run_all_to_all, 113).fits, std::nullopt);
  const Fit refused = fit_of_growing_job(run_all_to_all, 114);
  EXPECT_EQ(refused.fits, false);
  EXPECT_EQ(refused.totals.uars, 114U * 9);
  EXPECT_EQ(refused.tightest()->max_processes, 1018U / 9);
}

TEST(JobFit, UcxsDevxQpsGrowAndItsUarsDoNot) {
  const auto run_ucx = [](DevxScene& scene, uint32_t ranks) {
    scene.start_job(1, ranks, {.qps = 1, .qp_bytes = 16 * kPage},
                    {.qps = 2 * (ranks - 1), .cqs = 2, .uars = 1});
  };
  const Fit fit = fit_of_growing_job(run_ucx, 8);
  EXPECT_EQ(fit.totals.qps, 8U * 15);
  EXPECT_EQ(fit.totals.uars, 8U * 3);
  EXPECT_EQ(fit.totals.queue_bytes, kPage * 8 * (16 + 14 * 32 + 129));
}

TEST(JobFit, ARanksOwnLimitIsMetAtSomeNumberOfRanks) {
  const auto run_limited = [](DevxScene& scene, uint32_t ranks) {
    run_all_to_all(scene, ranks);
    // With 20 ranks it has 21 QPs, 20 MRs, a CQ and a page of records.
    for (Process& rank : scene.snapshot.processes) rank.limits.value().memlock_bytes = (21 * 32 + 22) * kPage;
  };
  EXPECT_EQ(fit_of_growing_job(run_limited, 20).fits, true);
  const Fit refused = fit_of_growing_job(run_limited, 21);
  EXPECT_EQ(refused.fits, false);
  EXPECT_EQ(limit_in(refused, LimitKind::Memlock).max_processes, 20U);
}

TEST(JobFit, WhatShrankIsNotTakenToShrinkFurther) {
  const auto run_shrinking = [](DevxScene& scene, uint32_t ranks) {
    scene.start_job(1, ranks, {.mrs = 40 / ranks});
  };
  EXPECT_EQ(fit_of_growing_job(run_shrinking, 100).totals.mrs, 100U * 10);
}

TEST(JobFit, AFigureThatDoesNotGrowStaysExactAtAnyNumberOfRanks) {
  const auto report_of = [](uint32_t ranks) {
    DevxScene scene;
    scene.start_job(1, ranks, {.qps = 1, .mrs = 1});
    return scene.report();
  };
  const Report smaller = report_of(10);
  const Report larger = report_of(11);
  const Fit fit = check_fit({all_ranks_in(larger), all_ranks_in(smaller), true}, Scene().report(), {5000});
  EXPECT_EQ(fit.totals.mrs, 5000U);
}

TEST(JobFit, ADoorbellForEachDevxQpGrowsWithThemAndOneForAllDoesNot) {
  const auto fit_with = [](const DevxLoad& devx) {
    DevxScene scene;
    scene.mlx5().identity.bar_bytes = {2 * kMiB};
    scene.start_job(1, 1, {}, devx);
    scene.see_by(QueueSource::Census);
    return fit_of_new_job(scene, scene, {8, 1024});
  };
  const Fit nccl = fit_with({.qps = 64, .uars = 16});
  EXPECT_EQ(nccl.fits, false);
  EXPECT_EQ(nccl.totals.uars, 8U * 257);
  EXPECT_EQ(nccl.tightest()->max_processes, 1U);

  const Fit ucx = fit_with({.qps = 64, .uars = 1});
  EXPECT_EQ(ucx.fits, true);
  EXPECT_EQ(ucx.totals.uars, 8U * 2);

  const Fit either = fit_with({.qps = 4, .uars = 1});
  EXPECT_EQ(either.fits, std::nullopt);
  EXPECT_TRUE(limit_in(either, LimitKind::Uar, Resource::Uar).need_is_upper_bound);
}

// Each process needs 8 MiB and 128 KiB, so 7 would fit into the empty cgroup, and 5 beside what is in it.
Scene scene_with_memory_limit(const std::string& cgroup) {
  DevxScene scene;
  scene.start(1, {.qps = 1, .cq_depth = 31});
  scene.join(1, cgroup + "/task");
  scene.snapshot.cgroups = {{.path = cgroup, .memory = Quota{20 * kMiB, 64 * kMiB}}, {cgroup + "/task"}};
  return scene;
}

TEST(JobFit, ABatchJobsMemoryLimitIsNotTheNextOnesWhetherItHasEndedOrRuns) {
  for (const std::string& cgroup : {slurm_cgroup(1), std::string("/torque/1.head"), std::string("/site/1")}) {
    Scene then = scene_with_memory_limit(cgroup);
    Scene idle;
    then.policy.job_patterns = idle.policy.job_patterns = {"site/{id}"};
    for (const Scene* now : {&then, &idle}) {
      const Report source = then.report();
      const FitBasis basis{.job = all_ranks_in(source), .is_new_job = true};
      const Fit fit = check_fit(basis, now->report(), {64});
      EXPECT_EQ(fit.fits, true) << cgroup;
      EXPECT_THAT(advice_for(fit, basis, now->report()).caveats,
                  testing::Contains(AllOf(HasSubstr("its own request"), HasSubstr("520 MiB"))));
    }
  }
}

TEST(JobFit, MoreProcessesWithinARunningJobAreHeldToItsLimit) {
  const Report report = scene_with_memory_limit(slurm_cgroup(1)).report();
  const Fit fit = check_fit(like_process(report, 1), report, {64});
  EXPECT_EQ(fit.tightest()->max_processes, 5U);
  EXPECT_FALSE(fit.needs_own_memory_limit);
}

TEST(JobFit, ANewPodGetsTheSameLimitAndAllJobsShareThatOfTheirParent) {
  const Scene pod = scene_with_memory_limit("/kubepods/pod" + std::string(32, 'a'));
  EXPECT_EQ(fit_of_new_job(pod, pod, {64}).tightest()->max_processes, 7U);

  Scene jobs = scene_with_memory_limit("/system.slice/slurmstepd.scope");
  jobs.join(1, slurm_cgroup(1));
  EXPECT_EQ(fit_of_new_job(jobs, jobs, {64}).tightest()->max_processes, 5U);
}

TEST(JobFit, TwoMomentsTellTheFirmwaresMemoryAndOneOnlyBoundsIt) {
  DevxScene idle;
  idle.firmware().memory_bytes = 100 * kMiB;
  DevxScene busy;
  busy.start_job(1, 1, {.qps = 1024, .cq_depth = 31});
  busy.firmware().memory_bytes = 108 * kMiB;
  // Each rank takes 8 MiB and 128 KiB itself, and the firmware takes 8 MiB for it.
  idle.snapshot.host.available_memory_bytes = busy.snapshot.host.available_memory_bytes = 162 * kMiB;

  const Fit known = fit_of_new_job(busy, idle, {10});
  EXPECT_EQ(known.totals.firmware_memory_bytes, 80 * kMiB);
  EXPECT_FALSE(known.totals.firmware_memory_is_upper_bound);
  EXPECT_EQ(known.fits, true);
  EXPECT_EQ(fit_of_new_job(busy, idle, {11}).fits, false);

  EXPECT_TRUE(fit_of_new_job(busy, busy, {1}).totals.firmware_memory_is_upper_bound);
  EXPECT_EQ(fit_of_new_job(busy, busy, {1}).fits, true);
  EXPECT_EQ(fit_of_new_job(busy, busy, {10}).fits, std::nullopt);
  EXPECT_EQ(fit_of_new_job(busy, busy, {20}).fits, false);
}

TEST(JobFit, NoCgroupIsChargedForTheFirmwaresMemory) {
  Scene pod = scene_with_memory_limit("/kubepods/pod" + std::string(32, 'a'));
  pod.device(kMlx5).firmware.value().memory_bytes = 100 * kMiB;
  EXPECT_EQ(fit_of_new_job(pod, pod, {7}).fits, true);
}

TEST(JobFit, AfterARefusalItSaysNoOrCannotTellUntilTheLimitIsConfigured) {
  for (const Resource resource : {Resource::Uar, Resource::Qp, Resource::Cq, Resource::Pd, Resource::Mr}) {
    SCOPED_TRACE(name_of(resource));
    DevxScene scene;
    scene.start_job(1, 1, {.qps = 1, .mrs = 1});
    scene.firmware().refusals[resource] = 1;
    const Fit doubtful = fit_of_new_job(scene, scene, {2});
    EXPECT_EQ(doubtful.fits, std::nullopt);
    EXPECT_TRUE(doubtful.room_is_upper_bound());
    EXPECT_EQ(fit_of_new_job(scene, scene, {600}).fits, false);
    scene.policy.limits.emplace_back().limits[resource] = 100;
    EXPECT_EQ(fit_of_new_job(scene, scene, {2}).fits, true);
  }
}

TEST(JobFit, ARefusedContextCountsAlthoughContextsHaveNoLimit) {
  DevxScene scene;
  scene.start_job(1, 1, {.qps = 1});
  scene.firmware().refusals[Resource::Context] = 1;
  EXPECT_EQ(fit_of_new_job(scene, scene, {2}).fits, std::nullopt);
}

}  // namespace
}  // namespace verbscope
