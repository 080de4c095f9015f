#include "analysis/causes/causes.h"
#include "analysis/findings/device_event_text.h"
#include "analysis/findings/findings.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

TEST(Fixes, MemlockAdviceIsForWhatStartedTheProcess) {
  const std::string id(64, 'a');
  const std::vector<std::pair<std::string, const char*>> cases{
      {"/system.slice/docker-" + id + ".scope", "docker run --ulimit memlock=-1"},
      {"/docker/" + id, "--cap-add IPC_LOCK"},
      {"/system.slice/docker-" + id + ".scope/system.slice/app.service", "docker run"},
      {"/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" + id + ".scope/container",
       "podman run --ulimit"},
      {"/kubepods.slice/kubepods-pod0f8fad5b_d9cb_469f_a165_70867728950e.slice/docker-" + id + ".scope",
       "securityContext"},
      {"/system.slice/slurmstepd.scope/job_7/step_0", "PropagateResourceLimitsExcept"},
      {"/system.slice/nerdctl-" + id + ".scope", "nerdctl run --ulimit memlock=-1"},
      {"/system.slice/htcondor/condor_var_lib_condor_execute_slot1_23@node1", "condor.service"},
      {"/pbs_jobs.service/jobid/4001.head", "limits.pbs_mom"},
      {"/system.slice/docker.service", "systemctl edit docker.service"},
      {"/user.slice/user-1000.slice/user@1000.service/app.slice/train.service", "systemctl --user edit"},
      {"/system.slice/a;b.service", "systemctl edit 'a;b.service'"},
      {"/user.slice/user-1000.slice/session-3.scope", "`ulimit -l unlimited`"},
  };
  for (const auto& [cgroup, advice] : cases) {
    Scene scene;
    scene.open(1, "rxe0");
    scene.join(1, cgroup);
    scene.process(1).limits.value().memlock_bytes = 8 * kMiB;
    const auto findings = findings_of(scene.report());
    ASSERT_THAT(findings, SizeIs(1)) << cgroup;
    EXPECT_THAT(findings[0].fix.sentence(), HasSubstr(advice)) << cgroup;
  }
}

TEST(Fixes, AContainerIsNeverToldToChangeWhatOnlyItsHostCan) {
  const auto fix = [](LimitKind kind) {
    return limit_fix({.kind = kind, .cgroup = "/job", .quota = Quota{100, 100}}, {}, {}, Launcher::Docker)
        .sentence();
  };
  EXPECT_THAT(fix(LimitKind::OpenFiles), HasSubstr("docker run --ulimit nofile=200:200"));
  EXPECT_THAT(fix(LimitKind::MapCount), HasSubstr("On the host"));
  EXPECT_THAT(fix(LimitKind::Memory), HasSubstr("--memory"));
}

std::vector<Fix> fixes_of_every_cause() {
  std::vector<Fix> fixes;
  for (const char* cause : {"",
                            "uar",
                            "device",
                            "cgroup_handles",
                            "cgroup_objects",
                            "memlock",
                            "open_files",
                            "map_count",
                            "memory",
                            "gid_index",
                            "peer_gid",
                            "no_route",
                            "peer_unreachable",
                            "link_down",
                            "mtu",
                            "retries_exceeded",
                            "receiver_not_ready",
                            "remote_error",
                            "local_error",
                            "rejected",
                            "address_in_use",
                            "device_removed",
                            "firmware_fault",
                            "gpu_memory",
                            "no_device"}) {
    for (size_t launcher = 0; launcher < kLauncherNames.size(); ++launcher) {
      for (const char* driver : {"mlx4", "mlx5", "hfi1", "irdma"}) {
        fixes.push_back(
            failure_fix({.owner = {.unit = "a.service"},
                         .launcher = static_cast<Launcher>(launcher),
                         .device = "mlx5_0",
                         .resource = "qp",
                         .cause = cause,
                         .used = 100,
                         .limit = 100,
                         .cgroup = "/job",
                         .identity = Identity{.driver = driver, .bar_bytes = {kMiB, kMiB, kMiB}}}));
      }
    }
  }
  for (size_t change = 0; change < kDeviceChangeNames.size(); ++change)
    fixes.push_back(device_event_fix({.change = static_cast<DeviceChange>(change)}));
  return fixes;
}

