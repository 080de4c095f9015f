// From a node's history, through its route's JSON, to what the asking machine reads.
#include <nlohmann/json.hpp>

#include "agent/fleet/answer_reader.h"
#include "agent/http/failures_route.h"
#include "analysis/history/workloads.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/watching_agent.h"

namespace verbscope {
namespace {

class NodeAnswers : public testing::Test {
 protected:
  NodeAnswers() { agent.sample(0, {{7, 8}}); }

  Event& add_failure(Pid pid) {
    return agent.history.events.emplace_back(Event{.time = agent.now,
                                                   .last_time = agent.now,
                                                   .pid = pid,
                                                   .uid = 31337,
                                                   .comm = "own-program",
                                                   .owner = {.slurm_job_id = "7"},
                                                   .device = "mlx5_0",
                                                   .call = "ibv_create_qp",
                                                   .resource = "qp",
                                                   .error = "ENOMEM"});
  }
  std::string body(bool with_details = false) const {
    return route_answer({StoredHistory{agent.history}, agent.now}, {.job = "7"},
                        {"node1", {"LID 1"}, with_details});
  }
  static NodeAnswer read(const nlohmann::json& document, double sent_at = 100, double received_at = 101) {
    return read_answer(HttpReply{200, document.dump(), sent_at, received_at}, true);
  }
  nlohmann::json document(double asked_at = 100.2, double answered_at = 100.8) const {
    auto parsed = nlohmann::json::parse(body());
    parsed.update({{"asked_at", asked_at}, {"answered_at", answered_at}});
    return parsed;
  }

