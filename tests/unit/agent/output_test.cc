#include <nlohmann/json.hpp>
#include "agent/metrics/exposition.h"
#include "agent/render/html.h"
#include "agent/render/json.h"
#include "agent/render/terminal.h"
#include "agent/render/text.h"
#include "base/text.h"
#include "model/sanitize.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

Report hostile_report() {
  const std::string name = "\"\\\n\x1b[31m<xmp>&\xe4\xb8";
  Scene scene;
  scene.open(1, "mlx4_0", {.qps = 2}, 890);
  scene.process(1).comm = scene.snapshot.host.name = scene.device("rxe0").identity.firmware = name;
  scene.open(2, "mlx5_0", {.qps = 1});
  std::string wide = "/";
  for (int repeat = 0; repeat < 60; ++repeat) wide += "世x";
  scene.join(2, wide + ".service");
  scene.snapshot.problems = {{Collector::Sysfs, name, ErrorKind::Io, name}};
  repair_text(scene.snapshot);
  return scene.report();
}

TEST(Output, TheTellingProcessesGiveTheSamePageAndMetricsAsAll) {
  Scene scene;
  for (Pid pid = 1; pid <= 12; ++pid) {
    scene.open(pid, "mlx5_0", {.qps = pid});
    scene.join(pid, "/system.slice/slurmstepd.scope/job_" + std::to_string(pid % 2));
    scene.process(pid).open_files = 1000 - 10 * std::abs(static_cast<int>(pid) - 8);
  }
  const Report few = judge(measure(scene.snapshot, scene.policy, KeptProcesses::Telling), {});
  std::vector<Pid> pids;
  for (const ProcessReport& process : few.processes) pids.push_back(process.facts.pid);
  EXPECT_THAT(pids, ElementsAre(1, 2, 7, 8));
  EXPECT_EQ(status_page(few, false), status_page(scene.report(), false));
  EXPECT_EQ(report_metrics(few), report_metrics(scene.report()));
}

TEST(Output, TheTerminalFormsFitEightyColumnsAndHoldNoEscapeCode) {
  const Report report = hostile_report();
  const FitBasis like = like_process(report, 1);
  const std::string text =
      status_text(selection_of(report), {}) + fit_text(check_fit(like, report, {9}), like, report, {});
  EXPECT_THAT(text, AllOf(HasSubstr("\\x1b[31m<xmp>"), Not(HasSubstr("\x1b"))));
  for (const auto line : split(text, '\n')) EXPECT_LE(width_of(line), 80U) << line;
  EXPECT_THAT(status_text(selection_of(report), {.has_colour = true}), HasSubstr("\x1b[31m"));
}

TEST(Output, ThePageHoldsNoMarkupOfOthersAndFetchesNothing) {
  EXPECT_THAT(status_page(hostile_report(), true), AllOf(HasSubstr("xmp"), Not(HasSubstr("<xmp")),
                                                         Not(HasSubstr("<script")), Not(HasSubstr("//"))));
}

// Process 1 is at the limit of a cgroup whose name reads like advice.
Report report_with_a_posing_name(size_t padding) {
  const std::string name = std::string(padding, 'a') + " Fix: Raise it: `echo POSING` b.service";
  Scene scene;
  scene.open(1, "rxe0");
  scene.join(1, "/" + name);
  scene.process(1).comm = scene.snapshot.host.name = scene.device("mlx4_0").name = "Fix: " + name;
  scene.snapshot.cgroups = {{"/" + name, {{"rxe0", Quota{1, 1}, {}}}}};
  return scene.report();
}

TEST(Output, NoNamePosesAsAFixWhereverTheLineBreaks) {
  for (size_t padding = 0; padding < 90; ++padding) {
    const Report report = report_with_a_posing_name(padding);
    const FitBasis like = like_process(report, 1);
    const std::string command = "  echo 'rxe0 hca_handle=2' > '/sys/fs/cgroup/" + std::string(padding, 'a') +
                                " Fix: Raise it: `echo POSING` b.service/rdma.max'";
    for (const std::string& text :
         {status_text(selection_of(report), {}), fit_text(check_fit(like, report, {1}), like, report, {})}) {
      std::vector<std::string_view> advice_in_margin;
      for (const std::string_view line : split(text, '\n')) {
        const bool is_advice = trim(line).starts_with("Fix:") || contains(line.substr(0, 8), "echo");
        if (is_advice && line.find_first_not_of(' ') < Terminal::kMargin) advice_in_margin.push_back(line);
      }
      ASSERT_THAT(advice_in_margin,
                  ElementsAre(testing::MatchesRegex("  Fix: +Raise the cgroup's limit:"), command))
          << text;
    }
  }
}

