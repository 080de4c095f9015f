#include "agent/fleet/slurm.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "base/files.h"
#include "base/hostlist.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

// The stand-ins for Slurm's commands print their rows whatever is asked, and note each call.
class Slurm : public testing::Test {
 protected:
  Slurm() {
    set_variable("PATH", tree_.path());
    for (const char* name : {"sacct", "squeue", "sinfo"}) prints(name, "");
  }
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
  ~Slurm() override {
    for (const auto& [name, value] : before_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set_variable(const std::string& name, const std::string& value) {
    const char* old = getenv(name.c_str());
    before_.emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>(old));
    setenv(name.c_str(), value.c_str(), 1);
  }
  // NOLINTEND(concurrency-mt-unsafe)

  void runs(const std::string& name, const std::string& script) {
    const std::string text = fmt::format("#!/bin/sh\nPATH=/usr/bin:/bin\necho {} \"$*\" >>{}\n{}\n", name,
                                         tree_.path("calls"), script);
    chmod(tree_.write(name, text).c_str(), 0755);
  }
  void prints(const std::string& name, const std::string& rows) {
    runs(name, "cat " + tree_.write(name + ".rows", rows));
  }
  void complains(const std::string& name, const std::string& text) {
    runs(name, "echo '" + text + "' >&2; exit 1");
  }
  std::string calls() const { return read_file(tree_.path("calls")).value_or(""); }

  // Each job as "IDS on NODES from START", or the error.
  static std::string found(const std::string& text, bool is_raw = false,
                           Duration patience = std::chrono::minutes(1)) {
    const auto jobs = find_slurm_jobs({text, is_raw, patience});
    if (!jobs) return error_of(jobs);
    std::vector<std::string> lines;
    for (const SlurmJob& job : *jobs)
      lines.push_back(
          fmt::format("{} on {} from {}", fmt::join(job.ids, " "), hostlist_text(job.nodes), job.start));
    return fmt::format("{}", fmt::join(lines, "; "));
  }

  static constexpr const char* kArray =
      "102|101_1|1000|50|60|70|FAILED|n1\n"
      "103|101_2|1000|50|61|70|FAILED|n2\n"
      "101|101_3|1000|50|62|70|CANCELLED by 0|n[1-2]\n";

  Tree tree_;
  std::map<std::string, std::optional<std::string>> before_;
};

TEST_F(Slurm, AJobThatHasEndedTakesOneCall) {
  prints("sacct", "4200|4200|1000|50|60|70|FAILED|n[01-03]\n");
  EXPECT_EQ(found("4200.0"), "4200 on n[01-03] from 60");
  EXPECT_THAT(calls(),
              AllOf(HasSubstr("--duplicates"), testing::EndsWith("--jobs=4200\n"), Not(HasSubstr("squeue"))));
}

TEST_F(Slurm, TasksAreFoundAsPeopleWriteThem) {
  prints("sacct", kArray);
  EXPECT_EQ(found("101"), "101 on n[1-2] from 62; 102 on n1 from 60; 103 on n2 from 61");
  EXPECT_EQ(found("101", true), "101 on n[1-2] from 62");
  EXPECT_EQ(found("101_1"), "102 on n1 from 60");
  EXPECT_EQ(found("101_[1,2%4]"), "102 on n1 from 60; 103 on n2 from 61");
  EXPECT_EQ(found("103, 101_2.batch,102"), "103 on n2 from 61; 102 on n1 from 60");
  EXPECT_EQ(found("102,101_9"), "absent: Slurm knows no job 101_9");
}

TEST_F(Slurm, PartsOfAHeterogeneousJobAreJobs) {
  prints("sacct", "42|42+0|1000|50|60|70|FAILED|n1\n43|42+1|1000|51|60|70|FAILED|g1\n");
  EXPECT_EQ(found("42"), "42 on n1 from 60; 43 on g1 from 60");
  EXPECT_EQ(found("42+1"), "43 on g1 from 60");
}

TEST_F(Slurm, ARequeuedJobHasAllItsRunsAndSluids) {
  prints("sacct",
         "7|7|1000|50|60|90000|NODE_FAIL|n[1-2]|s5K1KKYAYG5D00\n"
         "7|7|1000|90001|99000|99500|FAILED|n[2-3]|s5K1KKYAYG5E00\n");
  EXPECT_EQ(found("7"), "7 s5K1KKYAYG5D00 s5K1KKYAYG5E00 on n[1-3] from 60");
  EXPECT_EQ(found("s5K1KKYAYG5E00"), found("7"));
}

TEST_F(Slurm, OfIdsThatHaveWrappedOnlyTheLatestCounts) {
  prints("sacct", std::string(kArray) + "101|101|1000|900000|900001|900002|FAILED|m1\n");
  EXPECT_EQ(found("101"), "101 on m1 from 900001");
  prints("sacct", "7|7|1001|50|60|Unknown|RUNNING|old\n7|7|1000|900000|900001|900002|FAILED|new\n");
  EXPECT_EQ(found("7"), "7 on new from 900001");
}

TEST_F(Slurm, TasksThatWaitAreLeftOut) {
  prints("sacct",
         "102|101_1|1000|50|60|70|FAILED|n1\n101|101_[2-9]|1000|50|Unknown|Unknown|PENDING|None assigned\n");
  prints("squeue", "101|101_[2-9]|1000|50|9999|N/A|PENDING||\n");
  EXPECT_EQ(found("101"), "102 on n1 from 60");
  EXPECT_EQ(found("101_2"), "absent: job 101_2 has not started");
}

TEST_F(Slurm, ANameMeansTheLatestJobThatHasStarted) {
  prints("sacct", std::string("90|90|1000|10|11|12|FAILED|old\n") + kArray);
  prints("squeue", "110|110|1000|80|N/A|N/A|PENDING||\n");
  EXPECT_EQ(found("3d-sweep"), found("101"));
  EXPECT_THAT(calls(),
              HasSubstr(getuid() == 0 ? "--name=3d-sweep --starttime"
                                      : fmt::format("--name=3d-sweep --user={} --starttime", getuid())));
}

TEST_F(Slurm, ANameIsSoughtAsFarBackAsTheSiteAllows) {
  runs("sacct", R"(case $* in *-1days*) ;; *-90days*) echo 'sacct: error: Too wide of a date range' >&2 ;;
                   *other*) ;; *) echo '7|7|1000|50|60|70|FAILED|n1' ;; esac)");
  EXPECT_EQ(found("sweep"), "7 on n1 from 60");
  EXPECT_THAT(found("other"), StartsWith("absent: Slurm knows no recent job"));
}

