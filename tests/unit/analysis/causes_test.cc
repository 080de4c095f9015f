#include <fmt/format.h>

#include "analysis/causes/causes.h"
#include "analysis/findings/findings.h"
#include "analysis/fit/demand.h"
#include "analysis/fit/fit.h"
#include "analysis/history/history.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

class FailureCauses : public testing::Test {
 protected:
  FailureCauses() {
    scene.snapshot.taken_at = 1000;
    earlier = earlier_sample_of(scene.report());
  }

  static std::string cgroup_of_job(Pid job) {
    return fmt::format("/system.slice/slurmstepd.scope/job_{}", job);
  }

  void open_as_job(Pid pid, const std::string& device, const Load& load, int times = 1) {
    scene.open(pid, device, load, times);
    scene.join(pid, cgroup_of_job(pid));
  }

  // Its process is in the Slurm job of the same number.
  FailedCall& fail_call(Pid pid, const char* device, const char* call, const char* resource,
                        const char* error) {
    if (!scene.snapshot.calls) scene.snapshot.calls = CallWatch{.releases = 0};
    return scene.snapshot.calls->failed.emplace_back(FailedCall{.time = scene.snapshot.taken_at,
                                                                .device = device,
                                                                .call = call,
                                                                .resource = resource,
                                                                .error = error,
                                                                .pid = pid,
                                                                .cgroups = {cgroup_of_job(pid)},
                                                                .mappings = 100,
                                                                .held = {{0, 0, 0, 0, 0, 0, 0}},
                                                                .releases = 0});
  }

  void free_objects_before_the_sample(uint64_t count) { scene.snapshot.calls.value().releases = count; }

  // Ends the sample, lets its failures settle in a second one, and gives them.
  std::vector<Event> record() {
    std::vector<Event> failures;
    for (const double later : {0.0, kPendingSeconds}) {
      Snapshot snapshot = scene.snapshot;
      snapshot.taken_at += later;
      Advanced next =
          advance(scene.history, snapshot, measure(snapshot, scene.policy), earlier, {.keep_seconds = 1e6});
      scene.history = next.history;
      if (later == 0) earlier = next.earlier;
      std::ranges::move(next.new_failures, std::back_inserter(failures));
      scene.snapshot.calls.reset();
      scene.snapshot.refusals.clear();
    }
    // In the order of the history.
    std::ranges::stable_sort(failures, {},
                             [](const Event& event) { return std::pair(event.source, event.pid); });
    return failures;
  }

  // Each as "OWNER COUNT".
  static std::vector<std::string> holders_in(const Event& failure) {
    std::vector<std::string> holders;
    for (const OwnerUse& holder : failure.holders)
      holders.push_back(fmt::format("{} {}", holder.owner.describe(), holder.used));
    return holders;
  }

  Event only_failure() {
    const auto failures = record();
    EXPECT_THAT(failures, SizeIs(1));
    return failures.at(0);
  }

  void refuse_in_firmware(Resource resource) {
    Count& count = scene.device("mlx5_0").firmware.value().refusals[resource];
    count = count.value_or(0) + 1;
  }

  void refuse_uar_with(uint64_t in_use) {
    refuse_in_firmware(Resource::Uar);
    scene.device("mlx5_0").firmware.value().most_uars = in_use;
  }

  void leave_uars_of_an_exiting_process(Count mapped) {
    Totals& now = scene.device("mlx5_0").now;
    now.tracked[Resource::Context] = 10;
    now.firmware[Resource::Uar] = 21;
    now.doorbell_pages = mapped;
  }

  Scene scene;
  EarlierSample earlier;
};

