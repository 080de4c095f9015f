#include "analysis/findings/findings.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

// Each as "ID: TEXT FIX".
std::vector<std::string> findings_in(const Scene& scene) {
  std::vector<std::string> lines;
  for (const Finding& finding : findings_of(scene.report()))
    lines.push_back(std::string(name_of(finding.id)) + ": " + finding.text + " " + finding.fix.sentence());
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
  EXPECT_THAT(findings_in(scene),
              ElementsAre(AllOf(StartsWith("near_wall"), HasSubstr("opened only 14 more times"),
                                HasSubstr("holder is job1, with 880"),
                                HasSubstr("mlxconfig -d 0000:04:00.0 set LOG_BAR_SIZE=4")),
                          StartsWith("idle_contexts: 880 contexts"), StartsWith("many_contexts")));
}

TEST(Findings, RefusalsSayThatTheLimitMayBeLower) {
  Scene scene;
  scene.device("mlx5_0").firmware.value().refusals[Resource::Uar] = 3;
  EXPECT_THAT(findings_in(scene), ElementsAre(AllOf(HasSubstr("refused 3 UARs"),
                                                    HasSubstr("may be below the one that the BAR"))));
}

TEST(Findings, RefusalsThatAnAgentHasRecordedAtTheLimitRaiseNoDoubtAndNoSecondWarning) {
  Scene scene;
  scene.device("mlx5_0").firmware.value().refusals[Resource::Uar] = 3;
  scene.history = {.events = {{.device = "mlx5_0", .cause = "uar", .used = 1020}},
                   .recorder = RecorderStatus()};
  const Finding refusals = findings_of(scene.report()).at(1);
  EXPECT_EQ(refusals.severity, Severity::Info);
  EXPECT_EQ(refusals.text, "The firmware of mlx5_0 has refused 3 UARs since its driver was loaded.");
}

TEST(Findings, TheRefusalsOfCalibrateAreNoTrouble) {
  Scene scene;
  scene.open(1, "mlx5_0", {.qps = 1});
  scene.device("mlx5_0").firmware.value().refusals[Resource::Uar] = 1;
  scene.device("mlx5_0").seconds_since_calibration = 5;
  EXPECT_THAT(findings_in(scene), IsEmpty());

  scene.device("mlx5_0").seconds_since_calibration.reset();
  scene.policy.limits.emplace_back().limits[Resource::Uar] = 1000;
  const Finding later = findings_of(scene.report()).at(0);
  EXPECT_EQ(std::pair(later.id, later.severity), std::pair(FindingId::FirmwareRefusals, Severity::Info));
  EXPECT_THAT(later.text, testing::Not(HasSubstr("calibrate")));
}

TEST(Findings, PastRefusalsAskForRoomOnlyWhereItMayBeLacking) {
  Scene scene;
  scene.device("mlx5_0").firmware.value().refusals[Resource::Uar] = 1;
  const auto asks_for_room = [&] { return findings_of(scene.report()).at(0).fix.for_user.has_value(); };
  scene.open(1, "mlx5_0", {.qps = 1});
  EXPECT_FALSE(asks_for_room());
  for (Pid pid = 2; pid <= 100; ++pid) scene.open(pid, "mlx5_0", {.qps = 1});
  EXPECT_TRUE(asks_for_room());
}

