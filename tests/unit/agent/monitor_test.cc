#include "agent/daemon/monitor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <future>

#include "agent/answer/why_answer.h"
#include "agent/log.h"
#include "agent/node/current_state.h"
#include "agent/node/socket.h"
#include "analysis/history/workloads.h"
#include "base/text.h"
#include "store/snapshot_file.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_hooks.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

class MonitorLoop : public testing::Test {
 protected:
  MonitorLoop() { host.add_device("mlx4_0", "mlx4_core"); }

  // Runs the loop until `goes_on` says no, and returns the second at which each sample began.
  std::vector<int> run(const std::function<bool(const Snapshot&)>& goes_on) {
    const std::stop_source stop;
    std::vector<int> times;
    const auto publish = [&](const NodeState& state, const Report&) {
      const Snapshot& snapshot = state.snapshot;
      recent = state.recent;
      times.push_back(static_cast<int>(snapshot.taken_at - FakeClock().unix_time()));
      if (!goes_on(snapshot)) stop.request_stop();
      return Result<void>();
    };
    EXPECT_TRUE(monitor_host(settings, publish, stop.get_token(), platform, sources));
    return times;
  }

  History recent;
  FakeHost host;
  Settings settings{.sampler = host.options(), .peak_file = host.path("run/peak.json")};
  Platform platform = host.platform();
  std::vector<SourceType> sources = all_sources();
};

TEST_F(MonitorLoop, ASteadyHostIsSampledOnceAnInterval) {
  EXPECT_THAT(run([&](const Snapshot&) { return host.clock->elapsed < 45s; }), ElementsAre(0, 15, 30, 45));
}

TEST_F(MonitorLoop, AJumpBringsASampleForwardAndIsKeptInThePeakFile) {
  const auto start_a_job = [&](const Snapshot& snapshot) {
    if (snapshot.processes.empty()) host.start_job(kFakePid, 30);
    return snapshot.processes.empty();
  };
  EXPECT_THAT(run(start_a_job), ElementsAre(0, 1));
  const NodeState kept = value_of(load_snapshot(settings.peak_file));
  EXPECT_EQ(kept.snapshot.processes.at(0).pid, kFakePid);
  EXPECT_EQ(kept.next_in_seconds, std::nullopt);
}

class CountedPolls final : public Source {
 public:
  explicit CountedPolls(int& polls) : polls_(polls) {}
  void poll(Sample& /*sample*/) override { ++polls_; }

 private:
  int& polls_;
};

TEST_F(MonitorLoop, PollsStopWhileNothingChangesAndTheAlarmStartsThemAgain) {
  FakeKernelHooks hooks;
  hooks.has_alarm = true;
  platform.attach_hooks = hooks.attacher();
  int polls = 0;
  sources.push_back(
      {{Collector::Sysfs}, [&](const SourceContext&) { return std::make_unique<CountedPolls>(polls); }});
  std::vector<int> polls_before_each;
  const auto start_a_job_at_45s = [&](const Snapshot& snapshot) {
    polls_before_each.push_back(std::exchange(polls, 0));
    if (host.clock->elapsed == 45s) {
      host.start_job(kFakePid, 30);
      ++hooks.changes;
      hooks.ring_alarm(host.clock->now());
    }
    return snapshot.processes.empty();
  };
  EXPECT_THAT(run(start_a_job_at_45s), ElementsAre(0, 15, 30, 45, 45));
  EXPECT_THAT(polls_before_each, ElementsAre(0, 3, 1, 0, 1));
}

TEST_F(MonitorLoop, WhereProcHidesProcessesNoFileShowsThem) {
  namespace fs = std::filesystem;
  settings.state_dir = host.path("run/state");
  const auto readable_files = [&] {
    std::set<std::string> names;
    for (const auto& file : fs::recursive_directory_iterator(host.path("run"))) {
      if (file.is_regular_file() && (file.status().permissions() & fs::perms::others_read) != fs::perms::none)
        names.insert(file.path().filename());
    }
    return names;
  };
  host.write("proc/1/mounts", "proc /proc proc rw,relatime 0 0\nproc /jail/proc proc rw,hidepid=2 0 0\n");
  host.start_job(kFakePid, 900);
  run([](const Snapshot&) { return false; });
  EXPECT_THAT(readable_files(),
              testing::IsSupersetOf({"peak.json", "failures.jsonl", "000001-mlx4_0-device-near.json"}));

  host.write("proc/1/mounts", "proc /proc proc rw,relatime,gid=27,hidepid=invisible 0 0\n");
  host.start_job(kFakePid + 1, 50);
  run([](const Snapshot&) { return false; });
  EXPECT_THAT(readable_files(), ElementsAre("recorder.lock"));
}