TEST_F(FailureCauses, MemlockIsProvenAndItsFixIsTheUsersWhereTheHardLimitHasRoom) {
  const auto refused_under = [&](Pid job, Count hard_limit) {
    FailedCall& call = fail_call(job, "mlx5_0", "ibv_reg_mr", "mr", "ENOMEM");
    call.requested_bytes = 100 * kMiB;
    call.refused_by = LimitKind::Memlock;
    call.quota = Quota{kMiB, 32 * kMiB};
    call.memlock_hard_limit = hard_limit;
    return only_failure();
  };
  const Event failure = refused_under(1, 32 * kMiB);
  EXPECT_EQ(std::tie(failure.cause, failure.evidence, failure.used, failure.limit),
            std::tuple("memlock", Evidence::Proven, kMiB, 32 * kMiB));
  EXPECT_THAT(failure_fix(failure).text, HasSubstr("slurmd"));
  EXPECT_THAT(failure_fix(refused_under(2, 100 * kMiB)).text, HasSubstr("slurmd"));
  EXPECT_EQ(failure_fix(refused_under(3, 1024 * kMiB)).command, "ulimit -l 1048576");
  EXPECT_EQ(failure_fix(refused_under(4, std::nullopt)).command, "ulimit -l unlimited");
}

TEST_F(FailureCauses, AProcessThatTheOomKillerEndsInACallHasRunOutOfMemory) {
  scene.snapshot.cgroups = {{.path = cgroup_of_job(1), .memory = Quota{0, 64 * kMiB}}};
  FailedCall& call = fail_call(1, "mlx5_0", "ibv_reg_mr", "mr", "EINTR");
  call.memory_cgroup = cgroup_of_job(1);
  call.was_oom_killed = true;
  const Event failure = only_failure();
  EXPECT_EQ(std::tie(failure.cause, failure.limit, failure.cgroup),
            std::tuple("memory", 64 * kMiB, cgroup_of_job(1)));
  EXPECT_THAT(failure_fix(failure).text, HasSubstr("--mem"));
}

TEST_F(FailureCauses, WhatAChildMadeInItsParentsContextIsCountedOnce) {
  const uint64_t room = scene.figure("rxe0", Resource::Qp).headroom.value();
  for (const bool parent_lives : {false, true}) {
    if (parent_lives) open_as_job(1, "rxe0", {.qps = room});
    FailedCall& call = fail_call(parent_lives ? 2 : 3, "rxe0", "ibv_create_qp", "qp", "ENOMEM");
    call.cgroups = {cgroup_of_job(1)};
    call.held[Resource::Qp] = room;
    call.context_is_inherited = true;
    EXPECT_EQ(only_failure().holders.at(0).used, room) << parent_lives;
  }
}

TEST_F(FailureCauses, APathThatLacksItsOuterPartsNamesNoOwner) {
  FailedCall& call = fail_call(1, "rxe0", "ibv_create_qp", "qp", "EINVAL");
  call.cgroups = {"/d/d/app.service"};
  call.cgroups_are_cut = true;
  EXPECT_EQ(only_failure().owner, Owner{.scope = Scope::Unknown});
}

TEST_F(FailureCauses, UarsInOneContextAreOfThreadDomainsAndThoseInManyAreOfOpens) {
  const auto advice_with = [&](uint32_t contexts) {
    FailedCall& call = fail_call(contexts, "mlx5_0", "alloc_uar", "uar", "ENOMEM");
    call.held[Resource::Context] = contexts;
    call.held[Resource::Uar] = 1018;
    return failure_fix(only_failure()).text;
  };
  EXPECT_THAT(advice_with(1), AllOf(HasSubstr("thread domains"), Not(HasSubstr("less often"))));
  EXPECT_THAT(advice_with(509), AllOf(HasSubstr("less often"), Not(HasSubstr("thread domains"))));
}

TEST_F(FailureCauses, TheLargestHolderIsARealOwnerHoweverManyThereAre) {
  scene.policy.max_owners = 2;
  for (Pid job = 1; job <= 60; ++job) open_as_job(job, "mlx4_0", {.idle = true}, job == 60 ? 68 : 14);
  fail_call(61, "mlx4_0", "ibv_open_device", "context", "ENOMEM");
  EXPECT_EQ(holders_in(only_failure()).at(0), "Slurm job 60 68");
  const Report report = scene.report();
  const LimitUse uars{LimitKind::Uar, "mlx4_0", Resource::Uar};
  EXPECT_EQ(largest_holder(uars, report)->owner.slurm_job_id, "60");
}

