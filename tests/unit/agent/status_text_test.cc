#include "agent/render/text.h"
#include "base/text.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

// With single blanks in place of its layout.
std::string status_words(const Scene& scene, const Filter& filter = {}) {
  std::string text = status_text(selection_of(scene.report(), filter), {});
  std::ranges::replace(text, '\n', ' ');
  const auto are_blanks = [](char a, char b) { return a == ' ' && b == ' '; };
  text.erase(std::unique(text.begin(), text.end(), are_blanks), text.end());
  return text;
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void add_virtual_functions(Scene& scene, int count) {
  for (int number = 1; number <= count; ++number) {
    Device function = scene.device("mlx5_0");
    function.name = "mlx5_" + std::to_string(number);
    function.identity.function = "vf";
    function.identity.bar_bytes = {kMiB};
    scene.snapshot.devices.push_back(function);
  }
}

TEST(StatusText, ItLeadsWithWhatIsWrongAndWhoDidIt) {
  Scene scene;
  scene.open(1, "mlx4_0", {.qps = 1}, 884);
  scene.process(1).open_files = 10;
  scene.process(1).uid = 1000;
  scene.snapshot.users = {{1000, "alice"}};
  scene.join(1, "/slurm/uid_1000/job_4200");
  EXPECT_THAT(
      status_words(scene),
      HasSubstr(" UTC. critical mlx4_0 can be opened only 10 more times: 886 of its 896 doorbell pages "
                "(UARs) are in use. The largest holder is Slurm job 4200 (user alice), with 884. Fix: "));
}

TEST(StatusText, LikeFindingsAreToldOnceAndNeverUnderAnAllClear) {
  Scene scene;
  for (Pid job = 1; job <= 4; ++job) {
    scene.open(job, "rxe0");
    scene.join(job, "/slurm/uid_1/job_" + std::to_string(job));
    scene.process(job).limits.value().memlock_bytes = job * kMiB;
  }
  const std::string text = status_words(scene);
  EXPECT_THAT(text,
              AllOf(HasSubstr("Likewise: Slurm job 2 (2 MiB), Slurm job 3 (3 MiB) and Slurm job 4 (4 MiB)."),
                    Not(HasSubstr("No known limit"))));
  EXPECT_EQ(occurrences(text, "Fix:"), 1U);
}

TEST(StatusText, AFixThatMendsSeveralFindingsIsGivenOnce) {
  Scene scene;
  scene.device("mlx5_0").identity.bar_bytes = {kMiB};
  for (Pid pid = 1; pid <= 124; ++pid) scene.open(pid, "mlx5_0", {.qps = 1});
  scene.device("mlx5_0").firmware.value().refusals[Resource::Uar] = 3;
  const std::string text = status_words(scene);
  EXPECT_THAT(text, AllOf(HasSubstr("has refused 3 UARs"), HasSubstr("its BAR is only 1 MiB"),
                          HasSubstr("more time")));
  EXPECT_EQ(occurrences(text, "mlxconfig -d"), 1U);
}

TEST(StatusText, IdleDevicesShareALineAndRaiseNoWarning) {
  Scene scene;
  add_virtual_functions(scene, 8);
  scene.open(1, "mlx5_0", {.qps = 1});
  const std::string text = status_words(scene);
  EXPECT_THAT(
      text,
      AllOf(HasSubstr("No known limit is near."), Not(HasSubstr("warning")),
            HasSubstr("Idle: rxe0; mlx4_0 (room for 894 contexts); mlx5_1, mlx5_2, mlx5_3 and 5 more (room"),
            HasSubstr("room for at most")));
  EXPECT_EQ(occurrences(text, "mlxconfig -d"), 1U);
}

TEST(StatusText, TheVerdictIsTheFirstLine) {
  Scene scene;
  EXPECT_THAT(status_words(scene), StartsWith("No known limit is near."));
  scene.open(1, "mlx4_0", {.qps = 1}, 884);
  scene.process(1).open_files = 10;
  EXPECT_THAT(status_words(scene), StartsWith("1 critical finding."));
}

TEST(StatusText, AFigureAtZeroPercentHasNoRowButAnUnknownOneHas) {
  Scene scene;
  scene.open(1, "rxe0", {.qps = 2});
  EXPECT_THAT(status_words(scene, {.pid = 1}), Not(HasSubstr("QPs [")));
  scene.device("rxe0").now.tracked[Resource::Qp].reset();
  EXPECT_THAT(status_words(scene, {.pid = 1}), HasSubstr("QPs ? of"));
}

TEST(StatusText, FailuresOfDifferentCallsAreNotMerged) {
  Scene scene;
  for (const auto& [call, resource] : {std::pair("ibv_reg_mr", "mr"), {"ibv_create_cq", "cq"}}) {
    scene.history.events.push_back(
        {.device = "rxe0", .call = call, .resource = resource, .error = "ENOMEM", .cause = "device"});
  }
  EXPECT_THAT(status_words(scene), AllOf(HasSubstr("run out of MRs"), HasSubstr("run out of CQs")));
}

TEST(StatusText, ADeviceThatRanOutShowsThatPeakAndIsNotToldThatNoFixIsNeeded) {
  Scene scene;
  scene.device("mlx5_0").identity.bar_bytes = {kMiB};
  scene.history.events = {{.device = "mlx5_0", .cause = "uar", .used = 252, .limit = 252}};
  EXPECT_THAT(status_words(scene),
              AllOf(HasSubstr("252 at a recent peak"), Not(HasSubstr("None is needed"))));
}

TEST(StatusText, ThereIsNoAllClearBesideRefusalsToOthersOrWithoutFigures) {
  Scene scene;
  scene.open(1, "rxe0");
  scene.history.events = {{.pid = 2, .device = "rxe0", .resource = "qp", .error = "ENOMEM"}};
  EXPECT_THAT(status_words(scene, {.pid = 1}),
              AllOf(HasSubstr("rxe0 has lately refused QPs"), Not(HasSubstr("No known limit"))));
  scene.history = {};
  scene.device("rxe0").probe.reset();
  EXPECT_THAT(status_words(scene), HasSubstr("No known limit is near, but some are not known."));
  EXPECT_THAT(status_words(scene, {.pid = 1}), HasSubstr("Cannot tell whether a limit is near"));
}

TEST(StatusText, AFilterThatMatchesNothingSaysSoAlsoBesideAWarning) {
  Scene scene;
  scene.snapshot.debug_switches = {{"mlx4_core", "debug_level"}};
  EXPECT_THAT(status_words(scene, {.job = "7"}),
              AllOf(HasSubstr("No process of job 7"), HasSubstr("debug_level")));
}

TEST(StatusText, AFilterThatMatchesNothingSaysSoAsText) {
  EXPECT_THAT(status_words(Scene(), {.job = "7\x1b"}),
              AllOf(HasSubstr("No process of job 7\\x1b is seen"), Not(HasSubstr("No known limit"))));
}

}  // namespace
}  // namespace verbscope