TEST(Findings, ASmallBarIsAWarningOnlyOnceHalfOfItIsUsed) {
  Scene scene;
  scene.device("mlx5_0").identity.bar_bytes = {kMiB};
  const Finding unused = findings_of(scene.report()).at(0);
  EXPECT_EQ(std::pair(unused.id, unused.severity), std::pair(FindingId::SmallBar, Severity::Info));
  EXPECT_THAT(unused.fix.text, StartsWith("None is needed for now"));

  for (Pid pid = 1; pid <= 70; ++pid) scene.open(pid, "mlx5_0", {.qps = 1});
  const Finding used = findings_of(scene.report()).at(0);
  EXPECT_EQ(std::pair(used.id, used.severity), std::pair(FindingId::SmallBar, Severity::Warning));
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

TEST(Findings, NoNameLeadsACommandToAnotherFileOrOrder) {
  const auto command_for = [](const DebugSwitch& on) {
    Scene scene;
    scene.snapshot.debug_switches = {on};
    return findings_of(scene.report()).at(0).fix.command;
  };
  EXPECT_EQ(command_for({"mlx4_core", "debug_level"}),
            "echo 0 > /sys/module/mlx4_core/parameters/debug_level");
  EXPECT_EQ(command_for({"mlx4_core", "x; reboot"}), "");
  EXPECT_EQ(command_for({"../../etc", "debug_level"}), "");
  EXPECT_EQ(command_for({"a'; reboot; '", "dynamic_debug"}), "");

  Scene scene;
  scene.open(1, "rxe0");
  scene.join(1, "/../elsewhere");
  scene.snapshot.cgroups = {{"/../elsewhere", {{"rxe0", Quota{1, 1}, {}}}}};
  EXPECT_EQ(findings_of(scene.report()).at(0).fix.command, "");
}

TEST(Findings, APciAddressIsOneWordOfItsCommand) {
  Scene scene;
  scene.device("mlx5_0").identity.bar_bytes = {kMiB};
  scene.device("mlx5_0").identity.pci_address = "0; reboot #'";
  EXPECT_EQ(findings_of(scene.report()).at(0).fix.command,
            R"(mlxconfig -d '0; reboot #'\''' set PF_LOG_BAR_SIZE=5)");
}

Finding finding_for(Collector collector, ErrorKind kind) {
  Scene scene;
  scene.snapshot.problems = {{collector, "rxe0 queues", kind, "it broke", "rxe0"}};
  return findings_of(scene.report()).at(0);
}

// A new collector needs a row here, and so a thought about what helps when it cannot be read.
TEST(Findings, EverySourceThatCannotBeReadHasAFix) {
  struct Wanted {
    std::string if_absent;
    std::string if_denied;
  };
  const Wanted of_device{"None is needed if the device", "CAP_DAC_READ_SEARCH"};
  const std::map<std::string_view, Wanted> wanted{
      {"sysfs", {"--path.sysfs", "CAP_DAC_READ_SEARCH"}},
      {"procfs", {"--path.procfs", "CAP_SYS_PTRACE"}},
      {"netlink", {"--no-collector.netlink", "CAP_SYS_ADMIN"}},
      {"verbs", {"`modprobe ib_uverbs`", "/dev/infiniband"}},
      {"debugfs", {"`mount -t debugfs none /sys/kernel/debug`", "CAP_DAC_READ_SEARCH"}},
      {"cgroup", {"--no-collector.cgroup", "CAP_DAC_READ_SEARCH"}},
      {"pods", {"--path.pod-logs", "CAP_DAC_READ_SEARCH"}},
      {"kernel_log", {"--path.kernel-log", "CAP_SYSLOG"}},
      {"ports", of_device},
      {"debug_switches", of_device},
      {"counters", of_device},
      {"qp_states", of_device},
      {"objects", {"--no-collector.objects", "Run as root"}},
      {"failures", {"--no-collector.failures", "Run as root"}}};
  for (const CollectorInfo& collector : kCollectors) {
    SCOPED_TRACE(collector.name);
    ASSERT_TRUE(wanted.contains(collector.name));
    const auto& [if_absent, if_denied] = wanted.at(collector.name);
    EXPECT_THAT(finding_for(collector.id, ErrorKind::Absent).fix.sentence(), HasSubstr(if_absent));
    EXPECT_THAT(finding_for(collector.id, ErrorKind::Denied).fix.sentence(), HasSubstr(if_denied));
  }
}

TEST(Findings, AProblemNamesItsDeviceItsEffectAndAFixThatSuitsItsCause) {
  const Finding stuck = finding_for(Collector::Debugfs, ErrorKind::Stuck);
  EXPECT_EQ(stuck.device, "rxe0");
  EXPECT_EQ(stuck.severity, Severity::Warning);
  EXPECT_THAT(stuck.text, AllOf(HasSubstr("it broke"), HasSubstr("refusals")));
  EXPECT_THAT(stuck.fix.text, HasSubstr("hung adapter"));
  EXPECT_THAT(finding_for(Collector::Debugfs, ErrorKind::Malformed).fix.text, HasSubstr("Reload the driver"));
  EXPECT_THAT(finding_for(Collector::Sysfs, ErrorKind::Malformed).fix.text, HasSubstr("report it"));
  EXPECT_THAT(finding_for(Collector::Sysfs, ErrorKind::Io).fix.text, HasSubstr("dmesg"));
  EXPECT_THAT(finding_for(Collector::Debugfs, ErrorKind::Budget).fix.text,
              HasSubstr("sample.firmware_commands"));
  EXPECT_EQ(finding_for(Collector::Verbs, ErrorKind::Deferred).severity, Severity::Info);
}

}  // namespace
}  // namespace verbscope