TEST_F(FailureCauses, ACallOnADeviceThatWasRemovedIsPutDownToThat) {
  fail_call(1, "mlx5_9", "ibv_create_qp", "qp", "EIO").device_was_removed = true;
  fail_call(2, "mlx5_0", "ibv_create_qp", "qp", "EIO");
  const auto failures = record();
  EXPECT_EQ(std::tie(failures.at(0).cause, failures.at(0).device), std::tuple("device_removed", "mlx5_9"));
  EXPECT_EQ(failures.at(1).cause, "");
}

TEST_F(FailureCauses, ACauseOfALaterReleaseIsShownByItsNameWithItsFacts) {
  const Event later{.cause = "pause_storm", .facts = {{.name = "peer", .text = "203.0.113.2"}, {"port", 1}}};
  EXPECT_THAT(why_it_failed(later), HasSubstr("pause_storm (peer 203.0.113.2, port 1)"));
  EXPECT_EQ(std::tuple(severity_of(later), short_cause_text(later)),
            std::tuple(Severity::Warning, "pause storm"));
}

TEST_F(FailureCauses, TheCulpritIsNamedAndAVictimThatHasExitedIsCounted) {
  open_as_job(1, "mlx4_0", {.idle = true}, 800);
  fail_call(2, "mlx4_0", "ibv_open_device", "context", "ENOMEM").held[Resource::Context] = 94;
  free_objects_before_the_sample(94);
  const Event failure = only_failure();
  EXPECT_EQ(failure.limit_kind(), LimitKind::Uar);
  EXPECT_EQ(std::tie(failure.used, failure.limit), std::tuple(896U, 896U));
  EXPECT_THAT(holders_in(failure), ElementsAre("Slurm job 1 800", "Slurm job 2 94", "the kernel 2"));
  EXPECT_THAT(scene.history.limits, IsEmpty());
}

TEST_F(FailureCauses, ACulpritThatLeftSinceTheLastSampleIsStillNamed) {
  Scene busy;
  busy.open(1, "mlx4_0", {.idle = true}, 894);
  busy.join(1, cgroup_of_job(1));
  earlier = earlier_sample_of(busy.report());
  fail_call(2, "mlx4_0", "ibv_open_device", "context", "ENOMEM");
  free_objects_before_the_sample(894);
  EXPECT_EQ(holders_in(only_failure()).at(0), "Slurm job 1 894");
}

TEST_F(FailureCauses, AnOpenThatFailsOnADeviceWithRoomIsNotPutDownToUars) {
  for (const char* device : {"mlx4_0", "mlx5_0"}) {
    fail_call(1, device, "ibv_open_device", "context", "ENOMEM");
    const Event failure = only_failure();
    EXPECT_EQ(failure.limit_kind(), std::nullopt) << device;
    EXPECT_THAT(failure.ruled_out, Contains(LimitKind::Uar));
    EXPECT_EQ(scene.figure(device, Resource::Uar).basis, Basis::Derived);
  }
}

TEST_F(FailureCauses, RanksThatWereKilledBeforeTheSampleLeaveTheCountUnknown) {
  fail_call(1, "mlx4_0", "ibv_open_device", "context", "ENOMEM");
  fail_call(2, "mlx4_0", "ibv_create_qp", "qp", "ENOMEM");
  free_objects_before_the_sample(200'000);
  const auto failures = record();
  EXPECT_EQ(std::tuple(failures.at(0).limit_kind(), failures.at(0).used),
            std::tuple(LimitKind::Uar, std::nullopt));
  EXPECT_EQ(std::tuple(failures.at(1).limit_kind(), failures.at(1).used),
            std::tuple(std::nullopt, std::nullopt));
  EXPECT_THAT(failures.at(1).ruled_out, Not(Contains(LimitKind::Device)));
}

TEST_F(FailureCauses, NoCauseIsDrawnFromTheSilenceOfAHookThatWasSkipped) {
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "EAGAIN").unwatched = {LimitKind::CgroupHandles,
                                                                    LimitKind::CgroupObjects};
  FailedCall& registration = fail_call(2, "mlx4_0", "ibv_reg_mr", "mr", "ENOMEM");
  registration.requested_bytes = 100'000 * kMiB;
  registration.unwatched = {LimitKind::Memlock};
  const auto failures = record();
  EXPECT_THAT(failures, AllOf(SizeIs(2), Each(testing::Field(&Event::cause, ""))));
  EXPECT_THAT(failures.at(0).ruled_out,
              AllOf(Contains(LimitKind::Memlock), Not(Contains(LimitKind::CgroupObjects))));
  EXPECT_THAT(failures.at(1).ruled_out,
              AllOf(Contains(LimitKind::CgroupObjects), Not(Contains(LimitKind::Memlock))));
  EXPECT_FALSE(scene.figure("mlx5_0", Resource::Uar).is_refusing);
  EXPECT_FALSE(scene.figure("mlx4_0", Resource::Mr).is_refusing);
}