TEST_F(Slurm, TheControllerStandsInForTheAccounting) {
  prints("squeue", "CLUSTER: lab\n7|7|1000|50|60|9999|RUNNING|n[1-2]|\n");
  EXPECT_EQ(found("7"), "7 on n[1-2] from 60");
  prints("sacct", "7|7|1000|50|Unknown|Unknown|PENDING|None assigned\n");
  EXPECT_EQ(found("7"), "7 on n[1-2] from 60");
  complains("sacct", "Slurm accounting storage is disabled");
  EXPECT_EQ(found("7"), "7 on n[1-2] from 60");
  complains("squeue", "slurm_load_jobs error: Invalid job id specified");
  EXPECT_THAT(found("7"), AllOf(StartsWith("absent: Slurm's controller"), HasSubstr("storage is disabled")));
}

TEST_F(Slurm, TheControllerAloneDoesNotKnowWhenARequeuedJobBegan) {
  prints("squeue", "7|7|1000|80|90|9999|RUNNING|n3|1|s5K1KKYAYG5E00|\n");
  EXPECT_EQ(found("7"), "7 s5K1KKYAYG5E00 on n3 from 0");
  EXPECT_TRUE(value_of(find_slurm_jobs({"7", false, std::chrono::minutes(1)})).at(0).lacks_earlier_runs);
  prints("sacct", "7|7|1000|50|60|80|REQUEUED|n1\n");
  EXPECT_EQ(found("7"), "7 s5K1KKYAYG5E00 on n[1,3] from 60");
  EXPECT_EQ(value_of(find_slurm_jobs({"7", false, std::chrono::minutes(1)})).at(0).last_start, 90);
}

