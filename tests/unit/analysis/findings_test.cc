#include "analysis/advice/findings.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

// Each as "ID: TEXT FIX".
std::vector<std::string> findings_in(const Scene& scene) {
  std::vector<std::string> lines;
  for (const Finding& finding : findings_of(scene.report()))
    lines.push_back(std::string(finding.id) + ": " + finding.text + " " + finding.fix);
  return lines;
}

TEST(Findings, AHealthyNodeHasNone) {
  Scene scene;
  for (const char* device : {"rxe0", "mlx4_0", "mlx5_0"}) scene.open(1, device, {.qps = 20, .mrs = 2});
  EXPECT_THAT(findings_in(scene), IsEmpty());
}

TEST(Findings, AFullAdapterNamesTheHolderTheRoomAndTheSetting) {
  Scene scene;
  scene.open(1, "mlx4_0", {.idle = true}, 880);
  scene.process(1).open_files = 10;
  EXPECT_THAT(
      findings_in(scene),
      ElementsAre(AllOf(StartsWith("near_wall"), HasSubstr("room for 14 contexts"), HasSubstr("held by job1"),
                        HasSubstr("mlxconfig -d 0000:04:00.0 set LOG_BAR_SIZE=4")),
                  StartsWith("idle_contexts: 880 contexts"), StartsWith("many_contexts")));
}

TEST(Findings, RefusalsSayThatTheLimitMayBeLower) {
  Scene scene;
  scene.device("mlx5_0").firmware.value().refusals[Resource::Uar] = 3;
  EXPECT_THAT(findings_in(scene),
              ElementsAre(AllOf(HasSubstr("refused 3 UARs"), HasSubstr("below the derived one"))));
}

TEST(Findings, TheMemlockFixSuitsTheOwner) {
  const auto fix_in = [](const std::string& cgroup) {
    Scene scene;
    scene.open(1, "rxe0");
    scene.join(1, cgroup);
    scene.process(1).limits.value().memlock_bytes = 65536;
    return findings_in(scene).at(0);
  };
  EXPECT_THAT(fix_in("/"), HasSubstr("ulimit -l unlimited"));
  EXPECT_THAT(fix_in("/slurm/uid_1/job_2"), HasSubstr("slurm.conf"));
  EXPECT_THAT(fix_in("/kubepods/pod" + std::string(32, 'a')), HasSubstr("IPC_LOCK"));
}

TEST(Findings, ACgroupsNameCannotBreakOutOfTheCommandThatIsSuggested) {
  Scene scene;
  scene.open(1, "rxe0");
  scene.join(1, "/it's $(here)");
  scene.snapshot.cgroups = {{"/it's $(here)", {{"rxe0", Quota{1, 1}, {}}}}};
  EXPECT_THAT(findings_in(scene), ElementsAre(HasSubstr(R"(> '/sys/fs/cgroup/it'\''s $(here)/rdma.max')")));
}

TEST(Findings, AContainersOwnLimitIsRaisedFromTheHost) {
  Scene scene;
  scene.open(1, "rxe0");
  scene.join(1, "/");
  scene.snapshot.cgroups = {{"/", {{"rxe0", Quota{1, 1}, {}}}}};
  EXPECT_THAT(findings_in(scene), ElementsAre(HasSubstr("From the host, raise `hca_handle` of rxe0 to 2")));
}

TEST(Findings, EverySourceThatCannotBeReadHasAFix) {
  for (const CollectorInfo& collector : kCollectors) {
    for (size_t cause = 0; cause < kCauseNames.size(); ++cause) {
      Scene scene;
      scene.snapshot.problems = {{collector.id, "rxe0", static_cast<Cause>(cause), "it broke"}};
      const Finding finding = findings_of(scene.report()).at(0);
      EXPECT_THAT(finding.text, AllOf(HasSubstr("it broke"), HasSubstr(collector.gives)));
      EXPECT_THAT(finding.fix, Not(IsEmpty()));
    }
  }
}

}  // namespace
}  // namespace verbscope
