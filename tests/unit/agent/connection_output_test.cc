// A job's broken connection, and a note, are that job's matter: they are shown, and weigh on nothing else.
#include "agent/commands/check.h"
#include "agent/metrics/exposition.h"
#include "agent/render/status_view.h"
#include "agent/render/why.h"
#include "analysis/findings/fullness.h"
#include "analysis/history/summary.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

Event broken_connection(const std::string& job, std::optional<ProcessEnd> end) {
  return {.source = EventSource::Completion,
          .owner = {.slurm_job_id = job},
          .device = "mlx5_0",
          .resource = "qp",
          .status = "IBV_WC_RETRY_EXC_ERR",
          .connections = {{.peer = "203.0.113.2"}},
          .end = end,
          .cause = "retries_exceeded"};
}

TEST(ConnectionOutput, OnlyAJobThatDiedOfItCountsAsFatalAndNoPeerIsALabel) {
  Scene scene;
  scene.history.events = {broken_connection("1", ProcessEnd{.exit_code = 1}),
                          broken_connection("2", std::nullopt),
                          broken_connection("3", ProcessEnd{.signal = SIGTERM})};
  const std::string metrics = report_metrics(scene.report());
  const auto fatal = [](const char* job) {
    return HasSubstr(
        R"(fatal_connection_failures{device="mlx5_0",cause="retries_exceeded",scope="process",slurm_job_id=")" +
        std::string(job));
  };
  EXPECT_THAT(metrics, AllOf(fatal("1"), Not(fatal("2")), Not(fatal("3")), Not(HasSubstr("203.0.113.2"))));
  EXPECT_THAT(
      metrics,
      HasSubstr(
          R"(status="IBV_WC_RETRY_EXC_ERR",cause="retries_exceeded",scope="process",slurm_job_id="2"} 1)"));
}

TEST(ConnectionOutput, RanksShareAnEntryThatNamesEachPeerOnceUnlessTheirStatusesDiffer) {
  WhyAnswer answer;
  for (const char* peer : {"203.0.113.2", "203.0.113.3", "203.0.113.3", "203.0.113.4"}) {
    Event& rank = answer.failures.emplace_back(broken_connection("1", std::nullopt));
    rank.pid = static_cast<Pid>(answer.failures.size());
    rank.connections.front().peer = peer;
  }
  answer.failures.back().status = "IBV_WC_RESP_TIMEOUT_ERR";
  EXPECT_THAT(group_failures(answer.failures), SizeIs(2));
  const std::string text = why_text(answer, {});
  for (const char* peer : {"203.0.113.2", "203.0.113.3", "203.0.113.4"}) EXPECT_THAT(text, HasSubstr(peer));
  EXPECT_EQ(text.find("203.0.113.3"), text.rfind("203.0.113.3"));
}

TEST(ConnectionOutput, ItIsNoIncidentAndLeavesTheCheckAsItWas) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 1});
  scene.history.events = {broken_connection("1", ProcessEnd{.exit_code = 1})};
  scene.history.events.push_back({.device = "mlx5_0",
                                  .call = "ibv_modify_qp",
                                  .resource = "qp",
                                  .error = "ENOMEM",
                                  .connections = {{}}});
  EXPECT_EQ(health_of(scene.report()).health, Health::Ok);
  EXPECT_THAT(fullness_of(scene.report()).incidents, IsEmpty());
}

TEST(ConnectionOutput, ANoteOnAJobWithoutDevicesIsNoTrouble) {
  Scene scene;
  scene.history.events = {
      {.call = std::string(kListDevicesCall), .resource = "context", .cause = "no_device"}};
  const Report report = scene.report();
  const StatusView view = view_of(selection_of(report), false);
  EXPECT_THAT(view.trouble, IsEmpty());
  EXPECT_THAT(view.notes, SizeIs(1));
  EXPECT_EQ(health_of(report).health, Health::Ok);
  EXPECT_THAT(fullness_of(report).incidents, IsEmpty());
}

TEST(FailureMetrics, TheLargestHolderAtTheLastRefusalIsNamed) {
  Scene scene;
  for (const char* holder : {"8", "9"}) {
    scene.history.events.push_back({.owner = {.slurm_job_id = "1"},
                                    .device = "mlx4_0",
                                    .resource = "context",
                                    .cause = "uar",
                                    .holders = {{{.slurm_job_id = holder}, 120}}});
  }
  EXPECT_THAT(report_metrics(scene.report()),
              AllOf(HasSubstr(R"(wall="uar",holder="Slurm job 9",scope="process",slurm_job_id="1"} 120)"),
                    Not(HasSubstr("job 8"))));
}

}  // namespace
}  // namespace verbscope
