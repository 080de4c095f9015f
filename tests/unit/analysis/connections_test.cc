#include "analysis/causes/causes.h"
#include "analysis/findings/node_health.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/watching_agent.h"

namespace verbscope {
namespace {

// rxe0 has a link-local GID at index 0, and an IPv4 one at 1 with a route to its peer.
class Connections : public testing::Test {
 protected:
  static constexpr const char* kPeer = "203.0.113.2";

  Connections() {
    agent.scene.device("rxe0").ports = {
        {.number = "1",
         .link_layer = "Ethernet",
         .state = kPortActive,
         .gids = {{0, "fe80::1", "RoCE v2", "eth0"}, {1, "203.0.113.1", "RoCE v2", "eth0"}}}};
    agent.sample();
  }

  FailedCall& fail_set_up(const char* error, uint64_t gid_index = 1, const std::string& peer = kPeer) {
    FailedCall& call = agent.fail(7, 70);
    std::tie(call.call, call.resource, call.error) = std::tuple("ibv_modify_qp", "other", error);
    call.connection = {
        .port = 1, .gid_index = gid_index, .path_mtu = 1024, .qpn = 17, .peer = peer, .peer_qpn = 18};
    call.surroundings.routes = {{.gid_index = 1, .exists = true, .interface = "eth0", .interface_mtu = 1500}};
    return call;
  }

  FailedCall& fail_work(std::string_view status, const std::string& peer = kPeer) {
    FailedCall& call = fail_set_up("", 1, peer);
    std::tie(call.source, call.call, call.status) = std::tuple(EventSource::Completion, "", status);
    call.had_succeeded = true;
    return call;
  }

  FailedCall& fail_cm(const char* name, const char* error, const std::string& peer = "") {
    FailedCall& call = agent.fail(7, 70);
    std::tie(call.device, call.call, call.resource, call.error) = std::tuple("", name, "cm_id", error);
    call.connection = {.peer = peer};
    call.service_port = 7174;
    return call;
  }

  FailedCall& fail_without_connection(std::string_view name, const char* resource, const char* error,
                                      Pid pid = 70) {
    FailedCall& call = agent.fail(7, pid);
    std::tie(call.call, call.resource, call.error) = std::tuple(name, resource, error);
    return call;
  }

  void reach(const std::string& peer) {
    agent.calls.recoveries.push_back({70, "rxe0", "ibv_modify_qp", "other", "ETIMEDOUT", peer, true});
  }

  std::vector<Event> failures() {
    agent.sample(2);
    agent.calls.ends.clear();
    agent.sample(kPendingSeconds);
    std::vector<Event> found = agent.history.events;
    std::erase_if(found, [](const Event& event) { return event.outcome != EventOutcome::Failure; });
    return found;
  }

  // The one failure that there is, which is then forgotten.
  Event verdict() {
    const std::vector<Event> found = failures();
    EXPECT_EQ(found.size(), 1U);
    agent.history.events.clear();
    return found.empty() ? Event() : found.front();
  }

  Port& port() { return agent.scene.device("rxe0").ports.front(); }

