#include <random>

#include "agent/render/whole_job.h"
#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

// Node N has the address aN.
class FirstFault : public testing::Test {
 protected:
  FirstFault() {
    for (int index = 0; index < 5; ++index) {
      const std::string number = std::to_string(index);
      nodes.push_back(
          {.node = "n" + number, .is_complete = true, .clock_error = 0.01, .addresses = {"a" + number}});
    }
  }

  ToldFailure& fails(size_t node, double time, const std::string& cause) {
    return nodes[node].failures.emplace_back(
        ToldFailure{.time = kStart + time, .last_time = kStart + time, .cause = cause, .text = "Words."});
  }
  ToldFailure& loses(size_t node, double time, size_t peer, const std::string& cause = "retries_exceeded") {
    ToldFailure& failure = fails(node, time, cause);
    failure.is_of_a_completion = failure.is_of_a_connection = true;
    failure.connections = {{.peer = "a" + std::to_string(peer)}};
    return failure;
  }
  void ends(size_t node, double time, ProcessEnd how) {
    nodes[node].ends.push_back({how, kStart + time, kStart + time});
  }
  void loses_link(size_t node, double time, std::optional<double> until = std::nullopt) {
    nodes[node].device_events.push_back(
        {"link_down", "mlx5_0", kStart + time, until ? std::optional(kStart + *until) : std::nullopt, true});
  }
  void is_silent(size_t node) {
    nodes[node] = {.node = nodes[node].node, .reply = Reply::Silence, .error = "no route to host"};
  }

  // "failure memlock n1 <- n0 n2" for each fault, with "?" if it is only a suspect.
  std::vector<std::string> faults() const {
    std::vector<std::string> lines;
    for (const Fault& fault : find_faults(nodes)) {
      std::string line = std::string(name_of(fault.kind)) + " " + fault.cause();
      if (fault.is_suspect || fault.has_rival || fault.is_harmless) line += "?";
      for (const NodeAnswer* node : fault.nodes) line += " " + node->node;
      if (!echoing_nodes(fault).empty()) line += " <-";
      for (const NodeAnswer* node : echoing_nodes(fault)) line += " " + node->node;
      lines.push_back(line);
    }
    return lines;
  }
  bool is_all_clear() const { return WholeJob("job 1", kStart, nodes).is_all_clear(); }

  static constexpr double kStart = 1.8e9;
  const ProcessEnd killed{.signal = SIGKILL};
  const ProcessEnd crashed{.signal = SIGSEGV};
  const ProcessEnd aborted{.signal = SIGABRT};
  const ProcessEnd terminated{.signal = SIGTERM, .was_told_to_stop = true};
  std::vector<NodeAnswer> nodes;
};

TEST_F(FirstFault, PeersAreFollowedToALimitWhateverTheOrderOfTimes) {
  loses(0, 0, 1);
  loses(1, 5, 2);
  fails(2, 30, "memlock");
  ends(2, 30.1, aborted);
  EXPECT_THAT(faults(), ElementsAre("failure memlock n2 <- n0 n1"));
}

TEST_F(FirstFault, LikeFailuresAreOneFault) {
  for (const size_t node : {0U, 1U, 3U}) fails(node, 0, "memlock");
  loses(2, 3, 3);
  EXPECT_THAT(faults(), ElementsAre("failure memlock n0 n1 n3 <- n2"));
}

TEST_F(FirstFault, TwoFaultsThatNothingJoinsAreBothOnlyCandidates) {
  fails(0, 0, "memlock");
  fails(1, 1, "uar");
  EXPECT_THAT(faults(), ElementsAre("failure memlock? n0", "failure uar n1"));
  loses(2, 3, 1);
  EXPECT_THAT(faults(), ElementsAre("failure uar n1 <- n2", "failure memlock n0"));
}