TEST_F(MonitorLoop, ACalibrationLeavesNoPeakNoIncidentAndNoFailure) {
  settings.state_dir = host.path("state");
  const auto write_log = [&](const char* line) {
    std::ofstream(host.path("kmsg"), std::ios::app) << "14,1,3600000000,-;" << line << "\n";
  };
  std::vector<std::optional<double>> ages;
  Snapshot last;
  run([&](const Snapshot& snapshot) {
    last = snapshot;
    ages.push_back(snapshot.devices.at(0).seconds_since_calibration);
    if (ages.size() == 1) {
      write_log("verbscope: calibrate is filling mlx4_0");
      host.start_job(kFakePid, 999);
      write_log("infiniband mlx4_0: Failed to process command CREATE_QP (opcode 1) comp_status 7 err -12");
    } else if (ages.size() == 2) {
      host.netlink().objects.clear();
      host.remove("proc/" + std::to_string(kFakePid));
      write_log("verbscope: calibrate has released mlx4_0");
    }
    return ages.size() < 5;
  });
  EXPECT_THAT(ages, ElementsAre(std::nullopt, 0, 0, 0, 30));
  EXPECT_EQ(last.devices.at(0).peak.tracked[Resource::Qp], last.devices.at(0).now.tracked[Resource::Qp]);
  EXPECT_THAT(recent.events, IsEmpty());
  EXPECT_FALSE(exists(settings.peak_file + ".d"));
}

TEST_F(MonitorLoop, EachNewFailureIsOneLogLineWithinARate) {
  FakeKernelHooks hooks;
  platform.attach_hooks = hooks.attacher();
  start_log(LogLevel::Warn, LogFormat::Json);
  testing::internal::CaptureStderr();
  int samples = 0;
  run([&](const Snapshot&) {
    for (Pid pid = 1; pid <= 60; ++pid) hooks.send(event_of(pid, CALL_CREATE_QP, EMFILE));
    return ++samples < 3;
  });
  const std::string log = testing::internal::GetCapturedStderr();
  start_log(LogLevel::Info, LogFormat::Logfmt);
  auto lines = split(log, '\n');
  std::erase_if(lines, [](std::string_view line) { return !contains(line, "fail"); });
  ASSERT_THAT(lines, SizeIs(51));
  EXPECT_THAT(std::string(lines[0]),
              HasSubstr(R"("errno":"EMFILE","wall":"open_files","cause":"open_files")"));
  EXPECT_THAT(std::string(lines[50]), HasSubstr("10 more"));
}

TEST_F(MonitorLoop, APeakFileThatCannotBeSavedCostsNoJobItsPeaks) {
  settings.state_dir = host.path("state");
  host.folder("run/peak.json/in-the-way");
  host.start_job(kFakePid, 30);
  host.write(fmt::format("proc/{}/cgroup", kFakePid), "0::/system.slice/slurmstepd.scope/job_7\n");
  run([](const Snapshot&) { return false; });
  EXPECT_THAT(peaks_of_job(value_of(load_history(settings.state_dir, "")).history, "7"),
              Contains(JobPeak{"mlx4_0", "qp", 30, 1000}));
}

// To open a pipe that has no reader hangs, as a write to a frozen file system does.
TEST_F(MonitorLoop, AFileThatHangsHoldsUpNoSample) {
  settings.state_dir = host.path("state");
  const std::string file = settings.state_dir + "/failures.jsonl";
  std::optional<Descriptor> reader;
  int samples = 0;
  run([&](const Snapshot&) {
    if (++samples == 1) {
      EXPECT_TRUE(eventually([&] { return exists(file); }));
      unlink(file.c_str());
      EXPECT_EQ(mkfifo(file.c_str(), 0600), 0);
    }
    if (host.clock->elapsed < 1h) return true;
    reader = value_of(open_file(file, O_NONBLOCK));
    return false;
  });
  EXPECT_GT(samples, 200);
}

// An agent on the real clock, whose next sample is not due while the test lasts.
class MonitorBesideCommands : public MonitorLoop {
 protected:
  void SetUp() override {
    settings.state_dir = host.path("state");
    settings.interval = interval;
    platform.clock = std::make_shared<Clock>();
    platform.attach_hooks = hooks.attacher();
    agent = std::jthread([this](const std::stop_token& stop) {
      const auto publish = [this](const NodeState& state, const Report&) {
        ++samples;
        brief_samples += is_brief(state) ? 1 : 0;
        return Result<void>();
      };
      EXPECT_TRUE(monitor_host(settings, publish, stop, platform, sources));
    });
    ASSERT_TRUE(eventually([&] { return ask_for_state(Question::LatestState, settings).has_value(); }));
  }

  WhyAnswer why(const Filter& filter = {}) const {
    return answer_from(current_history(settings, filter), filter);
  }

  static bool is_brief(const NodeState& state) {
    return find_by(state.snapshot.collectors, &CollectorRun::collector, Collector::Netlink)->seconds == 0;
  }

  Duration interval = 1h;
  FakeKernelHooks hooks;
  std::atomic<int> samples = 0;
  std::atomic<int> brief_samples = 0;
  std::jthread agent;
};

class MonitorAtRest : public MonitorBesideCommands {
 protected:
  MonitorAtRest() { interval = 50ms; }
};

