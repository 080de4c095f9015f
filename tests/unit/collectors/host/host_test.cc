#include <fstream>
#include "collectors/host/cgroups.h"
#include "collectors/host/kernel_log.h"
#include "collectors/host/pod_names.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_host.h"

namespace verbscope {
namespace {

const std::string kUid = "0f3c9d52-7b1e-4a66-9c05-d2e8a41b7f90";
const std::string kContainerId(64, 'c');

TEST(Cgroups, AncestorsAreReadAndTheFileCacheIsNotUse) {
  const FakeHost host;
  host.write("sys/fs/cgroup/a/rdma.max",
             "mlx5_0 hca_handle=4 hca_object=max\nmlx5_1 hca_handle=max hca_object=max\n");
  host.write("sys/fs/cgroup/a/rdma.current",
             "mlx5_1 hca_handle=9 hca_object=9\nmlx5_0 hca_handle=3 hca_object=20\n");
  host.write("sys/fs/cgroup/a/b/memory.max", "1000\n");
  host.write("sys/fs/cgroup/a/b/memory.current", "700\n");
  host.write("sys/fs/cgroup/a/b/memory.stat", "inactive_file 200\nactive_file 100\n");
  const auto cgroups = read_cgroups(host.path("sys"), {"/a/b", "/gone", "/../outside"}).value;
  ASSERT_THAT(cgroups, SizeIs(3));
  ASSERT_THAT(cgroups[1].rdma, SizeIs(1));
  EXPECT_EQ(cgroups[1].rdma[0].handles.value().used, 3U);
  EXPECT_FALSE(cgroups[1].rdma[0].objects);
  EXPECT_EQ(cgroups[2].memory.value().used, 400U);
  EXPECT_EQ(cgroups[2].file_cache_bytes, 300U);
}

TEST(Cgroups, InAContainerTheRootHasLimits) {
  const FakeHost host;
  host.write("sys/fs/cgroup/memory.max", "1000\n");
  host.write("sys/fs/cgroup/memory.current", "700\n");
  EXPECT_EQ(read_cgroups(host.path("sys"), {"/"}).value.at(0).memory.value().limit, 1000U);
}

TEST(Cgroups, OnV1AMissingOneIsAFaultOnlyIfTheTreeIsAContainersPart) {
  const Tree tree;
  tree.write("fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_THAT(read_cgroups(tree.path(), {"/docker"}).errors, SizeIs(1));
  tree.write("fs/cgroup/memory/release_agent", "\n");
  EXPECT_THAT(read_cgroups(tree.path(), {"/docker"}).errors, IsEmpty());
}

TEST(Cgroups, V1SpellsNoLimitAsAHugeNumber) {
  const Tree tree;
  tree.write("fs/cgroup/memory/a/memory.limit_in_bytes", "9223372036854771712\n");
  tree.write("fs/cgroup/memory/a/memory.usage_in_bytes", "5\n");
  tree.write("fs/cgroup/memory/a/b/memory.limit_in_bytes", "4096\n");
  tree.write("fs/cgroup/memory/a/b/memory.usage_in_bytes", "5\n");
  const auto cgroups = read_cgroups(tree.path(), {"/a/b"}).value;
  EXPECT_FALSE(cgroups.at(1).memory);
  EXPECT_EQ(cgroups.at(2).memory.value().limit, 4096U);
}

TEST(Cgroups, AMissingTreeIsReported) {
  const Tree tree;
  EXPECT_THAT(read_cgroups(tree.path(), {"/a"}).errors, SizeIs(1));
}

TEST(Cgroups, PathsRelativeToTheAgentsNamespaceAreResolved) {
  EXPECT_EQ(resolve_cgroup("/kubepods/burstable/podA/c1", "/../../../podB/c2"), "/kubepods/podB/c2");
  EXPECT_EQ(resolve_cgroup("/a", "/../../.."), "/");
}

TEST(PodNames, ComeFromTheNamesOfLogsAndOutliveThem) {
  const FakeHost host;
  host.folder("pods/team_trainer-0_" + kUid + "/main");
  host.folder("pods/team_trainer-0_" + kUid + "/side-car");
  host.link("containers/trainer-0_team_side-car-" + kContainerId + ".log", "nowhere");
  const std::set cgroups{"/kubepods/pod" + kUid + "/" + kContainerId,
                         std::string("/system.slice/podman.service")};
  PodNameReader reader;
  reader.read(host.options().paths, cgroups);
  host.remove("pods");
  const auto reading = reader.read(host.options().paths, cgroups);
  EXPECT_THAT(reading.errors, IsEmpty());
  EXPECT_EQ(reading.value.at(0).name_space, "team");
  EXPECT_EQ(reading.value.at(0).name, "trainer-0");
  EXPECT_EQ(reading.value.at(0).containers.at(0).name, "side-car");
}

TEST(PodNames, APodWithNoLogFolderIsReported) {
  const FakeHost host;
  EXPECT_THAT(PodNameReader().read(host.options().paths, {"/kubepods/pod" + kUid}).errors, SizeIs(1));
}

TEST(KernelLog, LinesGoToTheirModule) {
  const ModuleNames modules{"mlx4_core", "mlx5_core", "rdma_rxe"};
  EXPECT_EQ(module_of_line("mlx4_core 0000:04:00.0: command failed", modules), "mlx4_core");
  EXPECT_EQ(module_of_line("infiniband mlx5_3: create_qp:2719", modules), "mlx5_ib");
  EXPECT_EQ(module_of_line("<mlx4_ib> mlx4_ib_add: counter", modules), "mlx4_ib");
  EXPECT_EQ(module_of_line("rdma_rxe: loaded", modules), "rdma_rxe");
  EXPECT_EQ(module_of_line("infiniband ibp59s0: create_qp", modules), "ib_core");
  EXPECT_EQ(module_of_line("ibp59s0: multicast join failed", modules), "ib_ipoib");
  EXPECT_EQ(module_of_line("EXT4-fs (sda1): mentions mlx5_core", modules), "");
}

TEST(KernelLog, TheCounterStartsAtZero) {
  const FakeHost host;
  host.folder("sys/module/rdma_rxe");
  const std::string line = "7,1,1000,-;rdma_rxe: noise\n SUBSYSTEM=infiniband\n";
  host.write("kmsg", line);
  KernelLogReader reader;
  EXPECT_EQ(value_of(reader.read(host.options().paths, {"rdma_rxe"}, SteadyClock::now())).rates.at(0).lines,
            0U);
  std::ofstream(host.path("kmsg"), std::ios::app) << line << line;
  EXPECT_EQ(value_of(reader.read(host.options().paths, {"rdma_rxe"}, SteadyClock::now())).rates.at(0).lines,
            2U);
}

}  // namespace
}  // namespace verbscope