TEST_F(FailureCauses, ASkippedHookTakesNothingFromOtherEvidence) {
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM").unwatched = {LimitKind::Memlock,
                                                                    LimitKind::CgroupObjects};
  fail_call(2, "mlx5_0", "ibv_create_qp", "qp", "EAGAIN").unwatched = {LimitKind::CgroupObjects};
  refuse_in_firmware(Resource::Qp);
  const auto failures = record();
  EXPECT_EQ(std::tuple(failures.at(0).limit_kind(), failures.at(1).limit_kind()),
            std::tuple(LimitKind::Uar, LimitKind::Device));
}

TEST_F(FailureCauses, MrsThatAreRefusedFarBelowTheirMaximumHaveRunOutOfPages) {
  open_as_job(1, "mlx5_0", {.mrs = 150, .mr_bytes = 128 * kMiB});
  scene.snapshot.refusals = {
      {.time = 1000, .device = "mlx5_0", .resource = "mr", .limit = LimitKind::Device}};
  const Event failure = only_failure();
  EXPECT_EQ(std::tie(failure.limit_is_in_bytes, failure.used), std::tuple(true, kMiB * 128 * 150));
  EXPECT_THAT(scene.history.limits, IsEmpty());
}

TEST_F(FailureCauses, OnEfaTheFixForThatIsHugePages) {
  scene.device("rxe0").identity.driver = "efa";
  scene.snapshot.refusals = {{.time = 1000, .device = "rxe0", .resource = "mr", .limit = LimitKind::Device}};
  const Event failure = only_failure();
  EXPECT_EQ(std::tie(failure.limit_is_in_bytes, failure.used), std::tuple(true, std::nullopt));
  EXPECT_THAT(failure_fix(failure).sentence(), HasSubstr("huge pages"));
}

TEST_F(FailureCauses, OnlyTheRefusalsOfRootsCalibrationAreLeftOut) {
  scene.device("mlx5_0").seconds_since_calibration = 0;
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM").comm = kOwnComm;
  FailedCall& of_a_user = fail_call(2, "mlx5_0", "alloc_uar", "uar", "ENOMEM");
  std::tie(of_a_user.uid, of_a_user.comm) = std::tuple(1000, kOwnComm);
  refuse_in_firmware(Resource::Qp);
  EXPECT_EQ(only_failure().pid, 2U);
}

TEST_F(FailureCauses, OnMlx5TheRefusedUarStandsForTheCqAfterItAndForTheFirmwaresCount) {
  fail_call(2, "mlx5_0", "alloc_uar", "uar", "ENOMEM");
  fail_call(2, "mlx5_0", "ibv_create_cq", "cq", "EINVAL");
  refuse_in_firmware(Resource::Uar);
  EXPECT_EQ(only_failure().call, "alloc_uar");
  fail_call(2, "mlx5_0", "ibv_create_cq", "cq", "EINVAL");
  fail_call(3, "mlx5_0", "ibv_create_cq", "cq", "EINVAL");
  EXPECT_EQ(only_failure().pid, 3U);
  fail_call(4, "mlx5_0", "mmap", "other", "ENOMEM");
  fail_call(4, "mlx5_0", "ibv_create_cq", "cq", "EINVAL");
  EXPECT_EQ(only_failure().call, "mmap");
}

