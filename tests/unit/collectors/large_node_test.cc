#include <fmt/core.h>
#include <malloc.h>
#include <filesystem>
#include <fstream>
#include "agent/daemon/monitor.h"
#include "base/files.h"
#include "base/text.h"
#include "store/snapshot_file.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_census.h"
#include "tests/unit/support/fake_host.h"

namespace verbscope {
namespace {

constexpr Pid kProcesses = 4000;
constexpr size_t kDevices = 16;
constexpr uint32_t kQpsEach = 1;

// Every process has a context with a QP on every device. What is alike is linked, to keep the tree small.
void fill(FakeHost& host) {
  std::string maps;
  for (size_t device = 0; device < kDevices; ++device) {
    host.add_device(fmt::format("mlx5_{}", device), "mlx5_core");
    host.link(fmt::format("sys/kernel/debug/mlx5/0000:{:02x}:00.0", device + 1), host.path("debugfs"));
    for (int uar = 0; uar < 4; ++uar) {
      maps += fmt::format("1000-2000 -w-s 90{}000 00:06 {} /dev/infiniband/uverbs{}\n", uar,
                          inode_of("/dev/null").value(), device);
    }
  }
  host.write("maps", maps);
  host.folder("pods");
  for (const char* command :
       {"ALLOC_UAR", "DEALLOC_UAR", "CREATE_QP", "DESTROY_QP", "CREATE_CQ", "DESTROY_CQ"})
    host.write(fmt::format("debugfs/commands/{}/n", command), "0");
  for (Pid pid = kFakePid; pid < kFakePid + kProcesses; ++pid) {
    const std::string process = fmt::format("proc/{}/", pid);
    host.start(pid, "rank", 0, fmt::format("/kubepods/pod{:032x}/{:064x}", pid % 8, pid % 8));
    host.link(process + "maps", host.path("maps"));
    host.write(process + "qp/pid", fmt::format("{:#x}", pid));
    for (const char* field : {"num_send", "num_recv", "rcv_wqe_sz"})
      host.write(process + "qp/" + field, "0x80");
    for (uint32_t qp = 0; qp < kQpsEach; ++qp)
      host.link(fmt::format("debugfs/QPs/{:#x}", pid * kQpsEach + qp), host.path(process + "qp"));
    host.link(fmt::format("debugfs/CQs/{:#x}", pid), host.path(process + "qp"));
    for (size_t device = 0; device < kDevices; ++device) host.netlink(device).open(pid, pid, kQpsEach);
  }
}

uint64_t own_memory(std::string_view field) {
  return bytes_after(value_of(read_file("/proc/self/status")), field).value();
}

void expect_to_fit_the_charts_memory_limit(const std::shared_ptr<Census>& census) {
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): as in main(), before there is any thread.
  FakeHost host;
  fill(host);
  Platform platform = host.platform();
  platform.load_census = [census](const SamplerOptions& /*options*/) { return census; };
  Settings settings{.sampler = host.options(), .peak_file = host.path("peak.json")};
  settings.sampler.firmware_commands = 1'000'000;
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Starts the high-water mark anew.
  const uint64_t before = own_memory("VmRSS:");

  const std::stop_source stop;
  int samples = 0;
  const auto publish = [&](const NodeState& state, const Report& report) {
    const Snapshot& snapshot = state.snapshot;
    EXPECT_THAT(snapshot.processes, SizeIs(kProcesses));
    EXPECT_THAT(snapshot.devices.back().firmware.value().queues, SizeIs(census ? 0 : kProcesses));
    EXPECT_EQ(snapshot.devices.back().inventory.contexts.back().is_in_census(), census != nullptr);
    EXPECT_EQ(report.devices.back().resources[Resource::Qp].used, kProcesses * kQpsEach);
    if (++samples == 2) stop.request_stop();
    return save_snapshot(host.path("snapshot.json"), state, Readers::Everybody, true);
  };
  ASSERT_EQ(error_of(monitor_host(settings, publish, stop.get_token(), platform)), "no error");

  // The pod's folder is in memory. It holds the snapshot, and the draft of the next.
  const uint64_t files = 2 * std::filesystem::file_size(host.path("snapshot.json"));
  constexpr uint64_t kIdleAgent = 16 << 20;
  const uint64_t mib = (kIdleAgent + own_memory("VmHWM:") - before + files) >> 20;
  testing::Test::RecordProperty("mib", static_cast<int>(mib));
  testing::Test::RecordProperty("files_mib", static_cast<int>(files >> 20));
  EXPECT_LT(mib, 160U);
}

TEST(LargeNode, TheCollectorAndItsFilesFitTheChartsMemoryLimit) {
  expect_to_fit_the_charts_memory_limit(nullptr);
}

TEST(LargeNode, TheyDoWithACensusToo) {
  const auto census = std::make_shared<FakeCensus>();
  for (Pid pid = kFakePid; pid < kFakePid + kProcesses; ++pid) {
    Context& context = census->add_job(pid, kQpsEach);
    context.held[Resource::Uar] = 4;
    context.queues = SeenQueues{.devx_cqs = 2,
                                .devx_srqs = 1,
                                .qp_bytes = 696'320,
                                .cq_bytes = 528'384,
                                .srq_bytes = 262'144,
                                .devx_umems = 5,
                                .devx_umem_bytes = 794'624};
  }
  expect_to_fit_the_charts_memory_limit(census);
}

}  // namespace
}  // namespace verbscope