TEST(Output, ThePageMarksOnlyARealCommandAsCode) {
  const std::string page = status_page(report_with_a_posing_name(0), true);
  EXPECT_THAT(page, HasSubstr("<code>echo &#39;rxe0 hca_handle=2&#39;"));
  EXPECT_EQ(page.find("<code>"), page.rfind("<code>"));
}

TEST(Output, ThePageShowsCodeInPlaceOfBackticks) {
  Scene scene;
  scene.open(1, "rxe0");
  scene.process(1).limits.value().memlock_bytes = kMiB;
  scene.device("mlx5_0").firmware.value().refusals[Resource::Qp] = 1;
  EXPECT_THAT(status_page(scene.report(), true),
              AllOf(HasSubstr("<code>* - memlock unlimited</code>"),
                    HasSubstr("<code>verbscope calibrate</code>"), Not(HasSubstr("`"))));
  EXPECT_THAT(status_page(analyze({.all_devices_excluded = true}, {}), true), Not(HasSubstr("`")));

  scene.process(1).comm = "`<b>`verbscope <i>` `";
  EXPECT_THAT(status_page(scene.report(), true), HasSubstr("`&#60;b&#62;`verbscope &#60;i&#62;` `"));
}

TEST(Output, JsonAndLabelsKeepAHostileNameAsText) {
  const Report report = hostile_report();
  EXPECT_EQ(nlohmann::json::parse(report_json(report))["processes"][0]["comm"],
            "\"\\\\x0a\\x1b[31m<xmp>&\xef\xbf\xbd");
  EXPECT_THAT(report_metrics(report), HasSubstr(R"(comm="\"\\\\x0a\\x1b[31m<xmp>&)"));
}

TEST(Output, StatusSaysWhenNoLimitIsNearOrNoDeviceIsThere) {
  EXPECT_THAT(status_text(selection_of(Scene().report()), {}), HasSubstr("No known limit is near."));
  EXPECT_THAT(status_text(selection_of(analyze({}, {})), {}), HasSubstr("No RDMA device was found."));
  EXPECT_THAT(status_text(selection_of(analyze({.all_devices_excluded = true}, {})), {}),
              HasSubstr("devices.include"));
}

TEST(Output, FitWarnsOfRefusals) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 1});
  scene.device("mlx5_0").firmware.value().refusals[Resource::Uar] = 50;
  const Report report = scene.report();
  const FitBasis like = like_process(report, 1);
  EXPECT_THAT(fit_text(check_fit(like, report, {1}), like, report, {}), HasSubstr("has refused 50 UARs"));
}

TEST(Exposition, UnknownFiguresAndAnOwnersZerosHaveNoSeries) {
  Scene scene;
  scene.open(1, "rxe0", {.qps = 2});
  scene.device("rxe0").now.tracked[Resource::CmId].reset();
  const std::string text = report_metrics(scene.report());
  EXPECT_THAT(text, HasSubstr("verbscope_device_used{device=\"rxe0\",resource=\"mr\"} 0\n"));
  EXPECT_THAT(
      text,
      HasSubstr("verbscope_owner_used{device=\"rxe0\",resource=\"qp\",scope=\"process\",comm=\"job1\"} 2\n"));
  EXPECT_THAT(text, Not(HasSubstr("device=\"rxe0\",resource=\"cm_id\"")));
  EXPECT_THAT(text, Not(HasSubstr("resource=\"mr\",scope=")));
}

TEST(Exposition, DataCountersAreInBytesAndNoSeriesComesTwice) {
  Scene scene;
  scene.device("rxe0").counters = {
      {"1", false, "port_rcv_data", 1000}, {"1", true, "same", 1}, {"1", true, "same", 2}};
  const std::string text = report_metrics(scene.report());
  EXPECT_THAT(text, HasSubstr("direction=\"receive\"} 4000\n"));
  EXPECT_THAT(text, AllOf(HasSubstr("counter=\"same\"} 1\n"), Not(HasSubstr("counter=\"same\"} 2\n"))));
}

}  // namespace
}  // namespace verbscope