TEST_F(FailureCauses, ABadArgumentIsNoLimitAndCostsNoHeadroom) {
  open_as_job(1, "rxe0", {.qps = 1});
  const Count headroom = scene.figure("rxe0", Resource::Qp).headroom;
  fail_call(1, "rxe0", "ibv_create_qp", "qp", "EINVAL");
  const Event failure = only_failure();
  EXPECT_EQ(failure.limit_kind(), std::nullopt);
  EXPECT_THAT(failure.ruled_out,
              ElementsAre(LimitKind::Memlock, LimitKind::CgroupHandles, LimitKind::CgroupObjects,
                          LimitKind::OpenFiles, LimitKind::MapCount, LimitKind::Device));
  EXPECT_EQ(scene.figure("rxe0", Resource::Qp).headroom, headroom);
}

TEST_F(FailureCauses, EinvalAtTheVeryMaximumIsTheDevicesLimit) {
  fail_call(1, "rxe0", "ibv_create_qp", "qp", "EINVAL").held[Resource::Qp] =
      scene.figure("rxe0", Resource::Qp).headroom;
  EXPECT_EQ(only_failure().limit_kind(), LimitKind::Device);
}

TEST_F(FailureCauses, MappingsAndMemoryAreInferredFromTheirFigures) {
  fail_call(1, "rxe0", "mmap", "other", "ENOMEM").mappings = scene.snapshot.host.max_map_count;
  fail_call(2, "rxe0", "mmap", "other", "ENOMEM");
  fail_call(3, "rxe0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes =
      plus(scene.snapshot.host.available_memory_bytes, 1);
  const auto failures = record();
  EXPECT_EQ(failures.at(0).limit_kind(), LimitKind::MapCount);
  EXPECT_EQ(failures.at(1).limit_kind(), std::nullopt);
  EXPECT_EQ(failures.at(2).limit_kind(), LimitKind::Memory);
}

TEST_F(FailureCauses, ABufferThatIsResidentAlreadyIsNotShortOfMemory) {
  const Count bytes = plus(scene.snapshot.host.available_memory_bytes, 1);
  open_as_job(1, "mlx4_0", {.qps = 1});
  scene.process(1).anonymous_bytes = bytes;
  fail_call(1, "mlx4_0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes = bytes;
  EXPECT_TRUE(only_failure().limit_is_in_bytes);
}

TEST_F(FailureCauses, AConfiguredLimitOfRegisteredBytesIsBlamedOnlyWhenItIsNearlyUsedUp) {
  scene.policy.limits = {{.device = "rxe0", .registered_bytes = 100 * kMiB}};
  open_as_job(1, "rxe0", {.mrs = 80});
  fail_call(2, "rxe0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes = kMiB;
  fail_call(3, "rxe0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes = 30 * kMiB;
  const auto failures = record();
  EXPECT_EQ(failures.at(0).limit_kind(), std::nullopt);
  EXPECT_TRUE(failures.at(1).limit_is_in_bytes);
  EXPECT_EQ(failures.at(1).used, 80 * kMiB);
  EXPECT_EQ(failures.at(1).limit, 100 * kMiB);
}

TEST_F(FailureCauses, AConfiguredLimitOfRegisteredBytesIsBlamedWithNoAmountOnceTheVictimHasExited) {
  scene.policy.limits = {{.device = "rxe0", .registered_bytes = 100 * kMiB}};
  FailedCall& call = fail_call(1, "rxe0", "ibv_reg_mr", "mr", "ENOMEM");
  call.requested_bytes = kMiB;
  call.held[Resource::Mr] = 100;
  const Event failure = only_failure();
  EXPECT_TRUE(failure.limit_is_in_bytes);
  EXPECT_EQ(failure.used, std::nullopt);
  EXPECT_EQ(failure.limit, 100 * kMiB);
}

TEST_F(FailureCauses, AnUnexplainedRefusalCostsTheHeadroomOnlyUntilTheJobHasGone) {
  open_as_job(1, "rxe0", {.qps = 200});
  fail_call(1, "rxe0", "ibv_create_qp", "qp", "ENOMEM");
  EXPECT_EQ(only_failure().limit_kind(), std::nullopt);
  EXPECT_EQ(scene.figure("rxe0", Resource::Qp).headroom, std::nullopt);

  Scene after_the_job;
  after_the_job.history = scene.history;
  EXPECT_NE(after_the_job.figure("rxe0", Resource::Qp).headroom, std::nullopt);
}

TEST_F(FailureCauses, ALimitThatWasLearntLongAgoPromisesNoRoomBesideANewRefusal) {
  scene.history.limits = {{"mlx5_0", scene.device("mlx5_0").identity, "uar", 500, 10, true}};
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).headroom, 498U);
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM").releases.reset();
  record();
  const Figure uars = scene.figure("mlx5_0", Resource::Uar);
  EXPECT_EQ(std::tie(uars.basis, uars.headroom), std::tuple(Basis::Observed, std::nullopt));
}

TEST_F(FailureCauses, AJobAtItsOwnLimitDoesNotHideTheFirmwaresRefusalOfAnother) {
  earlier.refusals["mlx5_0"][Resource::Mr] = 0;
  fail_call(1, "mlx5_0", "ibv_reg_mr", "mr", "ENOMEM").refused_by = LimitKind::Memlock;
  fail_call(2, "mlx5_0", "ibv_reg_mr", "mr", "EINVAL");
  refuse_in_firmware(Resource::Mr);
  const auto failures = record();
  ASSERT_THAT(failures, SizeIs(3));
  EXPECT_EQ(failures.back().source, EventSource::Firmware);
}

TEST_F(FailureCauses, AFullPageTableOfMlx4NamesTheHolderAndPromisesNoRoom) {
  open_as_job(1, "mlx4_0", {.mrs = 10, .mr_bytes = 128 * kMiB});
  fail_call(2, "mlx4_0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes = 128 * kMiB;
  const Event failure = only_failure();
  EXPECT_EQ(failure.holders.at(0).used, 1280 * kMiB);
  EXPECT_THAT(failure_fix(failure).sentence(), HasSubstr("log_mtts_per_seg"));

  const Report report = scene.report();
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Mr).headroom, std::nullopt);
  EXPECT_THAT(headroom_of(process_in(report, 1), report),
              ElementsAre(testing::Field(&Headroom::resource, Resource::Qp)));
  EXPECT_EQ(check_fit(like_process(report, 1), report, {1}).fits, std::nullopt);

  Scene after_the_job;
  after_the_job.history = scene.history;
  EXPECT_NE(after_the_job.figure("mlx4_0", Resource::Mr).headroom, std::nullopt);
}

TEST_F(FailureCauses, ThePageTableIsNotBlamedForLittleNorGivenAFigureThatLacksTheVictims) {
  fail_call(1, "mlx4_0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes = kMiB;
  EXPECT_EQ(only_failure().limit_kind(), std::nullopt);
  fail_call(2, "mlx4_0", "ibv_reg_mr", "mr", "ENOMEM").held[Resource::Mr] = 300;
  const Event failure = only_failure();
  EXPECT_EQ(std::tuple(failure.limit_kind(), failure.used), std::tuple(LimitKind::Device, std::nullopt));
}

TEST_F(FailureCauses, ThePageTableCoversMoreWithLargerPages) {
  scene.snapshot.host.page_bytes = 65536;
  fail_call(1, "mlx4_0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes = 16383 * kMiB;
  EXPECT_EQ(only_failure().limit_kind(), std::nullopt);
  fail_call(2, "mlx4_0", "ibv_reg_mr", "mr", "ENOMEM").requested_bytes = 16384 * kMiB;
  EXPECT_EQ(only_failure().limit_kind(), LimitKind::Device);
}

TEST_F(FailureCauses, TheCountAtARefusalBecomesTheLimitUntilMoreIsGranted) {
  open_as_job(1, "mlx5_0", {.qps = 1}, 14);
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM").held[Resource::Uar] = 28;
  refuse_uar_with(30);
  EXPECT_EQ(only_failure().limit, 30U);
  const Figure uars = scene.figure("mlx5_0", Resource::Uar);
  EXPECT_EQ(std::tie(uars.limit, uars.basis, uars.headroom), std::tuple(30U, Basis::Observed, 0U));

  Scene other_firmware = scene;
  other_firmware.device("mlx5_0").identity.firmware = "newer";
  EXPECT_EQ(other_firmware.figure("mlx5_0", Resource::Uar).basis, Basis::Derived);

  open_as_job(2, "mlx5_0", {.qps = 1});
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).basis, Basis::Derived);
  record();
  EXPECT_THAT(scene.history.limits, IsEmpty());
}

TEST_F(FailureCauses, ALimitIsLearntOnlyWhereTheCountAndTheFirmwaresBoundAgree) {
  const auto learnt_after_victim_held = [&](uint64_t uars) {
    fail_call(static_cast<Pid>(uars), "mlx5_0", "alloc_uar", "uar", "ENOMEM").held[Resource::Uar] = uars;
    record();
    return scene.figure("mlx5_0", Resource::Uar).basis == Basis::Observed;
  };
  EXPECT_FALSE(learnt_after_victim_held(28));
  refuse_uar_with(30);
  EXPECT_FALSE(learnt_after_victim_held(0));
  EXPECT_FALSE(learnt_after_victim_held(27));
  EXPECT_FALSE(learnt_after_victim_held(29));
  EXPECT_TRUE(learnt_after_victim_held(28));
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).limit, 30U);
}

