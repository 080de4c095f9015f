// What happens to ports and adapters: from sysfs and the kernel's log to `why`, `status` and `check`.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "agent/answer/why_answer.h"
#include "agent/commands/check.h"
#include "agent/metrics/exposition.h"
#include "agent/node/node.h"
#include "analysis/findings/findings.h"
#include "analysis/history/device_events.h"
#include "collectors/host/firmware_lines.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_hooks.h"

namespace verbscope {
namespace {

constexpr const char* kMissedHeartbeats =
    "poll_health:825:(pid 0): device's health compromised - reached miss count";
constexpr const char* kCommandTimeout =
    "wait_func:1050:(pid 4242): CREATE_CQ(0x400) timeout. Will cause a leak of a command resource";
constexpr const char* kFatalError = "poll_health:810:(pid 0): Fatal error 1 detected";

class SamplerOfDeviceEvents : public testing::Test {
 protected:
  SamplerOfDeviceEvents() {
    settings.sampler = host.options();
    settings.sampler.keeps_running = true;
    host.write(port + "/link_layer", "Ethernet");
    host.write(port + "/gid_attrs/ndevs/0", "net0");
    set_interface(true, 0);
  }

  void set_interface(bool is_up, int carrier_downs) const {
    for (const std::string& folder : {device + "/device/net/net0", std::string("sys/class/net/net0")}) {
      host.write(folder + "/flags", is_up ? "0x1003" : "0x1002");
      host.write(folder + "/carrier_up_count", "1");
      host.write(folder + "/carrier_down_count", std::to_string(carrier_downs));
    }
  }
  void start_job(uint32_t job) const {
    host.start(kFakePid + job, "rank", 1, fmt::format("/system.slice/slurmstepd.scope/job_{}", job));
    host.netlink().open(kFakePid + job, kFakePid + job, 1, 0);
  }
  void end_job(uint32_t job) const {
    host.remove(fmt::format("proc/{}", kFakePid + job));
    host.netlink() = FakeNldev{.name = "mlx5_0"};
  }
  void log_line(std::string_view text) const {
    const auto stamp =
        std::chrono::duration_cast<std::chrono::microseconds>(host.clock->now().time_since_epoch());
    std::ofstream(host.path("kmsg"), std::ios::app)
        << fmt::format("3,1,{},-;mlx5_core 0000:01:00.0: {}\n", stamp.count() + ++lines, text);
  }
  void leave_bus() const { host.remove("sys/devices/0000:01:00.0"); }

  Report sample(int seconds_later = 15) {
    if (!node) node.emplace(settings, std::stop_token(), host.platform());
    host.clock->elapsed += std::chrono::seconds(seconds_later);
    return node->sample({}).report;
  }
  bool poll_asks_for_sample() {
    host.clock->elapsed += std::chrono::seconds(1);
    node->sampler().poll();
    return node->sampler().wakeup().is_requested();
  }
  void restart() {
    const History stored = decode_history(encode_history(node->history)).history;
    node.emplace(settings, std::stop_token(), host.platform());
    node->history = stored;
  }

  std::string check(int seconds_later = 15) {
    const Report report = sample(seconds_later);
    return check_line(health_of(report), report);
  }
  static std::string findings(const Report& report, const Filter& filter = {}) {
    std::string text;
    for (const Finding& finding : findings_of(selection_of(report, filter))) {
      if (finding.severity != Severity::Info) text += finding.text + "\n";
    }
    return text;
  }
  const std::vector<DeviceEvent>& events() const { return node->history.device_events; }

  // As an agent with its hooks attached would answer.
  WhyAnswer why(const Filter& filter) const {
    History history = node->history;
    history.watched = Watched{.until = host.clock->unix_time()};
    history.recorder = RecorderStatus();
    return answer_from({StoredHistory{history}, host.clock->unix_time()}, filter);
  }