TEST_F(FirstFault, AKilledRankIsTheFaultOfThoseThatLostIt) {
  ends(1, 0, killed);
  loses(0, 4, 1);
  ends(0, 4.1, aborted);
  ends(2, 4.2, terminated);
  loses(3, 9, 2);
  EXPECT_THAT(faults(), ElementsAre("process_end killed n1 <- n0 n3"));
  is_silent(4);
  EXPECT_THAT(faults(), ElementsAre("process_end killed? n1 <- n0 n3"));
}

TEST_F(FirstFault, ARankThatTheLauncherKilledIsNoFault) {
  fails(0, 0, "memlock");
  ends(0, 0.1, {.exit_code = 1});
  ends(1, 0.2, killed);
  loses(2, 4, 1);
  EXPECT_THAT(faults(), ElementsAre("failure memlock n0 <- n2"));
}

TEST_F(FirstFault, ACrashIsNotBlamedOnALimitThatAnotherNodeMetBefore) {
  fails(0, 0, "memlock");
  ends(1, 60, crashed);
  loses(2, 64, 1);
  EXPECT_THAT(faults(), ElementsAre("process_end crashed n1 <- n2", "failure memlock n0"));
}

TEST_F(FirstFault, WithNoEchoOnlyAnEndThatStandsOutIsASuspect) {
  for (const size_t node : {0U, 1U}) ends(node, 0, killed);
  EXPECT_TRUE(is_all_clear());
  nodes[1].ends[0].time += 0.5;
  EXPECT_TRUE(is_all_clear());
  nodes[1].ends[0].time += 5;
  EXPECT_THAT(faults(), ElementsAre("process_end killed? n0"));
  nodes[0].ends[0].how = {.exit_code = 1};
  EXPECT_TRUE(is_all_clear());
  nodes[0].ends[0].how = terminated;
  EXPECT_TRUE(is_all_clear());
  nodes[0].ends[0].how = {.signal = SIGKILL, .was_oom_killed = true};
  EXPECT_THAT(faults(), ElementsAre("process_end out_of_memory? n0"));
}

TEST_F(FirstFault, ARankThatLeftEarlyIsASuspect) {
  ends(1, 0, {.exit_code = 0});
  loses(0, 4, 1);
  EXPECT_THAT(faults(), ElementsAre("process_end exited? n1 <- n0"));
}

TEST_F(FirstFault, ALostLinkIsOneFaultWithTheFailuresOnItsNode) {
  loses(0, 3, 1);
  loses_link(1, 0);
  loses(1, 4, 0, "link_down");
  ends(0, 3.1, aborted);
  ends(1, 4.1, aborted);
  EXPECT_THAT(faults(), ElementsAre("device link_down n1 <- n0"));
}

TEST_F(FirstFault, ALinkThatCameBackIsNoFaultAndNoAllClear) {
  loses_link(1, 0, 2);
  EXPECT_THAT(faults(), IsEmpty());
  EXPECT_FALSE(is_all_clear());
  loses(0, 600, 1);
  EXPECT_THAT(faults(), ElementsAre("fabric retries_exceeded n0"));
}

TEST_F(FirstFault, ALinkThatWasLostAndBackBeforeTheJobWasSeenIsOnlyTheLastSuspect) {
  loses_link(0, 0, 20);
  nodes[0].device_events[0].job_was_using_it = false;
  loses(0, 40, 1).device = "mlx5_0";
  EXPECT_THAT(faults(), ElementsAre("device link_down? n0"));
  ends(1, 35, killed);
  EXPECT_THAT(faults(), ElementsAre("process_end killed n1 <- n0"));
  nodes[1].ends.clear();
  loses_link(1, 35);
  EXPECT_THAT(faults(), ElementsAre("device link_down n1 <- n0"));
}

TEST_F(FirstFault, TheFabricIsTheSuspectWhereBothEndsAreInOrder) {
  loses(0, 0, 1);
  ends(0, 0.1, aborted);
  ends(1, 0.11, killed);
  loses(2, 5, 1);
  EXPECT_THAT(faults(), ElementsAre("fabric retries_exceeded n0 <- n2"));
}

