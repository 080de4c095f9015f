#include "collectors/sampler.h"
#include "agent/daemon/monitor.h"
#include "analysis/analyze.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_host.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

class SamplerTest : public testing::Test {
 protected:
  Snapshot sample() {
    if (!sampler) sampler.emplace(options, planner_for({}));
    return sampler->sample();
  }

  static std::vector<std::string> names(const Snapshot& snapshot) {
    std::vector<std::string> found;
    for (const Device& device : snapshot.devices) found.push_back(device.name);
    return found;
  }

  static std::vector<std::string> problems(const Snapshot& snapshot) {
    std::vector<std::string> found;
    for (const Problem& problem : snapshot.problems)
      found.push_back(problem.subject + " " + std::string(name_of(problem.cause)));
    return found;
  }

  FakeHost host;
  SamplerOptions options = host.options();
  std::optional<Sampler> sampler;
};

TEST_F(SamplerTest, NoDeviceIsNoProblem) {
  options.collectors = default_collectors();
  const Snapshot snapshot = sample();
  EXPECT_THAT(names(snapshot), IsEmpty());
  EXPECT_THAT(problems(snapshot), IsEmpty());
}

TEST_F(SamplerTest, AWrongSysfsPathIsOne) {
  options.paths.sysfs += "-typo";
  EXPECT_THAT(problems(sample()), ElementsAre(" absent"));
}