TEST_F(FailureCauses, NoLimitIsLearntWhileOnlyTheKernelHoldsAny) {
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM");
  refuse_uar_with(2);
  record();
  EXPECT_THAT(scene.history.limits, IsEmpty());
}

// The firmware still counts some of its UARs, and its mappings can no longer be read, or are all gone.
TEST_F(FailureCauses, AVictimThatIsHalfGoneNeitherHidesNorSwellsTheKernelsUars) {
  for (const Count mapped : {Count(), Count(0)}) {
    scene = {};
    earlier = earlier_sample_of(scene.report());
    leave_uars_of_an_exiting_process(mapped);
    record();  // One such sample before the failure must not change what is known of the kernel.
    fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM").held[Resource::Uar] = 28;
    refuse_uar_with(30);
    const Event failure = only_failure();
    EXPECT_EQ(std::tie(failure.used, failure.limit), std::tuple(30U, 30U));
    EXPECT_THAT(holders_in(failure), ElementsAre("Slurm job 1 28", "the kernel 2"));
  }
}

// Debugfs lists two queues of the kernel's that netlink does not, unless queues go between the two readings.
TEST_F(FailureCauses, AVictimThatIsHalfGoneDoesNotHideTheKernelsQps) {
  Device& device = scene.device("mlx5_0");
  const uint64_t tracked = device.now.tracked[Resource::Qp].value();
  device.firmware.value().listed[Resource::Qp] = tracked + 2;
  earlier = earlier_sample_of(scene.report());
  device.now.tracked[Resource::Context] = 1;
  device.now.tracked[Resource::Qp] = tracked + 100;
  device.firmware.value().listed[Resource::Qp] = tracked + 90;
  FailedCall& call = fail_call(1, "mlx5_0", "ibv_create_qp", "qp", "ENOMEM");
  call.held[Resource::Qp] = 200;
  call.firmware_status = 8;
  free_objects_before_the_sample(110);
  EXPECT_EQ(only_failure().used, tracked + 2 + 200);
}

