#include "agent/render/check_line.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

std::string checked(const Scene& scene) {
  const Report report = scene.report();
  return check_line(health_of(report), report);
}

Scene with_idle_contexts(int contexts) {
  Scene scene;
  scene.open(1, "mlx4_0", {.idle = true}, contexts);
  return scene;
}

TEST(Check, ADeviceGoesFromFineThroughWarningToCritical) {
  EXPECT_THAT(checked(with_idle_contexts(700)), StartsWith("OK: "));
  EXPECT_THAT(checked(with_idle_contexts(720)), StartsWith("WARNING: "));
  EXPECT_EQ(checked(with_idle_contexts(880)),
            "CRITICAL: mlx4_0 has 882 of its 896 doorbell pages (UARs) in use (98%); job1 holds 880.\n");
}

TEST(Check, NoRoomForOneMoreProcessIsCriticalAtAnyRatio) {
  Scene scene = with_idle_contexts(5);
  scene.policy.limits = {{.device = "mlx4_0", .uars_per_context = 9}};
  scene.policy.limits[0].limits[Resource::Uar] = 15;
  EXPECT_THAT(checked(scene), StartsWith("CRITICAL: mlx4_0 has 7 of its 15"));
}

TEST(Check, NoLimitOfOneUserCountsNorDoesAFailureAtOne) {
  Scene scene;
  scene.open(1, "rxe0", {.mrs = 1});
  scene.join(1, "/job");
  scene.snapshot.cgroups = {{"/job", {{"rxe0", Quota{1, 1}, Quota{3, 3}}}}};
  scene.process(1).limits = {.memlock_bytes = kMiB, .open_files = 1};
  scene.snapshot.record.failures = {
      {.device = "rxe0", .resource = "mr", .error = "ENOMEM", .wall = LimitKind::Memlock}};
  EXPECT_THAT(checked(scene), StartsWith("OK: "));
}

TEST(Check, ARefusalThatNoLimitExplainsIsOnlyAWarning) {
  Scene scene;
  scene.snapshot.record.failures = {{.device = "rxe0", .resource = "qp", .error = "ENOMEM"}};
  EXPECT_THAT(checked(scene), StartsWith("WARNING: rxe0 has lately refused QPs"));
}

TEST(Check, ALimitThatCouldNotBeReadIsUnknownUnlessAnotherIsNear) {
  for (const auto& [contexts, start] :
       {std::pair(1, "UNKNOWN: Some limits of rxe0 could not be read: it hung"), {880, "CRITICAL"}}) {
    Scene scene = with_idle_contexts(contexts);
    scene.device("rxe0").probe.reset();
    scene.snapshot.problems = {{Collector::Verbs, "rxe0", Cause::Stuck, "it hung", "rxe0"}};
    EXPECT_THAT(checked(scene), StartsWith(start));
  }
}

TEST(Check, ALimitThatADeviceDoesNotTellIsNamedAndIsNoFault) {
  Scene scene;
  scene.device("rxe0").probe.reset();
  EXPECT_THAT(checked(scene), AllOf(StartsWith("OK: "), HasSubstr("Some limits of rxe0 are not known.")));
  scene.snapshot.devices = {Device(scene.device("rxe0"))};
  EXPECT_THAT(checked(scene), StartsWith("UNKNOWN: "));
}

TEST(Check, ANodeWithoutRdmaIsFineUnlessItsSysfsCannotBeRead) {
  Scene scene;
  scene.snapshot.devices.clear();
  EXPECT_EQ(checked(scene), "OK: No RDMA device was found.\n");
  scene.snapshot.problems = {{Collector::Sysfs, "", Cause::Absent, "no /sys"}};
  EXPECT_THAT(checked(scene), StartsWith("UNKNOWN: "));
}

TEST(Check, NoNameBreaksOutOfAShellsQuotesOrIntoNagiosFigures) {
  Scene scene = with_idle_contexts(880);
  scene.process(1).comm = "';a'$(b)`c`|d&\\\"";
  EXPECT_THAT(checked(scene), testing::EndsWith("; ;a_(b)c_d__ holds 880.\n"));
}

}  // namespace
}  // namespace verbscope
