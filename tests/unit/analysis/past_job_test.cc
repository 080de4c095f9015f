#include "analysis/fit/past_job.h"

#include "analysis/fit/fit.h"
#include "analysis/history/workloads.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

// Job 7 has had four ranks on mlx4_0, and the node is idle again.
class EndedJob : public testing::Test {
 protected:
  EndedJob() {
    for (Pid pid = 1; pid <= 4; ++pid) {
      running_.open(pid, "mlx4_0", {.qps = 3}, 2);
      running_.join(pid, "/slurm/uid_1/job_7");
    }
    follow_workloads(history_, running_.snapshot, running_.report(), {});
  }

  Fit fit_of(uint64_t processes) const {
    const Report now = Scene().report();
    const PastJob past = past_job_in(history_, "7", now).value();
    return check_fit(basis_of(past), now, {processes});
  }

  void forget(std::string_view figure) {
    std::erase_if(history_.workloads.at(0).peaks, [&](const JobPeak& peak) { return peak.figure == figure; });
  }

  Scene running_;
  History history_;
};

TEST_F(EndedJob, ItsPeaksGiveTheAnswerThatItsProcessesGave) {
  const Report then = running_.report();
  const Fit by_processes = check_fit(like_process(then, 1), Scene().report(), {447});
  const Fit by_peaks = fit_of(447);
  EXPECT_EQ(std::tie(by_peaks.totals.qps, by_peaks.totals.uars),
            std::tie(by_processes.totals.qps, by_processes.totals.uars));
  EXPECT_EQ(by_peaks.fits, true);
  EXPECT_TRUE(by_peaks.room_is_upper_bound());
  EXPECT_EQ(fit_of(448).fits, false);
  EXPECT_FALSE(past_job_in(history_, "8", then));
}

TEST_F(EndedJob, AFigureThatWasNotCountedIsNotTakenForZero) {
  forget("qp");
  EXPECT_EQ(fit_of(1).fits, std::nullopt);
}

TEST_F(EndedJob, OneThatFailedAtALimitIsNeverToldYes) {
  history_.events = {{.owner = {.slurm_job_id = "7"}, .cause = "memlock"}};
  EXPECT_EQ(fit_of(1).fits, std::nullopt);
  EXPECT_EQ(fit_of(448).fits, false);
}

TEST_F(EndedJob, TheNextIsHeldToTheLimitOfItsCgroup) {
  history_.workloads.at(0).peaks.push_back({"mlx4_0", "cgroup_handles", 8, 20});
  EXPECT_EQ(fit_of(10).fits, true);
  EXPECT_EQ(fit_of(11).fits, false);
}

}  // namespace
}  // namespace verbscope