TEST_F(SamplerTest, ReadsIdentityAndPorts) {
  host.add_device("mlx4_0", "mlx4_core");
  const Snapshot snapshot = sample();
  const Device& device = snapshot.devices.at(0);
  EXPECT_EQ(device.identity.driver, "mlx4");
  EXPECT_EQ(device.identity.model, "MT4099");
  EXPECT_EQ(device.identity.firmware, "2.42.5000");
  EXPECT_EQ(device.identity.function, "pf");
  EXPECT_THAT(device.identity.bar_bytes, ElementsAre(1 << 20, 0, 8 << 20));
  EXPECT_EQ(device.ports.at(0).state, 4U);
  EXPECT_EQ(device.ports.at(0).bytes_per_second, 7'000'000'000U);
  EXPECT_THAT(problems(snapshot), IsEmpty());
}

TEST_F(SamplerTest, DevicesComeAndGo) {
  const std::string first = host.add_device("mlx4_0", "mlx4_core");
  sample();
  EXPECT_EQ(sampler->look(), Change::None);
  host.add_device("mlx4_1", "mlx4_core");
  EXPECT_EQ(sampler->look(), Change::Jumped);
  EXPECT_THAT(names(sample()), ElementsAre("mlx4_0", "mlx4_1"));
  host.remove(first);
  host.remove("sys/class/infiniband_verbs/uverbs0");
  EXPECT_THAT(names(sample()), ElementsAre("mlx4_1"));
}

TEST_F(SamplerTest, AnExcludedDeviceIsNeverRead) {
  host.add_device("mlx4_0", "mlx4_core");
  host.hang(host.add_device("mlx4_1", "mlx4_core") + "/fw_ver");
  host.add_device("efa_0", "efa");
  options.include = {"mlx4_*"};
  options.exclude = {"*_[1-9]"};
  const Snapshot snapshot = sample();
  EXPECT_THAT(names(snapshot), ElementsAre("mlx4_0"));
  EXPECT_THAT(problems(snapshot), IsEmpty());
}

TEST_F(SamplerTest, PatternsThatLeaveNoDeviceAreToldFromAHostWithNone) {
  options.include = {"mlx4"};
  EXPECT_FALSE(sample().all_devices_excluded);
  host.add_device("mlx4_0", "mlx4_core");
  EXPECT_TRUE(sample().all_devices_excluded);
}

TEST_F(SamplerTest, AnOddFileOrADanglingLinkCostsOnlyItsOwnFigures) {
  const std::string device = host.add_device("mlx4_0", "mlx4_core");
  host.write(device + "/ports/1/rate", "Invalid\n");
  host.write(device + "/device/resource", "nonsense\n");
  host.link("sys/class/infiniband/scif0", "../../devices/gone");
  const Snapshot snapshot = sample();
  EXPECT_THAT(names(snapshot), ElementsAre("mlx4_0", "scif0"));
  EXPECT_EQ(snapshot.devices[0].ports.at(0).state, 4U);
  EXPECT_EQ(snapshot.devices[0].ports.at(0).bytes_per_second, std::nullopt);
  EXPECT_THAT(problems(snapshot), ElementsAre("mlx4_0 malformed", "mlx4_0 malformed"));
  EXPECT_EQ(analyze(snapshot, {}).devices[0].resources[Resource::Uar].limit, std::nullopt);
}

TEST_F(SamplerTest, AReadThatNeverReturnsLeavesTheOtherDevicesFresh) {
  const std::string stuck = host.add_device("hfi1_0", "hfi1");
  const std::string healthy = host.add_device("hfi1_1", "hfi1");
  host.write(stuck + "/nctxts", "16\n");
  host.write(healthy + "/nctxts", "16\n");
  host.hang(stuck + "/nfreectxts");
  options.budget = options.timeout = 500ms;
  for (const uint64_t free : {10U, 4U}) {
    host.write(healthy + "/nfreectxts", std::to_string(free));
    const Snapshot snapshot = sample();
    EXPECT_EQ(snapshot.devices.at(0).now.hardware_contexts, std::nullopt);
    EXPECT_EQ(snapshot.devices.at(1).now.hardware_contexts, 16 - free);
    EXPECT_THAT(problems(snapshot), ElementsAre("hfi1_0 stuck"));
  }
  host.release(stuck + "/nfreectxts", "15\n");
  EXPECT_TRUE(eventually([&] { return sample().devices.at(0).now.hardware_contexts == 1U; }));
}

TEST_F(SamplerTest, PortsThatWerePassedOverForHungOnesAreReadInTheNextSample) {
  std::vector<std::string> hung;
  for (const char* name : {"mlx4_0", "mlx4_1", "mlx4_2"})
    host.hang(hung.emplace_back(host.add_device(name, "mlx4_core") + "/ports/1/state"));
  host.add_device("mlx4_3", "mlx4_core");
  options.budget = options.timeout = 500ms;
  EXPECT_THAT(sample().devices.at(3).ports, IsEmpty());
  EXPECT_THAT(sample().devices.at(3).ports, SizeIs(1));
  for (const std::string& file : hung) host.release(file, "4: ACTIVE\n");
}

TEST_F(SamplerTest, ALookBetweenSamplesIsKeptAsThePeak) {
  const std::string device = host.add_device("hfi1_0", "hfi1");
  host.write(device + "/nctxts", "16\n");
  host.write(device + "/nfreectxts", "16\n");
  sample();
  host.write(device + "/nfreectxts", "1\n");
  EXPECT_EQ(sampler->look(), Change::Jumped);
  host.write(device + "/nfreectxts", "14\n");
  const Figure contexts = analyze(sample(), {}).devices.at(0).resources[Resource::Context];
  EXPECT_EQ(contexts.used, 2U);
  EXPECT_EQ(contexts.peak, 15U);
  EXPECT_EQ(contexts.limit, 16U);
}

TEST_F(SamplerTest, WithoutNetlinkContextsComeFromDescriptorsAndQpsAreUnknown) {
  host.add_device("mlx4_0", "mlx4_core");
  host.start(kFakePid, "solver", 3, "/system.slice/solver.service");
  host.start(kFakePid + 1, "bystander", 0);
  const Report report = analyze(sample(), {});
  const auto& resources = report.devices.at(0).resources;
  EXPECT_EQ(resources[Resource::Context].used, 3U);
  EXPECT_EQ(resources[Resource::Uar].used, 5U);
  EXPECT_EQ(resources[Resource::Qp].used, std::nullopt);
  ASSERT_THAT(report.processes, SizeIs(1));
  EXPECT_EQ(report.processes[0].owner.describe(), "solver in solver.service");
}

TEST_F(SamplerTest, ASteadySampleReadsNoMappingsAndNoBystander) {
  host.add_device("mlx4_0", "mlx4_core");
  host.start(kFakePid, "solver", 1);
  host.start(kFakePid + 1, "bystander", 0);
  sample();
  host.hang("proc/5000000/maps");
  host.link("proc/5000001/fd/9", "/dev/null");
  const Snapshot snapshot = sample();
  EXPECT_THAT(problems(snapshot), IsEmpty());
  EXPECT_THAT(snapshot.processes, SizeIs(1));
}

TEST_F(SamplerTest, AProcessKeepsItsFirstNameButAReusedPidDoesNot) {
  host.add_device("mlx4_0", "mlx4_core");
  host.start(kFakePid, "first", 1);
  sample();
  host.start(kFakePid, "renamed", 1);
  EXPECT_EQ(sample().processes.at(0).comm, "first");
  host.start(kFakePid, "heir", 2, "/", 900);
  const Snapshot snapshot = sample();
  EXPECT_EQ(snapshot.processes.at(0).comm, "heir");
  EXPECT_EQ(snapshot.devices.at(0).now.descriptors, 2U);
}

TEST_F(SamplerTest, CountersAreOptInAndKeepUnknownNames) {
  const std::string port = host.add_device("mlx4_0", "mlx4_core") + "/ports/1";
  host.write(port + "/counters/symbol_error", "N/A (no PMA)\n");
  host.write(port + "/hw_counters/brand_new", "7\n");
  host.write(port + "/hw_counters/lifespan", "10\n");
  EXPECT_THAT(sample().devices.at(0).counters, IsEmpty());

  options.collectors.insert(Collector::Counters);
  sampler.reset();
  const Snapshot snapshot = sample();
  ASSERT_THAT(snapshot.devices.at(0).counters, SizeIs(1));
  EXPECT_EQ(snapshot.devices[0].counters[0].name, "brand_new");
  EXPECT_THAT(problems(snapshot), IsEmpty());
}

TEST_F(SamplerTest, IpoibInterfacesAreCountedWhereAQpIsNotListed) {
  const std::string device = host.add_device("mlx5_0", "mlx5_core");
  host.write(device + "/device/net/ib0/type", "32\n");
  host.write(device + "/device/net/eth0/type", "1\n");
  const std::string debugfs = "sys/kernel/debug/mlx5/0000:01:00.0";
  for (const char* command : {"ALLOC_UAR", "DEALLOC_UAR", "DESTROY_QP"})
    host.write(debugfs + "/commands/" + command + "/n", "0");
  host.write(debugfs + "/commands/CREATE_QP/n", "1");
  host.folder(debugfs + "/QPs");
  EXPECT_EQ(sample().devices.at(0).firmware.value().ipoib_interfaces, 1U);
}

TEST(Ports, ARefusedFileIsAskedAgainOnlyWhenTheStateChanges) {
  const Tree tree;
  tree.write("ports/1/state", "1: DOWN\n");
  PortReader reader;
  reader.read_ports(tree.path());
  tree.write("ports/1/rate", "8 Gb/sec\n");
  EXPECT_EQ(reader.read_ports(tree.path()).value.at(0).bytes_per_second, std::nullopt);
  tree.write("ports/1/state", "4: ACTIVE\n");
  EXPECT_EQ(reader.read_ports(tree.path()).value.at(0).bytes_per_second, 1'000'000'000U);
}

TEST(Peaks, LastForTheWindowAndNoLonger) {
  Peaks peaks(5min);
  const auto start = SteadyClock::now();
  peaks.note({.descriptors = 90}, start);
  peaks.note({.descriptors = 5}, start + 5min);
  EXPECT_EQ(peaks.highest().descriptors, 90U);
  peaks.note({.descriptors = 3}, start + 6min);
  EXPECT_EQ(peaks.highest().descriptors, 5U);
}

}  // namespace
}  // namespace verbscope