TEST_F(FirstFault, AnEndWithinTheErrorOfTheClocksProvesNothing) {
  ends(1, 0, killed);
  loses(0, 0.5, 1);
  nodes[1].clock_error = 1;
  EXPECT_THAT(faults().at(0), StartsWith("unknown retries_exceeded"));
}

TEST_F(FirstFault, APeerThatIsSilentOrDidNotWatchIsNeverCalledInOrder) {
  loses(0, 0, 1);
  loses(2, 9, 0);
  nodes[1].is_complete = false;
  EXPECT_THAT(faults(), ElementsAre("unknown retries_exceeded n0 <- n2"));
  is_silent(1);
  EXPECT_THAT(faults(), ElementsAre("unknown retries_exceeded n0 <- n2"));
}

TEST_F(FirstFault, QpNumbersJoinTwoEndsWhereTheAddressDoesNot) {
  nodes[1].addresses = nodes[2].addresses = {"LID 9"};
  loses(0, 3, 1).connections = {{.qpn = 17, .peer = "LID 9", .peer_qpn = 40}};
  loses(1, 0, 0, "local_error").connections = {{.qpn = 41, .peer = "a0", .peer_qpn = 17}};
  loses(2, 0, 0, "mtu").connections = {{.qpn = 40, .peer = "a0", .peer_qpn = 17}};
  EXPECT_THAT(faults(), ElementsAre("failure mtu n2 <- n0", "failure local_error n1"));
}

TEST_F(FirstFault, APeerThatSaidNoMakesTheRequestTheFault) {
  loses(0, 0, 1, "remote_error");
  loses(1, 0, 0, "");
  EXPECT_THAT(faults(), ElementsAre("failure remote_error n0 <- n1"));
}

TEST_F(FirstFault, TheLastRunOfARequeuedJobComesFirst) {
  fails(0, 0, "memlock");
  loses(1, 3, 0);
  loses(1, 7200, 0);
  EXPECT_THAT(faults(), ElementsAre("fabric retries_exceeded n1", "failure memlock n0 <- n1"));
}

TEST_F(FirstFault, ACallThatNothingExplainsIsNotBlamedForALaterLoss) {
  fails(1, 0, "");
  loses(0, 30, 1);
  EXPECT_THAT(faults(), ElementsAre("fabric retries_exceeded n0", "failure ? n1"));
}

TEST_F(FirstFault, TheErrorOfAnEarlierStepHidesNoCrash) {
  ends(0, 0, {.exit_code = 1});
  ends(1, 90, crashed);
  EXPECT_THAT(faults(), ElementsAre("process_end crashed? n1"));
  loses(2, 95, 1);
  EXPECT_THAT(faults(), ElementsAre("process_end crashed n1 <- n2"));
}

TEST_F(FirstFault, TheFaultOfAnAdapterThatTheJobDidNotUseExplainsNothing) {
  nodes[1].device_events = {{"firmware_fault", "mlx5_3", kStart - 80000}};
  ends(1, 0, crashed);
  loses(0, 5, 1);
  EXPECT_THAT(faults(), ElementsAre("process_end crashed n1 <- n0"));
}

TEST_F(FirstFault, AFailureThatWasGotPastOrCameLaterExplainsNoEnd) {
  for (const double time : {0.0, 795.0, 900.0}) {
    nodes[0].failures.clear();
    nodes[1].failures.clear();
    nodes[1].ends.clear();
    fails(1, time, "address_in_use");
    ends(1, 800, {.signal = SIGKILL, .was_oom_killed = true});
    loses(0, 805, 1);
    EXPECT_THAT(faults(), ElementsAre("process_end out_of_memory n1 <- n0", "failure address_in_use n1"))
        << time;
  }
}

TEST_F(FirstFault, AFailureWellBeforeTheEndOfAnotherNodesRankIsOnlyASuspect) {
  fails(0, 0, "gpu_memory");
  ends(1, 100, killed);
  loses(2, 105, 1);
  EXPECT_THAT(faults(), ElementsAre("failure gpu_memory? n0 <- n2"));
}

