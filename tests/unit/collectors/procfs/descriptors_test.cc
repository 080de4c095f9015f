#include "collectors/procfs/descriptors.h"

#include <sys/sysmacros.h>

#include "tests/unit/support/checks.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

const DeviceNames kNullAsDevice{{makedev(1, 3), "mlx5_0"}};

TEST(Descriptors, AnythingThatMayPinMemoryIsForeign) {
  for (const char* path : {"anon_inode:[perf_event]", "anon_inode:[io_uring]", "/dev/nvidia0", "/dev/kfd",
                           "/dev/vfio/12", "/dev/iommu", "/dev/hfi1_0", "/dev/brand_new", "/dmabuf:"})
    EXPECT_TRUE(is_foreign_memory(path)) << path;
  for (const char* path : {"/dev/null", "/dev/pts/3", "/dev/shm/ucx_shm_posix_1", "/dev/zero (deleted)",
                           "/dev/infiniband/rdma_cm", "anon_inode:[eventfd]", "anon_inode:[infinibandevent]",
                           "socket:[7]", "/home/dev/nvidia.log", ""})
    EXPECT_FALSE(is_foreign_memory(path)) << path;
}

TEST(Descriptors, TheVerbsNodeOfADeviceThatIsNotSampledIsForeign) {
  const Tree tree;
  tree.link("infiniband/uverbs0", "/dev/null");
  tree.link("fd/3", tree.path("infiniband/uverbs0"));
  EXPECT_FALSE(value_of(read_descriptors(tree.path(), kNullAsDevice)).foreign_memory);
  EXPECT_TRUE(value_of(read_descriptors(tree.path(), {})).foreign_memory);
}

TEST(Descriptors, PsmsFilesAreCountedByDevice) {
  const Tree tree;
  int descriptor = 0;
  for (const char* file : {"hfi1_0", "hfi1_0", "hfi1_12", "ipath1", "hfi1_diagpkt0", "ipath_diag0"})
    tree.link("fd/" + std::to_string(descriptor++), std::string("/dev/") + file);
  const std::map<std::string, uint64_t> wanted{{"hfi1_0", 2}, {"hfi1_12", 1}, {"qib1", 1}};
  EXPECT_EQ(value_of(read_descriptors(tree.path(), {})).psm, wanted);
}

TEST(Descriptors, AProcessWhoseLeaderHasExitedIsFoundByAnotherThread) {
  const Tree tree;
  for (const char* empty : {"10/fd", "10/task/10/fd", "20/fd", "20/task/20/fd"}) tree.folder(empty);
  tree.link("10/task/11/fd/3", "/dev/null");
  const Search search =
      value_of(search_for_holders(tree.path(), kNullAsDevice, std::nullopt, Budget(std::chrono::minutes(1))));
  EXPECT_THAT(search.found, ElementsAre(10));
  EXPECT_FALSE(search.blind);
}

}  // namespace
}  // namespace verbscope