TEST_F(FailureCauses, AVictimThatIsHalfGoneDoesNotSwellTheKernelsQpsPastTheMaximum) {
  Device& device = scene.device("mlx5_0");
  const uint64_t tracked = device.now.tracked[Resource::Qp].value();
  const uint64_t maximum = scene.figure("mlx5_0", Resource::Qp).limit.value();
  device.firmware.value().listed[Resource::Qp] = tracked;
  earlier = earlier_sample_of(scene.report());
  device.firmware.value().listed[Resource::Qp] = tracked + 4;
  FailedCall& call = fail_call(1, "mlx5_0", "ibv_create_qp", "qp", "ENOMEM");
  call.held[Resource::Qp] = maximum - tracked;
  call.firmware_status = 8;
  const Event failure = only_failure();
  ASSERT_THAT(failure.holders, SizeIs(2));
  EXPECT_EQ(failure.holders[0].used + failure.holders[1].used, maximum);
}

TEST_F(FailureCauses, AVictimThatIsHalfGoneTeachesNothingWhileTheKernelsUarsAreUnknown) {
  earlier = {};
  refuse_uar_with(30);
  leave_uars_of_an_exiting_process(std::nullopt);
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM").held[Resource::Uar] = 28;
  EXPECT_EQ(only_failure().limit_kind(), LimitKind::Uar);
  EXPECT_THAT(scene.history.limits, IsEmpty());
}