TEST(Fixes, AnOrdinaryUserIsGivenNoStepThatTakesPrivilegesAndOneLineToPassOn) {
  constexpr size_t kColumnsOfALine = 69;
  const auto takes_privileges = testing::ContainsRegex(
      "mlxconfig|slurm\\.conf|systemctl|sysctl|modprobe|qconf|dmesg|sminfo|/etc/|/sys/|[Dd]rain|As "
      "root|Service\\]");
  for (const Fix& fix : fixes_of_every_cause()) {
    EXPECT_THAT(fix.for_user ? fix.for_user->own : fix.sentence(), Not(takes_privileges));
    if (!fix.for_user) continue;
    EXPECT_THAT(fix.for_user->request, SizeIs(AllOf(testing::Gt(0U), testing::Le(kColumnsOfALine))));
  }
}

TEST(Fixes, NoSentenceGoesOnAfterItsCommand) {
  for (const Fix& fix : fixes_of_every_cause())
    EXPECT_TRUE(fix.remark.empty() || fix.remark.starts_with('.')) << fix.sentence();
}

TEST(Fixes, UnderALowHardLimitAUserIsToldToRegisterLessAndTheAdministratorGetsTheSetting) {
  const auto for_user = [](Launcher launcher, uint64_t hard) {
    return failure_fix({.launcher = launcher,
                        .cause = "memlock",
                        .used = 56 * kMiB,
                        .limit = 64 * kMiB,
                        .facts = {{"hard_limit", hard}}})
        .for_user.value();
  };
  for (const auto& [launcher, setting] : {std::pair(Launcher::Slurm, "`LimitMEMLOCK=infinity` in slurmd"),
                                          std::pair(Launcher::Shell, "`* - memlock unlimited`"),
                                          std::pair(Launcher::Kubernetes, "`LimitMEMLOCK=infinity`")}) {
    const UserFix fix = for_user(launcher, 64 * kMiB);
    EXPECT_THAT(fix.own, AllOf(StartsWith("Register less"), Not(HasSubstr("ulimit"))));
    EXPECT_THAT(fix.request, HasSubstr(setting));
  }
  EXPECT_THAT(for_user(Launcher::Slurm, 100 * kMiB).own, HasSubstr("`ulimit -l 102400`"));
  EXPECT_THAT(
      failure_fix({.launcher = Launcher::Slurm, .cause = "open_files", .limit = 64}).for_user.value().request,
      HasSubstr("`LimitNOFILE=128` in slurmd"));
}

TEST(Fixes, NothingIsToBeFreedOnADeviceThatHasRoomAgainOrIsIdle) {
  const Event failure{.device = "mlx4_0",
                      .cause = "uar",
                      .used = 896,
                      .limit = 896,
                      .identity = Identity{.driver = "mlx4", .bar_bytes = {kMiB, kMiB, 8 * kMiB}}};
  const auto report_with = [](int contexts) {
    Scene scene;
    scene.open(1, "mlx4_0", {}, contexts);
    return scene.report();
  };
  const auto frees = testing::ContainsRegex("largest holder|[Ff]ree (UARs|doorbell|its)");
  EXPECT_THAT(present_fix(failure, report_with(890)).text, frees);
  const Fix with_room = present_fix(failure, report_with(4));
  EXPECT_THAT(with_room.text, AllOf(HasSubstr("room now"), Not(frees)));
  EXPECT_THAT(with_room.for_user.value().request, Not(frees));
  const Fix on_idle =
      limit_fix({LimitKind::Uar, "mlx4_0", Resource::Uar, "", Quota{1000, 896}}, report_with(0));
  EXPECT_THAT(on_idle.text, Not(frees));
  EXPECT_THAT(on_idle.command, HasSubstr("LOG_BAR_SIZE"));
}

TEST(Fixes, TheSuggestedBarIsNeverBelowTheDefaultNorAboveWhatIsKnownToWork) {
  const auto fix = [](uint64_t bar_mib, uint64_t factor) {
    return failure_fix({.count = 0,
                        .cause = "uar",
                        .used = 100 * factor,
                        .limit = 100,
                        .identity = Identity{.driver = "mlx5",
                                             .pci_address = "0000:3b:00.0",
                                             .function = "pf",
                                             .bar_bytes = {bar_mib * kMiB}}});
  };
  EXPECT_EQ(fix(1, 2).command, "mlxconfig -d 0000:3b:00.0 set PF_LOG_BAR_SIZE=5");
  EXPECT_THAT(fix(32, 3).command, testing::EndsWith("=7"));
  EXPECT_THAT(fix(32, 1000).sentence(),
              AllOf(StartsWith("First free UARs"), HasSubstr("=8`"), HasSubstr("may still be too small")));
  EXPECT_EQ(fix(256, 2).command, "");
}

}  // namespace
}  // namespace verbscope