  FakeHost host;
  Settings settings;
  std::string device = host.add_device("mlx5_0", "mlx5_core");
  std::string port = device + "/ports/1";
  std::optional<Node> node;
  mutable int lines = 0;
};

const auto kIsNotCritical = Not(StartsWith("CRITICAL"));

TEST_F(SamplerOfDeviceEvents, ALossWhileThePollsRestIsDatedByTheAlarm) {
  FakeKernelHooks hooks;
  hooks.has_alarm = true;
  Platform platform = host.platform();
  platform.attach_hooks = hooks.attacher();
  node.emplace(settings, std::stop_token(), platform);
  start_job(7);
  sample();
  EXPECT_FALSE(poll_asks_for_sample());
  host.clock->elapsed += std::chrono::seconds(10);
  const double lost_at = host.clock->unix_time();
  set_interface(true, 1);
  hooks.ring_alarm(host.clock->now());
  EXPECT_TRUE(poll_asks_for_sample());
  sample(1);
  EXPECT_THAT(events(),
              ElementsAre(testing::Field(&DeviceEvent::since, testing::DoubleNear(lost_at - 1, 0.001))));
  node.reset();
}

TEST_F(SamplerOfDeviceEvents, ALossBetweenTwoSamplesIsSetBesideTheJobThatItKilledAndNoLaterOne) {
  start_job(7);
  sample();
  EXPECT_FALSE(poll_asks_for_sample());
  const double last_seen_up = host.clock->unix_time();
  set_interface(true, 1);
  EXPECT_TRUE(poll_asks_for_sample());
  end_job(7);
  sample(1);
  ASSERT_THAT(events(), SizeIs(1));
  EXPECT_EQ(events()[0].since, last_seen_up);
  EXPECT_EQ(events()[0].until, last_seen_up + 2);

  start_job(8);
  const Report report = sample(180);
  EXPECT_THAT(
      findings(report),
      HasSubstr("Port 1 of mlx5_0 lost its link about 3 minutes ago, for at most 2 seconds. At about that "
                "time, Slurm job 7 was using the device."));
  EXPECT_THAT(findings(report, {.job = "8"}), Not(HasSubstr("lost its link")));
  EXPECT_THAT(check(), kIsNotCritical);
  EXPECT_THAT(findings(sample(900)), Not(HasSubstr("lost its link")));

  restart();
  EXPECT_THAT(why({.job = "7"}).device_events, SizeIs(1));
  EXPECT_FALSE(why({.job = "7"}).is_all_clear);
  EXPECT_THAT(why({.job = "8"}).notes.at(0), "No failure is recorded for Slurm job 8.");
}

TEST_F(SamplerOfDeviceEvents, AnInterfaceThatIsSetDownCountsOnlyUnderAJob) {
  sample();
  set_interface(false, 0);
  sample();
  set_interface(true, 0);
  start_job(7);
  sample();
  EXPECT_THAT(events(), IsEmpty());

  set_interface(false, 0);
  EXPECT_TRUE(poll_asks_for_sample());
  set_interface(true, 0);
  const Report report = sample();
  EXPECT_THAT(findings(report), HasSubstr("Its network interface had been set down."));
  EXPECT_EQ(report.devices.at(0).ports.at(0).history.value().link_downs, 1U);
}

TEST_F(SamplerOfDeviceEvents, AnOutageLastsUntilThePortIsActiveAgain) {
  start_job(7);
  sample();
  host.write(port + "/state", "1: DOWN");
  set_interface(true, 1);
  EXPECT_THAT(findings(sample()),
              AllOf(HasSubstr("is down."), HasSubstr("It lost its link about 15 seconds ago.")));
  EXPECT_FALSE(events().at(0).until);
  host.write(port + "/state", "4: ACTIVE");
  sample(60);
  EXPECT_EQ(events().at(0).until, host.clock->unix_time());
  EXPECT_FALSE(events().at(0).end_is_unknown);
}

TEST_F(SamplerOfDeviceEvents, AnOutageThatOutlastsARebootIsGivenNoLength) {
  start_job(7);
  sample();
  host.write(port + "/state", "1: DOWN");
  set_interface(true, 1);
  sample();
  host.write("proc/sys/kernel/random/boot_id", "second-boot\n");
  restart();
  sample(600);
  ASSERT_THAT(events(), SizeIs(1));
  EXPECT_TRUE(events()[0].end_is_unknown);
  EXPECT_THAT(why_text(why({.job = "7"}), {}), AllOf(HasSubstr("lost its link"), Not(HasSubstr("at most"))));
}

TEST_F(SamplerOfDeviceEvents, InfiniBandWithoutAnInterfaceGoesByTheAdaptersCountAndGivesItsLid) {
  host.write(port + "/link_layer", "InfiniBand");
  host.write(port + "/lid", "0x9");
  host.write(port + "/counters/link_downed", "4");
  EXPECT_THAT(report_metrics(sample()),
              HasSubstr(R"(port_address_info{device="mlx5_0",port="1",address="LID 9"} 1)"));
  host.write(port + "/lid", "0xa");
  EXPECT_EQ(sample(60).devices.at(0).ports.at(0).lid, 9U);
  host.write(port + "/counters/link_downed", "6");
  sample(60);
  ASSERT_THAT(events(), SizeIs(2));
  EXPECT_THAT(events()[0].added_addresses, ElementsAre("LID 10"));
  EXPECT_EQ(events()[1].count, 2U);
}

TEST_F(SamplerOfDeviceEvents, AnAddressThatChangesUnderAJobIsShownAndLeavesTheAllClear) {
  host.write(port + "/gids/0", "0000:0000:0000:0000:0000:ffff:cb00:7101");
  start_job(7);
  sample();
  host.write(port + "/gids/0", "0000:0000:0000:0000:0000:ffff:cb00:7105");
  sample();
  EXPECT_THAT(why_text(why({.job = "7"}), {}), HasSubstr("lost 203.0.113.1"));
  EXPECT_TRUE(why({.job = "7"}).is_all_clear);
}

TEST_F(SamplerOfDeviceEvents, APortThatFlapsKeepsAFewEntriesAndItsCount) {
  start_job(7);
  sample();
  for (int losses = 1; losses <= 40; ++losses) {
    set_interface(true, losses);
    sample(losses == 2 ? 86400 : 15);
  }
  ASSERT_THAT(events(), SizeIs(kMostAlikeDeviceEvents));
  uint64_t losses = 0;
  for (const DeviceEvent& event : events()) losses += event.count;
  EXPECT_EQ(losses, 40U);
  EXPECT_EQ(events().back().count, 1U);
  sample(8 * 86400);
  EXPECT_THAT(events(), IsEmpty());
}

TEST_F(SamplerOfDeviceEvents, AnAdapterThatLeavesTheBusIsCriticalUntilItIsBack) {
  sample();
  host.remove_device(0);
  EXPECT_THAT(check(), kIsNotCritical);  // So far it looks like an unloaded driver.
  leave_bus();
  EXPECT_EQ(
      check(),
      "CRITICAL: mlx5_0 went away, and has not come back. Its function 0000:01:00.0 left the PCI bus.\n");
  restart();
  EXPECT_THAT(report_metrics(sample(8 * 86400)),
              HasSubstr(R"(device_fault{device="mlx5_0",cause="device_removed"} 1)"));
  host.kernel->devices.clear();
  host.add_device("ibp1s0", "mlx5_core");
  EXPECT_THAT(check(), kIsNotCritical);
}

TEST_F(SamplerOfDeviceEvents, ADriverThatIsUnboundUnderAJobIsCriticalUntilARebootOrAnExclusion) {
  start_job(91);
  sample();
  host.remove_device(0);
  EXPECT_THAT(findings(sample()), AllOf(HasSubstr("mlx5_0 went away"), HasSubstr("Slurm job 91 was using")));
  EXPECT_THAT(check(), StartsWith("CRITICAL"));
  const History stored = node->history;

  settings.sampler.exclude = {"mlx5_0"};
  restart();
  EXPECT_THAT(check(), kIsNotCritical);
  settings.sampler.exclude.clear();
  node->history = stored;
  host.write("proc/sys/kernel/random/boot_id", "second-boot\n");
  restart();
  EXPECT_THAT(check(), kIsNotCritical);
}

TEST_F(SamplerOfDeviceEvents, ADriverThatIsUnloadedJustAfterTheLastJobIsNoFault) {
  start_job(7);
  sample();
  end_job(7);
  poll_asks_for_sample();
  host.remove_device(0);
  EXPECT_THAT(findings(sample()), IsEmpty());
  EXPECT_THAT(events().at(0).users, IsEmpty());
}

TEST_F(SamplerOfDeviceEvents, NorIsOneThatIsUnloadedBeforeAPollHasSeenTheJobEnd) {
  start_job(7);
  sample();
  end_job(7);
  host.remove_device(0);
  EXPECT_THAT(check(), kIsNotCritical);
  EXPECT_THAT(report_metrics(sample()), Not(HasSubstr("mlx5_0")));
}

TEST_F(SamplerOfDeviceEvents, AVfThatIsDestroyedUnderAJobIsToldToThatJobAndIsNoFault) {
  host.link(device + "/device/physfn", "../0000:00:00.0");
  start_job(7);
  sample();
  log_line(kFatalError);
  host.remove_device(0);
  leave_bus();
  EXPECT_THAT(check(), kIsNotCritical);
  EXPECT_THAT(why_text(why({.job = "7"}), {}), HasSubstr("mlx5_0 went away"));
}

TEST_F(SamplerOfDeviceEvents, ADeviceThatIsRenamedHasNotGoneEvenIfItsNewNameIsExcluded) {
  settings.sampler.exclude = {"storage*"};
  start_job(7);
  sample();
  for (const char* name : {"compute0", "storage0"}) {
    host.rename_device(0, name);
    sample();
  }
  EXPECT_THAT(events(), IsEmpty());
}

TEST_F(SamplerOfDeviceEvents, StoppedFirmwareIsOneEventThroughRestartsUntilItRecovers) {
  start_job(7);
  sample();
  log_line(kMissedHeartbeats);
  log_line(kCommandTimeout);
  EXPECT_EQ(check(),
            "CRITICAL: The firmware of mlx5_0 stopped. The kernels log has: devices health compromised - "
            "reached miss count.\n");
  EXPECT_THAT(why({.job = "7"}).device_events, SizeIs(1));
  restart();
  EXPECT_THAT(findings(sample(), {.job = "8"}),
              AllOf(HasSubstr("The firmware of mlx5_0 stopped"), Not(HasSubstr("job 7"))));
  EXPECT_THAT(check(3600), StartsWith("CRITICAL"));
  log_line("health recovery succeeded");
  EXPECT_THAT(check(), kIsNotCritical);
  restart();
  EXPECT_THAT(check(), kIsNotCritical);
  EXPECT_THAT(events(), SizeIs(1));
}

TEST_F(SamplerOfDeviceEvents, AnAgentThatGetsTheStateFolderLateDoesNotDoubleAFault) {
  log_line(kFatalError);
  sample();
  const History stored = node->history;
  log_line("firmware version: 20.39.1002");
  node.reset();
  sample();
  const History joined = continued(stored, node->history, host.clock->unix_time());
  ASSERT_THAT(joined.device_events, SizeIs(1));
  EXPECT_TRUE(joined.device_events[0].until);
}

TEST_F(SamplerOfDeviceEvents, OneLateCommandIsAWarningAndAMissedHeartbeatEndsOnceTheFirmwareAnswers) {
  sample();
  log_line(kCommandTimeout);
  EXPECT_THAT(findings(sample()), HasSubstr("did not answer a command in time"));
  EXPECT_THAT(check(), kIsNotCritical);
  log_line(kMissedHeartbeats);
  EXPECT_THAT(check(), StartsWith("CRITICAL"));
  EXPECT_THAT(check(600), StartsWith("CRITICAL"));
  EXPECT_THAT(check(600), kIsNotCritical);
}

TEST_F(SamplerOfDeviceEvents, ALateCommandLongAfterAMissedHeartbeatDoesNotMakeThatLast) {
  log_line(kMissedHeartbeats);
  node.reset();
  host.clock->elapsed += std::chrono::hours(700);
  log_line(kCommandTimeout);
  EXPECT_THAT(check(3600), kIsNotCritical);
}

TEST_F(SamplerOfDeviceEvents, ACommandFindsAnAdapterWhoseDriverGaveItUpAndRemovedItsDevice) {
  settings.sampler.keeps_running = false;
  host.link("sys/bus/pci/devices/0000:01:00.0", host.path("sys/devices/0000:01:00.0"));
  host.write("sys/module/mlx5_ib/refcnt", "0");
  log_line(kFatalError);
  host.remove_device(0);
  EXPECT_THAT(check(86400), StartsWith("CRITICAL: The firmware of 0000:01:00.0 stopped."));
  settings.sampler.exclude = {"mlx5_0"};
  node.reset();
  EXPECT_THAT(check(), kIsNotCritical);
}

TEST_F(SamplerOfDeviceEvents, ErrorCountersAreReadOnlyWhenAProcessWithUnreadRingsComesOrGoes) {
  const auto set_counter = [&](int value) {
    host.write(port + "/hw_counters/local_ack_timeout_err", std::to_string(value));
  };
  set_counter(5);
  start_job(7);
  sample();
  set_counter(8);
  sample(120);
  EXPECT_THAT(events(), IsEmpty());
  end_job(7);
  sample();
  set_counter(20);
  start_job(8);
  sample();
  end_job(8);
  sample();

  ASSERT_THAT(events(), SizeIs(1));
  EXPECT_EQ(events()[0].count, 3U);
  const WhyAnswer answer = why({.job = "7"});
  EXPECT_THAT(answer.failures, IsEmpty());
  EXPECT_FALSE(answer.is_all_clear);
  EXPECT_THAT(why_text(answer, {}), HasSubstr("The error counters of port 1 of mlx5_0 rose by 3"));
  EXPECT_TRUE(why({.job = "8"}).is_all_clear);
}

TEST(DeviceEvents, AUserIsToldOfNoOtherTenant) {
  const History history{.device_events = {{.device = "mlx5_0",
                                           .users = {{.owner = {.slurm_job_id = "7"}, .uid = 1000},
                                                     {.owner = {.slurm_job_id = "8"}, .uid = 1001}}}}};
  const auto only_job_7 = ElementsAre(testing::Field(&DeviceUser::uid, 1000U));
  EXPECT_THAT(own_part_of(history, 1000).device_events.at(0).users, only_job_7);
  EXPECT_THAT(device_events_for({.job = "7"}, history.device_events, {}).at(0).users, only_job_7);
}

TEST(DeviceEvents, DevicesThatComeAndGoDoNotPushOutWhatBefellAJob) {
  std::vector<DeviceEvent> events{{.device = "mlx5_0", .users = {{}}}};
  for (int number = 0; number < 300; ++number)
    events.push_back({.change = DeviceChange::Removed, .device = fmt::format("rxe{}", number)});
  EXPECT_THAT(take_excess(events), SizeIs(101));
  EXPECT_EQ(events.front().device, "mlx5_0");
}

TEST(FirmwareLines, EachDriversFaultsAndStartsAreToldApart) {
  const std::pair<std::string_view, std::optional<FirmwareState>> cases[] = {
      {"mlx5_core.sf mlx5_core.sf.2: poll_health:810:(pid 0): Fatal error 3 detected", FirmwareState::Failed},
      {"mlx5_core 0000:41:00.0: mlx5_health_try_recover:340:(pid 9): health recovery failed",
       FirmwareState::Failed},
      {"mlx5_core 0000:41:00.0: firmware version: 20.39.1002", FirmwareState::Started},
      {"mlx5_core 0000:41:00.0: Live patch updated firmware version: 20.39.1002", std::nullopt},
      {"mlx5_core 0000:41:00.0: wait_func:1151:(pid 7): cmd[0]: NOP(0x80d) recovered after timeout",
       std::nullopt},
      {"mlx4_core 0000:41:00.0: Internal error detected:", FirmwareState::Failed},
      {"mlx4_core 0000:41:00.0: command 0x49 timed out (go bit not cleared)", FirmwareState::Late},
      {"mlx4_core 0000:41:00.0: device was reset successfully", std::nullopt},
      {"mlx4_core 0000:41:00.0: mlx4_restart_one was ended, ret=-5", FirmwareState::Failed},
      {"mlx4_core 0000:41:00.0: mlx4_restart_one was ended, ret=0", FirmwareState::Started},
      {"mlx5_core[77]: segfault at 0 Fatal error 1 detected", std::nullopt},
      {"nvme 0000:41:00.0: Fatal error 1 detected", std::nullopt},
  };
  for (const auto& [line, want] : cases) {
    const auto notice = parse_firmware_line(line);
    EXPECT_EQ(notice ? std::optional(notice->state) : std::nullopt, want) << line;
  }
}

}  // namespace
}  // namespace verbscope