TEST_F(FailureCauses, TheLimitIsGivenEvenIfTheUseCannotBeCounted) {
  leave_uars_of_an_exiting_process(std::nullopt);
  scene.device("mlx5_0").now.firmware[Resource::Uar].reset();
  fail_call(1, "mlx5_0", "alloc_uar", "uar", "ENOMEM");
  const Event failure = only_failure();
  EXPECT_EQ(std::tie(failure.used, failure.limit), std::tuple(std::nullopt, 1020U));
}

TEST_F(FailureCauses, WithoutACallARefusalTeachesTheLimitOnlyWhileTheJobIsThere) {
  refuse_uar_with(30);
  const Event failure = only_failure();
  EXPECT_EQ(std::tuple(failure.source, failure.limit_kind(), failure.used),
            std::tuple(EventSource::Firmware, LimitKind::Uar, std::nullopt));
  EXPECT_THAT(scene.history.limits, IsEmpty());
  open_as_job(1, "mlx5_0", {.qps = 1}, 14);
  refuse_uar_with(30);
  record();
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).limit, 30U);
}

TEST_F(FailureCauses, OnlyAFirmwareStatusThatMeansExhaustionIsALimit) {
  open_as_job(1, "mlx5_0", {.qps = 200});
  fail_call(1, "mlx5_0", "mlx5dv_devx_obj_create", "qp", "EREMOTEIO").firmware_status = 3;
  EXPECT_EQ(only_failure().limit_kind(), std::nullopt);
  EXPECT_FALSE(scene.figure("mlx5_0", Resource::Qp).is_refusing);
  fail_call(1, "mlx5_0", "mlx5dv_devx_obj_create", "qp", "EREMOTEIO").firmware_status = 8;
  record();
  EXPECT_EQ(scene.history.events.at(0).limit_kind(), LimitKind::Device);
  const Figure qps = scene.figure("mlx5_0", Resource::Qp);
  EXPECT_EQ(std::tie(qps.basis, qps.is_refusing), std::tuple(Basis::Reported, true));
}

TEST_F(FailureCauses, OnlyOnKernelsThatCountNoRefusalsTheErrnoOfDevxStandsForTheStatus) {
  fail_call(1, "mlx5_0", "mlx5dv_devx_obj_create", "qp", "ENOMEM");
  EXPECT_EQ(only_failure().limit_kind(), std::nullopt);
  scene.device("mlx5_0").firmware.value().refusals = {};
  fail_call(2, "mlx5_0", "mlx5dv_devx_obj_create", "qp", "ENOMEM");
  EXPECT_EQ(only_failure().limit_kind(), LimitKind::Device);
  EXPECT_THAT(scene.history.limits, IsEmpty());
}

TEST_F(FailureCauses, ALogLineThatIsReadAgainIsNotCountedAgain) {
  const Refusal line{.time = 900, .device = "mlx5_0", .resource = "mr", .limit = LimitKind::Device};
  for (int run = 0; run < 2; ++run) {
    earlier = {};
    scene.snapshot.refusals = {line};
    record();
  }
  EXPECT_EQ(scene.history.events.at(0).count, 1U);
}

}  // namespace
}  // namespace verbscope