  WatchingAgent agent;
};

TEST_F(NodeAnswers, NameNoProcessUserOrOtherTenantWithoutDetails) {
  Event& failure = add_failure(4242);
  failure.cause = "device";
  failure.log_line = "(pid 5151)";
  failure.holders = {{.owner = {.slurm_job_id = "987654"}, .used = 90},
                     {.owner = {.unit = "secret.service", .comm = "secret"}, .used = 9, .pid = 6161}};
  agent.history.device_events = {{.change = DeviceChange::FirmwareFault,
                                  .device = "mlx5_0",
                                  .log_line = "(pid 7171)",
                                  .is_fault = true,
                                  .users = {{.owner = {.slurm_job_id = "987654"}}}}};
  auto hidden = nlohmann::json::parse(body());
  hidden.erase("answered_at");  // Its digits may be any.
  for (const char* secret : {"4242", "5151", "6161", "7171", "987654", "31337", "secret", "own-program"}) {
    EXPECT_THAT(hidden.dump(), Not(HasSubstr(secret)));
    EXPECT_THAT(body(true), HasSubstr(secret));
  }
  EXPECT_THAT(hidden.dump(), HasSubstr("The largest holder was another workload, with 90."));
}

TEST_F(NodeAnswers, HaveOnlyTheNamedJobWithItsRanksAsOneEntry) {
  for (const Pid pid : {1U, 2U, 3U}) add_failure(pid).connections = {{.peer = "LID " + std::to_string(pid)}};
  add_failure(4).owner.slurm_job_id = "8";
  const auto failures = document().at("failures");
  ASSERT_THAT(failures, SizeIs(1));
  EXPECT_EQ(failures[0].at("processes"), 3);
  const NodeAnswer answer = read(document());
  EXPECT_EQ(std::tuple(answer.node, answer.is_recording, answer.failures.at(0).job),
            std::tuple("node1", true, "7"));
  EXPECT_THAT(answer.failures.at(0).connections, SizeIs(3));
}

TEST_F(NodeAnswers, OfTheFullestRecordAreReadableAndSayWhatTheyLeaveOut) {
  for (Pid pid = 0; pid < kMostFailures; ++pid) {
    Event& failure = add_failure(pid);
    failure.device = std::string(60, 'd') + std::to_string(pid / 10);
    failure.cgroup = std::string(2048, 'c');
    for (uint64_t peer = 0; peer < 16; ++peer)
      failure.connections.push_back({.qpn = 1 << 23,
                                     .peer = std::string(35, 'f') + std::to_string(uint64_t{pid} * 16 + peer),
                                     .peer_qpn = 1 << 23});
  }
  EXPECT_LT(body(true).size(), kMostAnswerBytes / 2);
  const NodeAnswer answer = read(document());
  EXPECT_EQ(std::tuple(answer.error, answer.failures.size(), answer.omitted_failures),
            std::tuple("", 32U, 68U));
}

TEST_F(NodeAnswers, HaveHowTheJobsProcessesEnded) {
  const auto ends = [&](int job, ProcessEnd how, double time) {
    agent.calls.new_ends.push_back({1000, {WatchingAgent::cgroup_of(job)}, {how, time, time, 2}});
  };
  ends(7, {.exit_code = 1}, 1003);
  ends(7, {.signal = 9, .was_oom_killed = true}, 1001);
  ends(7, {.exit_code = 1}, 1002);
  ends(8, {.signal = 11}, 1000);
  agent.sample();
  const std::vector<LikeEnds> told = read(document()).ends;
  ASSERT_THAT(told, SizeIs(2));
  EXPECT_TRUE(told[0].how.is_like({.signal = 9, .was_oom_killed = true}));
  EXPECT_EQ(std::tuple(told[1].how.exit_code, told[1].count, told[1].time), std::tuple(1U, 4U, 1002));
  EXPECT_THAT(ends_of(agent.history, {.job = "7", .since = 1002.5}), SizeIs(1));
}

TEST_F(NodeAnswers, KeepACrashThroughAnyNumberOfLaterSteps) {
  for (int step = 0; step < 100; ++step) {
    const ProcessEnd how = step == 0 ? ProcessEnd{.signal = 11} : ProcessEnd{.exit_code = step % 2};
    agent.calls.new_ends.push_back({1000, {WatchingAgent::cgroup_of(7)}, {how, agent.now, agent.now}});
    agent.sample();
  }
  const std::vector<LikeEnds> told = read(document()).ends;
  EXPECT_EQ(std::tuple(told.size(), told.at(0).how.signal, told.back().time),
            std::tuple(12U, 11U, agent.now - 15));
}

TEST_F(NodeAnswers, AreCompleteOnlyIfEveryJobOfAListWasWatched) {
  agent.sample(15, {{7, 8, 9, 10}});
  EXPECT_THAT(agent.gaps({.job = "9,10"}), IsEmpty());
  EXPECT_THAT(agent.gaps({.job = "9,11"}), ElementsAre(GapReason::Unwatched));
}

TEST_F(NodeAnswers, GetTheTimesOfTheAskersClock) {
  add_failure(1);
  const NodeAnswer ahead = read(document(130.1, 132.0), 100, 102.1);
  EXPECT_NEAR(ahead.clock_offset, 30, 1e-6);
  EXPECT_NEAR(ahead.clock_error, 0.1, 1e-6);
  EXPECT_NEAR(ahead.failures.at(0).time, agent.now - 30, 1e-6);
  const NodeAnswer level = read(document(100.9, 101), 100, 101.1);
  EXPECT_EQ(level.clock_offset, 0);
  EXPECT_NEAR(level.clock_error, 0.9, 1e-6);
}

TEST_F(NodeAnswers, ThatAreBadAreNoAnswer) {
  add_failure(1);
  for (const char* patch : {R"({"failures": null})", R"({"failures": 3})", R"({"complete": null})",
                            R"({"failures": [{"time": 1e300, "last_time": 1}]})", R"({"asked_at": "now"})",
                            R"({"omitted_failures": -1})", "[]"}) {
    auto bad = document();
    bad.merge_patch(nlohmann::json::parse(patch));
    EXPECT_EQ(read(bad).reply, Reply::BadAnswer) << patch;
  }
  EXPECT_EQ(read_answer(HttpReply{200, std::string(100000, '[') + std::string(100000, ']')}, true).reply,
            Reply::BadAnswer);
}

TEST_F(NodeAnswers, KeepTheirTextAsText) {
  add_failure(1);
  auto odd = document();
  odd["failures"][0].update({{"text", "a\x1b[2J\n  Fix: b"}, {"fix", std::string(100000, 'x')}, {"\x1b", 1}});
  const ToldFailure failure = read(odd).failures.at(0);
  EXPECT_EQ(failure.text, R"(a\x1b[2J\x0a  Fix: b)");
  EXPECT_LT(failure.fix.text.size(), 2100U);
  EXPECT_THAT(failure.json, Not(HasSubstr("u001b")));
}

TEST(FailuresRouteTest, AnswersOnlyAboutANamedWorkloadAndAtABoundedRate) {
  FailuresRoute route({});
  const Report report = Scene().report();
  const auto status_of = [&](const std::string& query) {
    return route.answer({.query = query}, report).status;
  };
  std::string too_many = "job=0";
  for (size_t id = 1; id <= kMostNamesInAQuestion; ++id) too_many += "," + std::to_string(id);
  for (const std::string query :
       {"", "job=", "job=,", "pod=/", "job=1&pod=a/b", "job=1&max_age=1h", too_many.c_str()})
    EXPECT_EQ(status_of(query), 400) << query;
  for (int question = 0; question < FailuresRoute::kMostInABurst; ++question)
    ASSERT_EQ(status_of("pod=team%2Ftrainer-0&max_age=60"), 200);
  EXPECT_TRUE(eventually([&] { return status_of("job=1") == 429; }));
  EXPECT_TRUE(eventually([&] { return status_of("job=1") == 200; }));
}

}  // namespace
}  // namespace verbscope
