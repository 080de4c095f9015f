#include "analysis/history/workloads.h"

#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

// Each job is one process with so many QPs. Returns whether the history changed.
bool follow_jobs(History& history, const std::map<Pid, uint64_t>& qps_by_job) {
  Scene scene;
  scene.open(9999, "rxe0", {.qps = 1});
  for (const auto& [job, qps] : qps_by_job) {
    scene.open(job, "rxe0", {.qps = qps});
    scene.join(job, "/slurm/uid_1/job_" + std::to_string(job));
  }
  return follow_workloads(history, scene.snapshot, scene.report(), {});
}

Count peak_qps(const History& history, const std::string& id) {
  const auto peaks = peaks_of_job(history, id);
  return peaks.empty() ? std::nullopt : Count(find_by(peaks, &JobPeak::figure, "qp")->most);
}

TEST(JobPeaks, APeakOutlastsItsMomentAndItsJob) {
  History history;
  EXPECT_FALSE(follow_jobs(history, {}));
  EXPECT_TRUE(follow_jobs(history, {{1, 4}}));
  EXPECT_TRUE(follow_jobs(history, {{1, 9}}));
  EXPECT_FALSE(follow_jobs(history, {{1, 2}}));
  EXPECT_FALSE(follow_jobs(history, {}));
  ASSERT_THAT(history.workloads, SizeIs(1));
  EXPECT_THAT(history.workloads[0].peaks,
              testing::IsSupersetOf({JobPeak{"rxe0", "qp", 9, 100'000}, JobPeak{"", "processes", 1, {}}}));
}

TEST(JobPeaks, AnArraysIdGivesTheHighestOfItsTasks) {
  const History history{
      .workloads = {{.owner = {.batch_job_id = "4464[1].head"}, .peaks = {{"rxe0", "qp", 900}}},
                    {.owner = {.batch_job_id = "4464[2].head"}, .peaks = {{"rxe0", "qp", 3}}}}};
  EXPECT_EQ(peak_qps(history, "4464"), 900U);
  EXPECT_EQ(peak_qps(history, "4464[2]"), 3U);
}

TEST(JobPeaks, JobsThatEndedFirstGiveWayAndARunningOneNever) {
  History history;
  follow_jobs(history, {{1, 9}});
  for (Pid job = 2; job <= kMostJobsWithPeaks + 3; ++job) follow_jobs(history, {{1, 1}, {job, 3}});
  EXPECT_THAT(history.workloads, SizeIs(kMostJobsWithPeaks + 2));
  EXPECT_EQ(peak_qps(history, "1"), 9U);
  EXPECT_EQ(peak_qps(history, "2"), std::nullopt);
  EXPECT_EQ(peak_qps(history, "3"), 3U);
}

TEST(JobPeaks, ThoseOfASlotGoWithItsUser) {
  History history{
      .workloads = {{.owner = {.batch_job_id = "slot1_1"}, .uid = 1, .peaks = {{"rxe0", "qp", 9}}}}};
  const std::vector<Event> events{{.uid = 2, .owner = history.workloads[0].owner}};
  follow_workloads(history, {}, {}, events);
  EXPECT_EQ(history.workloads[0].uid, 2U);
  EXPECT_THAT(history.workloads[0].peaks, IsEmpty());

  history.workloads[0].peers = {"LID 2"};
  join_workload(history, {.owner = history.workloads[0].owner, .uid = 3, .peers = {"LID 3"}});
  EXPECT_EQ(history.workloads[0].uid, 3U);
  EXPECT_THAT(history.workloads[0].peers, ElementsAre("LID 3"));
}

TEST(JobPeers, TheFirstAreKeptEvenOfAJobThatNoSampleHasSeen) {
  Snapshot snapshot{.calls = CallWatch()};
  for (int peer = 0; peer < 60; ++peer)
    snapshot.calls->new_peers.push_back(
        {7, {"/system.slice/slurmstepd.scope/job_5"}, "LID " + std::to_string(peer / 2)});
  History history;
  EXPECT_TRUE(follow_workloads(history, snapshot, {}, {}));
  EXPECT_FALSE(follow_workloads(history, snapshot, {}, {}));
  const auto peers = peers_of(history, {.job = "5"});
  EXPECT_EQ(std::tuple(peers.size(), peers.at(0), peers.at(1)), std::tuple(16U, "LID 0", "LID 1"));
  EXPECT_THAT(peers_of(history, {.job = "6"}), IsEmpty());
}

TEST(JobPeaks, APeakIsNearItsLimitUnlessJobsTakeAllOfThatByDesign) {
  EXPECT_TRUE(came_near({"mlx4_0", "uar", 80, 100}, 0.8));
  EXPECT_TRUE(came_near({"", "memlock", 80, 100}, 0.8));
  EXPECT_FALSE(came_near({"mlx4_0", "uar", 79, 100}, 0.8));
  EXPECT_FALSE(came_near({"mlx4_0", "uar", 80, std::nullopt}, 0.8));
  EXPECT_FALSE(came_near({"hfi1_0", "context", 100, 100}, 0.8));
  EXPECT_FALSE(came_near({"mlx4_0", "cgroup_handles", 100, 100}, 0.8));
}

}  // namespace
}  // namespace verbscope
