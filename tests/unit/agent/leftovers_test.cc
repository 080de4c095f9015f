#include "agent/commands/check.h"
#include "analysis/usage/owner.h"

#include <fmt/core.h>

#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_host.h"

namespace verbscope {
namespace {

class Leftovers : public testing::Test {
 protected:
  static constexpr Pid kHolder = 500;
  static constexpr uint32_t kUser = 1000;

  static std::string in_slurm(const std::string& path) { return "/system.slice/slurmstepd.scope/" + path; }

  void start(Pid pid, const std::string& comm, const std::string& cgroup, Pid parent = 1) const {
    host.start(pid, comm, 0, cgroup);
    host.write(fmt::format("proc/{}/comm", pid), comm + "\n");
    host.write(fmt::format("proc/{}/stat", pid),
               fmt::format("{} ({}) S {} 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 100 0\n", pid, comm, parent));
  }

  void start_slurmd() const { start(10, "slurmd", "/system.slice/slurmd.service"); }

  void start_holder(const std::string& cgroup, Pid parent = 1) {
    start(kHolder, "rank", cgroup, parent);
    const Process facts{
        .pid = kHolder, .start_ticks = 100, .comm = "rank", .uid = kUser, .cgroups = {cgroup}};
    report.processes = {{.facts = facts, .owner = owner_of(facts, {})}};
  }

  bool is_leftover(bool has_no_jobs = true) const {
    return find_leftovers(report, host.path("proc"), has_no_jobs).contains(kHolder);
  }

  FakeHost host;
  Report report;
};

TEST_F(Leftovers, AProcessInNoJobIsOneOnlyOnANodeThatIsKnownToHaveNoJob) {
  start_slurmd();
  for (const char* cgroup : {"/user.slice/user-1000.slice/session-4.scope", "/system.slice/ssh.service",
                             "/system.slice/docker-0123abcd.scope", "/docker/0123abcd"}) {
    start_holder(cgroup);
    EXPECT_FALSE(is_leftover(false)) << cgroup;
    EXPECT_TRUE(is_leftover(true)) << cgroup;
  }
}

TEST_F(Leftovers, ARunOfCalibrateIsNone) {
  start_holder("/user.slice/user-1000.slice/session-4.scope");
  report.processes.front().facts.comm = kOwnComm;
  EXPECT_FALSE(is_leftover());
}

TEST_F(Leftovers, AJobHasEndedWhenItsLastSlurmstepdHas) {
  const std::pair<std::string, std::string> jobs[] = {
      {in_slurm("job_7/step_0/user/task_0"), in_slurm("job_7/step_extern/slurm")},
      {in_slurm("s5K1KKYAYG5D00/step_0/user/task_0"), in_slurm("s5K1KKYAYG5D00/step_0/slurm")},
      {"/slurm/uid_1000/job_7/step_0", "/slurm/uid_1000/job_7"}};
  start_slurmd();
  start(30, "slurmstepd", in_slurm("job_8/step_0/slurm"));
  for (const auto& [of_task, of_daemon] : jobs) {
    start_holder(of_task);
    start(20, "slurmstepd", of_daemon);
    EXPECT_FALSE(is_leftover()) << of_task;
    host.remove("proc/20");
    EXPECT_TRUE(is_leftover(false)) << of_task;
  }
}

TEST_F(Leftovers, NoJobIsKnownToHaveEndedWhereSlurmCannotBeSeen) {
  start_holder(in_slurm("job_7/step_0/user/task_0"));
  EXPECT_FALSE(is_leftover());
}

TEST_F(Leftovers, NeitherPodsNorJobsOfOtherSchedulersAre) {
  start_slurmd();
  for (const char* cgroup : {"/kubepods/pod0123456789abcdef0123456789abcdef/main", "/torque/4464.head"}) {
    start_holder(cgroup);
    EXPECT_FALSE(is_leftover()) << cgroup;
  }
}

TEST_F(Leftovers, WhatSlurmRunsWithoutACgroupForTheJobIsNone) {
  start_slurmd();
  start_holder("/system.slice/slurmd.service");
  EXPECT_FALSE(is_leftover());

  start(20, "slurmstepd", "/system.slice/slurmd.service");
  start(21, "sh", "/elsewhere", 20);
  start_holder("/elsewhere", 21);
  EXPECT_FALSE(is_leftover());
  start(21, "sh", "/elsewhere");
  EXPECT_TRUE(is_leftover());
  host.remove("proc/21");
  EXPECT_FALSE(is_leftover()) << "its parent cannot be read";
}

TEST_F(Leftovers, AProcessThatHasGoneSinceTheReportIsNone) {
  start_holder("/");
  host.start(kHolder, "successor", 0, "/", 200);
  EXPECT_FALSE(is_leftover());
  host.remove(fmt::format("proc/{}", kHolder));
  EXPECT_FALSE(is_leftover());
}

}  // namespace
}  // namespace verbscope