TEST_F(MonitorAtRest, ACommandNeverGetsABriefSample) {
  for (int questions = 0; questions < 5; ++questions) {
    ASSERT_TRUE(eventually([this, before = brief_samples.load()] { return brief_samples > before; }));
    EXPECT_FALSE(is_brief(value_of(ask_for_state(Question::LatestState, settings))));
  }
}

TEST_F(MonitorBesideCommands, ACommandGetsASampleThatBeganAfterItAsked) {
  const int before = samples;
  value_of(ask_for_state(Question::LatestState, settings));
  EXPECT_EQ(samples, before);
  const CurrentState current = value_of(current_state({.settings = settings}));
  EXPECT_EQ(std::tie(current.origin, current.is_of_now), std::tuple(Origin::Agent, true));
}

TEST_F(MonitorBesideCommands, AnAllClearNeedsAnAgentThatHasCaughtUp) {
  EXPECT_TRUE(why().is_all_clear);
  hooks.send(event_of(7, CALL_CREATE_QP, EMFILE));
  EXPECT_THAT(why().failures, SizeIs(1));
  EXPECT_TRUE(why({.pid = 8}).is_all_clear);

  agent = {};
  EXPECT_THAT(why().failures, SizeIs(1));
  EXPECT_FALSE(why({.pid = 8}).is_all_clear);
}

TEST(Why, ACallThatMayYetBeGotPastIsNeitherAFailureNorAnAllClear) {
  const History history{.events = {{.time = 5, .outcome = EventOutcome::Pending}},
                        .watched = Watched{1, 9},
                        .recorder = RecorderStatus()};
  const WhyAnswer answer = answer_from({StoredHistory{history}, 9}, {});
  EXPECT_THAT(answer.failures, IsEmpty());
  EXPECT_FALSE(answer.is_all_clear);
}

// A long-lived source. Its thread pushes five events after each sample, to a queue that holds three.
class PushingSource final : public Source {
 public:
  explicit PushingSource(const SourceContext& context) : queue_(context.wakeup, 3) {}

  void read(Sample& sample) override {
    const auto batch = queue_.drain();
    sample.snapshot.log_rates = {{"taken", batch.events.size()}, {"dropped", batch.dropped}};
  }

  void complete(Sample& /*sample*/, const Plan& /*plan*/) override {
    std::jthread([this] {
      for (int event = 0; event < 5; ++event) queue_.push(event);
    }).join();
  }

 private:
  EventQueue<int> queue_;
};

TEST_F(MonitorLoop, EventsBringASampleAtOnceUntilTheCpuAllowanceIsSpent) {
  sources = {source_type<PushingSource>(Collector::KernelLog)};
  settings.interval = 24h;
  int samples = 0;
  const auto take_two_seconds_of_cpu = [&](const Snapshot& snapshot) {
    EXPECT_EQ(snapshot.log_rates.at(0).lines, samples == 0 ? 0U : 3U);
    EXPECT_EQ(snapshot.log_rates.at(1).lines, samples == 0 ? 0U : 2U);
    host.clock->cpu += 2s;
    return ++samples < 6;
  };
  // Five seconds at once; after that, two seconds are 2% of a hundred.
  const auto near = [](int second) { return AllOf(testing::Ge(second), testing::Le(second + 1)); };
  EXPECT_THAT(run(take_two_seconds_of_cpu), ElementsAre(0, 0, 0, 0, near(50), near(150)));
}

TEST(Monitor, AnEventWakesALoopThatSleepsOnTheRealClock) {
  Wakeup wakeup;
  EventQueue<int> queue(wakeup, 1);
  const std::jthread pusher([&] { queue.push(7); });
  Clock clock;
  clock.sleep_until(clock.now() + 24h, wakeup, {});
  EXPECT_THAT(queue.drain().events, ElementsAre(7));
}

TEST(Monitor, TakesUpEachNewFileAndPassesOverABadOne) {
  const Tree tree;
  const auto save = [&](double time) { tree.write("live.json", encode_snapshot({{.taken_at = time}})); };
  std::vector<double> seen;
  const std::stop_source stop;
  std::jthread mender;
  const auto publish = [&](const NodeState& state, const Report&) {
    const Snapshot& snapshot = state.snapshot;
    seen.push_back(snapshot.taken_at);
    if (seen.size() == 2) {
      stop.request_stop();
    } else {
      tree.write("live.json", "{");
      mender = std::jthread([&] {
        std::this_thread::sleep_for(1200ms);
        save(2);
      });
    }
    return Result<void>();
  };
  save(1);
  EXPECT_TRUE(monitor_file(tree.path("live.json"), {}, publish, stop.get_token()));
  EXPECT_THAT(seen, ElementsAre(1, 2));
}

TEST(Monitor, AFirstFileThatIsBadIsAnError) {
  const Tree tree;
  EXPECT_THAT(error_of(monitor_file(tree.write("live.json", "{"), {}, nullptr, {})),
              HasSubstr("is cut short"));
}

}  // namespace
}  // namespace verbscope