  WatchingAgent agent;
};

TEST_F(Connections, AGidIndexThatIsEmptyPastTheTableOrOfTheWrongKindGetsTheOneThatFits) {
  for (const auto& [error, index] :
       {std::pair("ENODATA", 3U), std::pair("EINVAL", 200U), std::pair("EINVAL", 0U)}) {
    fail_set_up(error, index);
    const Event event = verdict();
    EXPECT_EQ(event.cause, "gid_index") << index;
    EXPECT_EQ(event.fact_text("fitting_gid_index"), "1");
    EXPECT_EQ(failure_fix(event).command, "export NCCL_IB_GID_INDEX=1 UCX_IB_GID_INDEX=1 FI_VERBS_GID_IDX=1");
  }
}

TEST_F(Connections, AnIndexWithoutARouteOrOfRoceV1IsNeverAdvised) {
  fail_set_up("EINVAL", 0).surroundings.routes.front().exists = false;
  EXPECT_EQ(verdict().fact("fitting_gid_index"), nullptr);
  port().gids.back().type = "IB/RoCE v1";
  fail_set_up("EINVAL", 0);
  EXPECT_EQ(verdict().fact("fitting_gid_index"), nullptr);
}

TEST_F(Connections, TheEndThatFailsMayBeTheEndThatIsRight) {
  for (const char* peer : {"fe80::2", "::", "LID 0"}) {
    fail_set_up("EINVAL", 1, peer);
    const Event event = verdict();
    EXPECT_EQ(event.cause, "peer_gid") << peer;
    EXPECT_EQ(event.fact("fitting_gid_index"), nullptr);
  }
}

TEST_F(Connections, LinkLocalEndsThatDoNotHearEachOtherAreToldOfARoutableIndex) {
  fail_set_up("ETIMEDOUT", 0, "fe80::2");
  EXPECT_EQ(verdict().fact_text("fitting_gid_index"), "1");
}

TEST_F(Connections, ATimeoutIsPutDownToThePortThenTheRouteThenTheNeighbour) {
  fail_set_up("ETIMEDOUT").surroundings.routes.front().gateway = "203.0.113.254";
  const Event unanswered = verdict();
  EXPECT_EQ(unanswered.cause, "peer_unreachable");
  EXPECT_EQ(unanswered.fact_text("gateway"), "203.0.113.254");

  fail_set_up("ETIMEDOUT").surroundings.routes.front().exists = false;
  EXPECT_EQ(verdict().cause, "no_route");

  fail_set_up("ETIMEDOUT").surroundings.routes.clear();
  const Event unknown = verdict();
  EXPECT_EQ(unknown.cause, "");
  EXPECT_THAT(unknown.ruled_out, IsEmpty());

  port().state = 1;
  fail_set_up("ETIMEDOUT").surroundings.routes.front().exists = false;
  EXPECT_EQ(verdict().cause, "link_down");
}

TEST_F(Connections, ARetryWithdrawsOnlyThePeerThatItReached) {
  fail_set_up("ETIMEDOUT", 1, "203.0.113.2").count = 3;
  fail_set_up("ETIMEDOUT", 1, "203.0.113.3").count = 34;
  EXPECT_EQ(failures().at(0).count, 37U);
  reach("203.0.113.2");
  const Event left = failures().at(0);
  EXPECT_EQ(left.count, 34U);
  EXPECT_THAT(left.connections, ElementsAre(testing::Field(&Connection::peer, "203.0.113.3")));
  reach("203.0.113.3");
  EXPECT_THAT(failures(), IsEmpty());
}

TEST_F(Connections, RetriesWithdrawAlsoThePeersThatFoundNoRoomInTheEntry) {
  for (int peer = 2; peer < 42; ++peer) fail_set_up("ETIMEDOUT", 1, "203.0.113." + std::to_string(peer));
  EXPECT_EQ(failures().at(0).count, 40U);
  for (int peer = 2; peer < 41; ++peer) reach("203.0.113." + std::to_string(peer));
  EXPECT_EQ(failures().at(0).count, 1U);
  reach("203.0.113.41");
  EXPECT_THAT(failures(), IsEmpty());
}

TEST_F(Connections, AnotherQpsSuccessWithdrawsNoSetUpEvenWithoutACause) {
  fail_set_up("EINVAL");
  agent.calls.recoveries.push_back({70, "rxe0", "ibv_modify_qp", "other", "EINVAL", kPeer, false});
  EXPECT_EQ(verdict().cause, "");
}

TEST_F(Connections, AQuickRetryIsNeverShownAsAFailure) {
  fail_set_up("ETIMEDOUT");
  EXPECT_THAT(agent.sample(1).new_failures, IsEmpty());
  reach(kPeer);
  EXPECT_THAT(agent.sample(1).new_failures, IsEmpty());
  EXPECT_THAT(failures(), IsEmpty());
}

TEST_F(Connections, UcxsTrialOfItsOwnGidIsAProbe) {
  FailedCall& trial = fail_set_up("ENETUNREACH", 1, "203.0.113.1");
  std::tie(trial.call, trial.resource) = std::tuple(kCreateAhCall, "ah");
  agent.calls.recoveries.push_back({70, "rxe0", trial.call, "ah", trial.error, "203.0.113.1", false});
  EXPECT_THAT(failures(), IsEmpty());
}

TEST_F(Connections, AnAddressHandleThatRanOutIsNotOfAConnection) {
  FailedCall& call = fail_set_up("ENOMEM");
  std::tie(call.call, call.resource) = std::tuple(kCreateAhCall, "ah");
  EXPECT_FALSE(verdict().is_of_a_connection());
}

TEST_F(Connections, EachStatusHasItsCause) {
  const std::map<std::string, std::string> causes{{"IBV_WC_RETRY_EXC_ERR", "retries_exceeded"},
                                                  {"IBV_WC_RNR_RETRY_EXC_ERR", "receiver_not_ready"},
                                                  {"IBV_WC_REM_ACCESS_ERR", "remote_error"},
                                                  {"IBV_WC_REM_INV_REQ_ERR", "remote_error"},
                                                  {"IBV_WC_LOC_PROT_ERR", "local_error"},
                                                  {"IBV_WC_LOC_LEN_ERR", "local_error"},
                                                  {"IBV_WC_WR_FLUSH_ERR", ""},
                                                  {"IBV_WC_GENERAL_ERR", ""}};
  for (const auto& [status, cause] : causes) {
    fail_work(status);
    const Event event = verdict();
    EXPECT_EQ(std::tie(event.status, event.cause), std::tie(status, cause));
  }
}

TEST_F(Connections, ALinkThatHasComeBackIsStillTheCauseButOneOfLongAgoIsNot) {
  agent.history.device_events = {{.change = DeviceChange::LinkDown,
                                  .device = "rxe0",
                                  .port = "1",
                                  .since = agent.now,
                                  .until = agent.now + 0.5}};
  const DeviceEvent loss = agent.history.device_events.front();
  fail_work(kRetriesExceeded);
  const Event of_a_later_job = verdict();  // It was not using the device then.
  EXPECT_EQ(std::tuple(of_a_later_job.cause, of_a_later_job.fact_text("own_link")),
            std::tuple("retries_exceeded", ""));

  agent.history.device_events = {loss};
  agent.history.device_events.front().until = agent.now + 0.5;
  agent.history.device_events.front().users = {{.owner = {.slurm_job_id = "7"}}};
  fail_work(kRetriesExceeded);
  EXPECT_EQ(verdict().cause, "link_down");
  agent.sample(60);
  fail_work(kRetriesExceeded);
  const Event long_after = verdict();
  EXPECT_EQ(std::tuple(long_after.cause, long_after.fact_text("own_link")),
            std::tuple("retries_exceeded", "up"));
}

TEST_F(Connections, StoppedFirmwareIsTheCauseOfWhatFailsUnderIt) {
  agent.history.device_events = {{.change = DeviceChange::FirmwareFault,
                                  .device = "rxe0",
                                  .since = agent.now,
                                  .until = agent.now + 5,
                                  .log_line = "device's health compromised"}};
  fail_without_connection("ibv_create_cq", "cq", "ETIMEDOUT");
  const Event event = verdict();
  EXPECT_EQ(std::tie(event.cause, event.log_line),
            std::tuple("firmware_fault", "device's health compromised"));
  EXPECT_EQ(event.fact_text("firmware"), "late");

  for (const bool has_stopped : {false, true}) {
    agent.history.device_events.at(0).until = agent.now + 5;
    agent.history.device_events.at(0).is_fault = has_stopped;
    fail_without_connection("ibv_create_cq", "cq", "EIO");
    EXPECT_EQ(verdict().fact_text("firmware"), has_stopped ? "stopped" : "");
  }
}

TEST_F(Connections, StoppedFirmwareDoesNotExplainAJobsOwnMistake) {
  agent.history.device_events = {{.change = DeviceChange::FirmwareFault,
                                  .device = "rxe0",
                                  .since = agent.now,
                                  .until = agent.now + 600,
                                  .is_fault = true}};
  fail_set_up("ENODATA", 9);
  EXPECT_EQ(verdict().cause, "gid_index");
  fail_work("IBV_WC_REM_ACCESS_ERR");
  EXPECT_EQ(verdict().cause, "remote_error");
  fail_work(kReceiverNotReady);
  EXPECT_EQ(verdict().cause, "receiver_not_ready");
  fail_work(kRetriesExceeded);
  EXPECT_EQ(verdict().cause, "firmware_fault");
}

TEST_F(Connections, APathMtuIsTheCauseOnlyWhereItIsKnownNotToFit) {
  fail_work(kRetriesExceeded).connection.value().path_mtu = 4096;
  EXPECT_EQ(verdict().cause, "mtu");
  for (const bool had_succeeded : {false, true}) {
    FailedCall& call = fail_work(kRetriesExceeded);
    call.connection.value().path_mtu = 4096;
    call.surroundings.routes.front().interface_mtu = 4200;
    call.had_succeeded = had_succeeded;
    const Event event = verdict();
    EXPECT_EQ(event.cause, "retries_exceeded");
    EXPECT_EQ(event.fact_text("suspect"), had_succeeded ? "" : "path_mtu");
  }
}

TEST_F(Connections, ManyPeersMakeOneEntryForEachCause) {
  for (int peer = 2; peer < 200; ++peer) {
    fail_work(kRetriesExceeded, "203.0.113." + std::to_string(peer)).count = 50;
    fail_work("IBV_WC_REM_ACCESS_ERR", "203.0.113." + std::to_string(peer));
  }
  const std::vector<Event> found = failures();
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(std::tuple(found[0].count, found[1].count), std::tuple(198U * 50, 198U));
  EXPECT_EQ(found[0].connections.size(), 16U);
  EXPECT_EQ(found[0].connections.front().peer, kPeer);
}

TEST_F(Connections, OnlyAProcessThatThenFailsHasDiedOfIt) {
  const std::vector<std::pair<ProcessEnd, bool>> ends{
      {{.pid = 70, .exit_code = 1}, true},
      {{.pid = 70, .signal = SIGABRT}, true},
      {{.pid = 70, .exit_code = 0}, false},
      {{.pid = 70, .signal = SIGTERM}, false},
      {{.pid = 70, .signal = SIGKILL}, false},
      {{.pid = 71, .exit_code = 1}, false},
      {{.pid = 70, .exit_code = 1, .was_told_to_stop = true}, false}};
  for (const auto& [end, is_fatal] : ends) {
    fail_work(kRetriesExceeded);
    EXPECT_FALSE(failures().at(0).was_fatal());
    agent.calls.ends = {end};
    EXPECT_EQ(verdict().was_fatal(), is_fatal);
  }
}

TEST_F(Connections, NoFailureOfAConnectionCountsAgainstTheNode) {
  const Health before = health_of(agent.scene.report()).health;
  fail_work(kRetriesExceeded);
  fail_set_up("ETIMEDOUT");
  agent.calls.ends = {{.pid = 70, .exit_code = 1}};
  agent.scene.history.events = failures();
  agent.scene.snapshot.taken_at = agent.now;
  EXPECT_EQ(agent.scene.report().recent.events.size(), 2U);
  EXPECT_EQ(health_of(agent.scene.report()).health, before);
}

TEST_F(Connections, ARejectionByTheProgramCountsOnlyIfItsProcessThenFails) {
  FailedCall& call = fail_cm("rdma_connect", "", kPeer);
  std::tie(call.status, call.vendor_error) = std::tuple("RDMA_CM_EVENT_REJECTED", kRejectedByProgram);
  const FailedCall rejection = call;
  EXPECT_THAT(failures(), IsEmpty());
  agent.calls.ends = {{.pid = 70, .exit_code = 1}};
  EXPECT_EQ(verdict().cause, "rejected");

  agent.calls.failed = {rejection};
  agent.calls.failed.front().vendor_error = 8;
  EXPECT_EQ(verdict().cause, "rejected");
}

TEST_F(Connections, ARequestOfRdmaCmIsOfThePortThatHasItsAddressAndIsStillWithdrawn) {
  port().state = 1;
  fail_cm("rdma_resolve_addr", "ETIMEDOUT", kPeer).surroundings.routes = {
      {.exists = true, .source = "203.0.113.1"}};
  const Event event = failures().at(0);
  EXPECT_EQ(std::tie(event.device, event.connections.at(0).port, event.cause),
            std::tuple("rxe0", 1U, "link_down"));
  agent.calls.recoveries.push_back({70, "", "rdma_resolve_addr", "cm_id", "ETIMEDOUT", kPeer, true});
  EXPECT_THAT(failures(), IsEmpty());
}

TEST_F(Connections, TheHolderOfAPortIsNamedButNotToAnotherJob) {
  agent.scene.open(26, "rxe0");
  agent.scene.join(26, WatchingAgent::cgroup_of(26));
  fail_cm("rdma_bind_addr", "EADDRINUSE").surroundings.listeners = {26};
  Event event = verdict();
  EXPECT_EQ(event.cause, "address_in_use");
  EXPECT_EQ(std::tie(event.holders.at(0).owner.slurm_job_id, event.holders.at(0).pid), std::tuple("26", 26U));
  EXPECT_TRUE(hide_other_holders(event));
  EXPECT_THAT(why_it_failed(event), testing::Not(HasSubstr("26")));

  fail_cm("rdma_bind_addr", "EADDRINUSE").surroundings.listeners = {26, 27};
  EXPECT_THAT(verdict().holders, IsEmpty());
}

TEST_F(Connections, APortThatIsTakenIsToldFromAnAddressThatTheNodeLacks) {
  fail_cm("rdma_bind_addr", "EADDRNOTAVAIL");
  EXPECT_EQ(verdict().cause, "address_in_use");
  fail_cm("rdma_bind_addr", "EADDRNOTAVAIL").own_address = "192.0.2.77";
  EXPECT_EQ(verdict().cause, "");
}

TEST_F(Connections, AnAddressWithoutADeviceIsANoteThatListsThoseWithOne) {
  FailedCall& call = fail_cm("rdma_bind_addr", "ENODEV");
  call.own_address = "192.0.2.1";
  call.surroundings.interface = "manage";
  const Event event = verdict();
  EXPECT_EQ(std::tuple(event.cause, event.fact_text("interface"), event.fact_text("rdma_addresses")),
            std::tuple("no_device", "manage", "203.0.113.1 (rxe0)"));
  EXPECT_EQ(severity_of(event), Severity::Info);
  EXPECT_FALSE(event.is_of_a_connection());

  fail_cm("rdma_bind_addr", "ENODEV").surroundings.interface = "eth0";
  EXPECT_EQ(verdict().cause, "");
}

TEST_F(Connections, AllProcessesOfAJobThatLacksTheDeviceFilesShareOneNote) {
  for (Pid pid = 70; pid < 170; ++pid) {
    FailedCall& call = fail_without_connection(kListDevicesCall, "other", "", pid);
    std::tie(call.device, call.lacks_device_files) = std::tuple("", true);
  }
  const Event event = verdict();
  EXPECT_EQ(std::tuple(event.cause, event.fact_text("missing"), event.count),
            std::tuple("no_device", "device_files", 100U));
}

TEST_F(Connections, AProviderIsNotSuspectedWhereAnotherRankHasTheDevice) {
  fail_without_connection(kListDevicesCall, "other", "");
  EXPECT_EQ(verdict().fact_text("missing"), "provider");

  agent.scene.open(71, "rxe0");
  agent.scene.join(71, WatchingAgent::cgroup_of(7));
  fail_without_connection(kListDevicesCall, "other", "");
  EXPECT_THAT(failures(), IsEmpty());
}

TEST_F(Connections, AnEndWithAllDescriptorsInUseIsToldOnce) {
  const auto end_with_full_table = [&] {
    FailedCall& call = fail_without_connection("", "other", "");
    std::tie(call.source, call.open_files_limit) = std::tuple(EventSource::Exit, 256U);
  };
  end_with_full_table();
  const Event event = verdict();
  EXPECT_EQ(std::tie(event.cause, event.evidence, event.limit),
            std::tuple("open_files", Evidence::Inferred, 256U));
  fail_without_connection("ibv_create_comp_channel", "other", "EMFILE");
  end_with_full_table();
  EXPECT_EQ(verdict().evidence, Evidence::Proven);
}

TEST_F(Connections, GpuMemoryIsToldFromALackOfTheHosts) {
  agent.scene.snapshot.host.memory_bytes = 64 * kMiB;
  agent.scene.snapshot.host.available_memory_bytes = 32 * kMiB;
  const auto refused = [&](std::string_view name, const char* error, bool has_gpu, bool has_module) {
    FailedCall& call = fail_without_connection(name, "mr", error);
    call.requested_bytes = 48 * kMiB;
    call.has_gpu_open = has_gpu;
    call.surroundings.has_peer_memory_module = has_module;
    const Event event = verdict();
    return event.cause + " " + event.fact_text("suspect") + " " + event.fact_text("host_memory");
  };
  EXPECT_EQ(refused(kRegisterCall, "EFAULT", true, false), "gpu_memory peer_memory ");
  EXPECT_EQ(refused(kRegisterDmabufCall, "EPROTONOSUPPORT", true, false), "gpu_memory dmabuf ");
  EXPECT_EQ(refused(kRegisterDmabufCall, "EINVAL", true, false), "gpu_memory dmabuf ");
  EXPECT_EQ(refused(kRegisterDmabufCall, "ENOMEM", true, false), "gpu_memory bar1 ");
  EXPECT_EQ(refused(kRegisterCall, "ENOMEM", true, true), "gpu_memory bar1 short");
  EXPECT_EQ(refused(kRegisterCall, "ENOMEM", true, false), "memory  ");
  EXPECT_EQ(refused(kRegisterCall, "ENOMEM", false, true), "memory  ");
}

TEST_F(Connections, PeerMemoryMeetsMemlockLikeAnyOther) {
  FailedCall& call = fail_without_connection(kRegisterCall, "mr", "ENOMEM");
  std::tie(call.requested_bytes, call.has_gpu_open, call.refused_by) =
      std::tuple(kMiB, true, LimitKind::Memlock);
  call.surroundings.has_peer_memory_module = true;
  EXPECT_EQ(verdict().cause, "memlock");
}

// A file can hold any fields, and an interface can be given any name.
TEST(ConnectionTexts, DoWithABareEventAndQuoteWhatGoesIntoACommand) {
  for (const char* cause :
       {"firmware_fault", "no_device", "address_in_use", "rejected", "link_down", "gid_index", "peer_gid",
        "no_route", "peer_unreachable", "mtu", "retries_exceeded", "receiver_not_ready", "remote_error",
        "local_error", "gpu_memory"}) {
    const Event bare{.cause = cause};
    ASSERT_NE(rule_of(bare), nullptr) << cause;
    EXPECT_THAT(why_it_failed(bare), testing::EndsWith("."));
    EXPECT_THAT(failure_fix(bare).sentence(), testing::EndsWith("."));
  }
  const Event odd{
      .connections = {{.peer = "$(id)"}}, .cause = "peer_unreachable", .facts = {{"interface", {}, "a;b"}}};
  EXPECT_EQ(failure_fix(odd).command, "ping -I 'a;b' '$(id)'");
}

}  // namespace
}  // namespace verbscope