TEST_F(FirstFault, ACancellationIsNotBlamedForAFailureThatItOnlyBroughtToLight) {
  ends(1, 1, terminated);
  loses(0, 1.3, 1);
  ends(0, 1.3, terminated);
  EXPECT_THAT(faults(), ElementsAre("unknown retries_exceeded n0"));
}

TEST_F(FirstFault, TheFabricIsNotBlamedWhereThePeersLastRankEndedLongBefore) {
  ends(1, 0, {.exit_code = 0});
  loses(0, 1200, 1);
  EXPECT_THAT(faults(), ElementsAre("unknown retries_exceeded n0"));
  nodes[1].ends[0].how = crashed;
  EXPECT_THAT(faults(), ElementsAre("process_end crashed n1 <- n0"));
}

TEST_F(FirstFault, TheStartOfTheLastRunTellsItsTroubleFromThatOfMinutesBefore) {
  fails(0, 0, "memlock");
  loses(1, 3, 0);
  fails(2, 400, "gid_index");
  EXPECT_EQ(find_faults(nodes, {.last_run_start = kStart + 300}).at(0).cause(), "gid_index");
}

TEST_F(FirstFault, ARankThatWasKilledAsItsJobWasCancelledIsNoSuspect) {
  ends(0, 0, killed);
  ends(1, 1, terminated);
  EXPECT_THAT(find_faults(nodes, {.cancellations = {kStart - 1}}), IsEmpty());
  EXPECT_THAT(find_faults(nodes, {.cancellations = {kStart + 600}}), SizeIs(1));
}

TEST_F(FirstFault, WithoutTheSchedulersWordSuchARankIsNeitherAFaultNorAnAllClear) {
  ends(0, 0, killed);
  ends(1, 1, terminated);
  const WholeJob job("job 1", kStart, nodes);
  EXPECT_THAT(job.faults, IsEmpty());
  EXPECT_THAT(job.possible_cancellations, SizeIs(1));
  EXPECT_FALSE(job.is_all_clear());
  EXPECT_THAT(WholeJob("job 1", kStart, nodes, {.knows_cancellations = true}).faults, SizeIs(1));
}

TEST_F(FirstFault, AnAllClearNeedsEveryNode) {
  EXPECT_TRUE(is_all_clear());
  nodes[3].is_complete = false;
  EXPECT_FALSE(is_all_clear());
  is_silent(3);
  EXPECT_FALSE(is_all_clear());
}

TEST_F(FirstFault, EveryFailureIsInExactlyOneFault) {
  const std::vector<NodeAnswer> healthy = nodes;
  const std::array causes{"retries_exceeded", "remote_error", "link_down", "memlock", ""};
  const std::array ways{killed, crashed, terminated, ProcessEnd{.exit_code = 0}, ProcessEnd{.exit_code = 1}};
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded, so that a failure can be repeated.
  for (int round = 0; round < 2000; ++round) {
    nodes = healthy;
    size_t failures = 0;
    for (double time = 0; time < 3000;
         time += static_cast<double>(random() % (round % 2 == 0 ? 900 : 4)) + 0.001) {
      const size_t node = random() % 5;
      const size_t action = random() % 8;
      if (action < 4) loses(node, time, random() % 6, causes.at(random() % 5));
      if (action == 4) loses_link(node, time, time + 1);
      if (action > 4) ends(node, time, ways.at(random() % 5));
      if (action < 4 && ++failures > 8) break;
    }
    std::multiset<const ToldFailure*> placed;
    for (const Fault& fault : find_faults(nodes)) {
      for (const NodeFailure& each : fault.failures) placed.insert(each.failure);
      for (const Echo& each : fault.echoes) placed.insert(each.failure);
    }
    ASSERT_EQ(placed.size(), failures) << round;
    ASSERT_EQ(std::set(placed.begin(), placed.end()).size(), failures) << round;
  }
}

}  // namespace
}  // namespace verbscope
