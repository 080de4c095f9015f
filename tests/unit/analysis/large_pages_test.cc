// Pages of 64 KiB, as NVIDIA's Grace usually has. Debian has no such kernel for the lab, so the expected
// values follow from the drivers' source.
#include "tests/unit/support/checks.h"
#include "tests/unit/support/scene.h"

namespace verbscope {
namespace {

constexpr uint64_t kLargePage = 65536;

class LargePages : public testing::Test {
 protected:
  LargePages() { scene.snapshot.host.page_bytes = kLargePage; }

  Scene scene;
};

// mlx4_get_num_reserved_uar in include/linux/mlx4/device.h.
TEST_F(LargePages, Mlx4Reserves128UarsOf4KiBUnlessItHasVfs) {
  Identity& identity = scene.device("mlx4_0").identity;
  identity.bar_bytes = {kMiB, 0, 64 * kMiB};
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Uar).limit, 512U - 8);
  identity.virtual_functions = 4;
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Uar).limit, 512U - 128);
  scene.snapshot.host.mlx4_4k_uar = true;
  EXPECT_EQ(scene.figure("mlx4_0", Resource::Uar).limit, 512U - 8);
}

TEST_F(LargePages, TheUsualBarOfMlx5HasRoomFor253ContextsWithAQp) {
  scene.device("mlx5_0").identity.bar_bytes = {32 * kMiB};
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Uar).limit, 508U);
  EXPECT_EQ(scene.figure("mlx5_0", Resource::Context).headroom, 253U);
}

TEST_F(LargePages, EachQueueOfMlx5PinsAPageAndAllDoorbellRecordsShareOne) {
  scene.open(1, "mlx5_0", {.qps = 2});
  scene.process(1).pinned_bytes = 4 * kLargePage;
  const Usage usage = scene.usage(1, "mlx5_0");
  EXPECT_EQ(usage.qp_bytes, 2 * kLargePage);
  EXPECT_EQ(usage.cq_bytes, kLargePage);
}

TEST_F(LargePages, Mlx4HasAPageOfRecordsForCqsAndOneForQps) {
  scene.open(1, "mlx4_0", {.qps = 2000});
  scene.process(1).pinned_bytes = 2003 * kLargePage;
  EXPECT_EQ(scene.usage(1, "mlx4_0").qp_bytes, 2000 * kLargePage);
}

TEST_F(LargePages, SoftRoceMapsAPageForEachRing) {
  scene.open(1, "rxe0", {.qps = 3});
  scene.process(1).uverbs.at(0).mappings.value().bytes = 7 * kLargePage;
  const Usage usage = scene.usage(1, "rxe0");
  EXPECT_EQ(usage.qp_bytes, 6 * kLargePage);
  EXPECT_EQ(usage.cq_bytes, kLargePage);
}

}  // namespace
}  // namespace verbscope