TEST_F(Slurm, SomeOfACompletingJobsNodesAreNotTakenForAll) {
  prints("squeue", "7|7|1000|50|60|70|COMPLETING|n2|\n");
  EXPECT_THAT(found("7"), HasSubstr("job 7 is completing"));
  prints("sacct", "7|7|1000|50|60|Unknown|RUNNING|n[1-2]\n");
  EXPECT_EQ(found("7"), "7 on n[1-2] from 60");
}

TEST_F(Slurm, AnEpilogKnowsItsOwnJobWithoutACall) {
  set_variable("SLURM_SCRIPT_CONTEXT", "epilog_slurmd");
  set_variable("SLURM_JOB_ID", "7");
  set_variable("SLURM_JOB_NODELIST", "n[1-2]");
  set_variable("SLURM_JOB_START_TIME", "60");
  set_variable("SLURM_JOB_SLUID", "s5K1KKYAYG5D00");
  EXPECT_EQ(found("7", true), "7 s5K1KKYAYG5D00 on n[1-2] from 60");
  EXPECT_EQ(calls(), "");
  EXPECT_EQ(found("8", true), "absent: Slurm knows no job 8");
}

TEST_F(Slurm, AReleaseWithoutSluidsIsAskedAgain) {
  runs(
      "sacct",
      R"(case $* in *SLUID*) echo 'sacct: error: Invalid field requested: "OriginalSLUID"' >&2; exit 1 ;; esac
                   echo '7|7|1000|50|60|70|FAILED|n1')");
  EXPECT_EQ(found("7"), "7 on n1 from 60");
}

TEST_F(Slurm, TheUsersFormatsDoNotReachTheCommands) {
  for (const char* name : {"SACCT_FORMAT", "SQUEUE_USERS", "SLURM_TIME_FORMAT", "SLURM_CONF"})
    set_variable(name, "mine");
  complains("sacct", "'\"$SACCT_FORMAT,$SQUEUE_USERS,$SLURM_TIME_FORMAT,$SLURM_CONF\"'");
  EXPECT_THAT(found("7"), HasSubstr("\",,%s,mine\""));
}

TEST_F(Slurm, IsUnavailableWhereNoCommandAnswers) {
  complains("sacct", "sacct: fatal: Could not establish a configuration source\x1b");
  tree_.remove("squeue");
  EXPECT_EQ(
      found("7"),
      "unavailable: Slurm cannot be asked: sacct says \"Could not establish a configuration source\\x1b\", "
      "and squeue is not on the PATH");
  runs("sacct", "exec sleep 600");
  EXPECT_THAT(found("name", false, std::chrono::milliseconds(50)), HasSubstr("sacct did not answer in time"));
  runs("sacct", "exec yes");
  EXPECT_THAT(found("7"), HasSubstr("sacct printed more than 32 MiB"));
}

TEST_F(Slurm, WhatIsNoJobIsRefusedWithoutACall) {
  for (const char* text :
       {"", ",", "0", "99999999999", "101_[3-1]", "101_[1", "a\nb", "it's", "1_[0-99999999]"})
    EXPECT_THAT(found(text), StartsWith("malformed: ")) << text;
  EXPECT_EQ(calls(), "");
}

TEST_F(Slurm, ANodeThatIsNoHostIsRefused) {
  prints("sacct", "7|7|1000|50|60|70|FAILED|n1/x\n");
  EXPECT_THAT(found("7"), HasSubstr("has a name that is no host's"));
}

TEST_F(Slurm, TargetsHaveSlurmsAddressesOrElseTheNames) {
  prints("sinfo", "n1|host1|192.0.2.1|\nn1|host1|192.0.2.1|\nn2|n2|n2|\nn3|a/b|(null)|\nother|x|x|\n");
  std::vector<std::string> lines;
  for (const Target& target :
       targets_of({{{"7"}, {"n1", "n2"}}, {{"8", "s"}, {"n2", "n3", "n4"}}}, std::chrono::minutes(1)))
    lines.push_back(
        fmt::format("{} {} {} {}", target.node, target.host, target.address, fmt::join(target.jobs, ",")));
  EXPECT_THAT(lines, ElementsAre("n1 host1 192.0.2.1 7", "n2 n2  7,8,s", "n3 n3  8,s", "n4 n4  8,s"));
  EXPECT_THAT(calls(), testing::EndsWith("--nodes=n[1-4]\n"));
}

}  // namespace
}  // namespace verbscope
