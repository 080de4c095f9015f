#include "analysis/selection.h"
#include "analysis/findings/findings.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

// Job 1 all but fills mlx4_0. Job 2 has two users: one on mlx4_0, and one on rxe0.
Scene two_jobs() {
  Scene scene;
  scene.open(10, "mlx4_0", {.idle = true}, 880);
  scene.process(10).open_files = 10;
  scene.open(20, "mlx4_0", {.qps = 3});
  scene.open(21, "rxe0", {.qps = 5});
  scene.process(21).uid = 1000;
  for (const Pid pid : {10U, 20U, 21U}) scene.join(pid, "/slurm/uid_1/job_" + std::to_string(pid / 10));
  return scene;
}

std::vector<std::string> device_names(const Selection& selection) {
  std::vector<std::string> names(selection.devices.size());
  std::ranges::transform(selection.devices, names.begin(), &DeviceReport::name);
  return names;
}

TEST(Selection, AJobGetsItsOwnFiguresAndStillLearnsWhoFillsItsDevice) {
  const Report report = two_jobs().report();
  const Selection selection = selection_of(report, {.job = "2"});
  EXPECT_THAT(device_names(selection), ElementsAre("rxe0", "mlx4_0"));
  ASSERT_THAT(selection.owners, SizeIs(1));
  EXPECT_EQ(selection.owners[0].count("rxe0", Resource::Qp), 5U);
  const std::vector<Finding> findings = findings_of(selection);
  ASSERT_THAT(findings, SizeIs(1));
  EXPECT_THAT(findings[0].text, HasSubstr("The largest holder is Slurm job 1"));
}

TEST(Selection, ADeviceGetsNoFindingAboutAnother) {
  Scene scene = two_jobs();
  scene.snapshot.problems = {{Collector::Verbs, "mlx4_0", ErrorKind::Deferred, "not opened", "mlx4_0"},
                             {Collector::Verbs, "mlx5_0", ErrorKind::Io, "it broke", "mlx5_0"},
                             {Collector::Procfs, "", ErrorKind::Denied, "refused"}};
  const Report report = scene.report();
  EXPECT_THAT(findings_of(selection_of(report, {.devices = {"mlx5_0"}})),
              ElementsAre(testing::Field(&Finding::device, "mlx5_0"), testing::Field(&Finding::device, "")));
}

TEST(Selection, AUserOrAProcessGetsOnlyItsPartOfAnOwner) {
  const Report report = two_jobs().report();
  for (const Filter& filter : {Filter{.uid = 1000}, Filter{.pid = 21}, Filter{.job = "2", .pid = 21}}) {
    const Selection selection = selection_of(report, filter);
    EXPECT_THAT(device_names(selection), ElementsAre("rxe0"));
    ASSERT_THAT(selection.owners, SizeIs(1));
    EXPECT_EQ(selection.owners[0].processes, 1U);
    EXPECT_EQ(selection.owners[0].count("mlx4_0", Resource::Qp), 0U);
  }
  EXPECT_THAT(selection_of(report, {.job = "1", .pid = 21}).processes, IsEmpty());
}

TEST(Selection, AJobThatHasGoneKeepsItsFailuresAndTheirDevice) {
  Scene scene = two_jobs();
  scene.history.events = {{.last_time = 100, .owner = {.slurm_job_id = "3"}, .device = "mlx5_0"},
                          {.last_time = 100, .owner = {.slurm_job_id = "4"}, .device = "rxe0"}};
  const Report report = scene.report();
  EXPECT_THAT(device_names(selection_of(report, {.job = "3"})), ElementsAre("mlx5_0"));
  EXPECT_THAT(selection_of(report, {.job = "3"}).failures, SizeIs(1));
  EXPECT_THAT(selection_of(report, {.since = 101}).failures, IsEmpty());
  EXPECT_THAT(selection_of(report, {.since = 101}).processes, SizeIs(3));
}

TEST(Filters, ListsAreTakenAsPeopleTypeThem) {
  for (const char* typed : {"1,2", " 1, 2,", "1 2", "1\r\n2\n"}) EXPECT_EQ(parse_jobs(typed), "1,2") << typed;
  EXPECT_EQ(parse_jobs("my sweep "), "my sweep");
  EXPECT_EQ(parse_pods("a/b c"), "a/b,c");
  EXPECT_FALSE(parse_jobs(","));
  EXPECT_FALSE(parse_pods("a/b,c/"));
  EXPECT_TRUE((Filter{.job = "1,2.batch"}.matches(Owner{.slurm_job_id = "2"})));
  EXPECT_FALSE((Filter{.job = "1,2"}.matches(Owner{.slurm_job_id = "12"})));
}

TEST(Selection, ADeviceLeavesOutWhatIsHeldOrHasFailedOnOthers) {
  Scene scene;
  scene.open(1, "mlx4_0");
  scene.open(1, "rxe0");
  scene.open(2, "rxe0");
  scene.history.events = {{.pid = 1, .device = "rxe0"}, {.pid = 2, .device = "mlx4_0"}, {.pid = 3}};
  const Report report = scene.report();
  const Selection selection = selection_of(report, {.devices = {"mlx4_0"}});
  EXPECT_THAT(selection.devices, ElementsAre(testing::Field(&DeviceReport::name, "mlx4_0")));
  EXPECT_THAT(selection.processes, ElementsAre(&process_in(report, 1)));
  EXPECT_THAT(selection.owners,
              AllOf(Not(testing::IsEmpty()),
                    testing::Each(testing::Field(&OwnerReport::usage, ElementsAre(testing::Key("mlx4_0"))))));
  EXPECT_THAT(selection.failures,
              ElementsAre(testing::Field(&Event::pid, 2U), testing::Field(&Event::pid, 3U)));
}

TEST(Selection, ANamespacePicksAllOfItsPods) {
  const Filter filter{.pod_namespace = "team"};
  EXPECT_TRUE(filter.matches(Owner{.pod_namespace = "team", .pod_name = "a"}));
  EXPECT_FALSE(filter.matches(Owner{.pod_namespace = "other", .pod_name = "team"}));
}

}  // namespace
}  // namespace verbscope
