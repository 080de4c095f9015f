#include "collectors/objects/census.h"

#include <infiniband/verbs.h>

#include "collectors/bpf/mlx5_opcodes.h"
#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

constexpr uint64_t kKiB = 1024;

object_row umem_row(uint64_t kib) { return {.buffer_bytes = kib * kKiB, .type = OBJECT_DEVX_UMEM}; }
object_row devx_row(uint16_t opcode) { return {.type = OBJECT_DEVX, .subtype = opcode}; }
object_row qp_row(uint16_t type, uint64_t kib) {
  return {.buffer_bytes = kib * kKiB, .type = OBJECT_QP, .subtype = type};
}
object_row mr_row(uint64_t length, uint64_t kib, bool pins) {
  return {.buffer_bytes = kib * kKiB, .mr_length = length, .type = OBJECT_MR, .is_pinned = pins};
}

const object_row kDevxQp = devx_row(MLX5_CREATE_QP);
const object_row kDevxCq = devx_row(MLX5_CREATE_CQ);

// The rows are in the order in which the objects were made.
ObjectTally tally_of(const std::string& driver, const std::vector<object_row>& rows, uint64_t page = 4096) {
  ObjectTally tally(profile_of(driver).object_types, page);
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) tally.add(*row);
  return tally;
}

SeenQueues mlx5_queues_of(const std::vector<object_row>& rows, uint64_t page = 4096) {
  return tally_of("mlx5", rows, page).totals().queues.value();
}

TEST(ObjectTally, CountsAndSizesVerbsObjects) {
  const ObjectTally tally = tally_of("mlx5", {{.type = OBJECT_MLX5_UAR},
                                              {.type = OBJECT_PD},
                                              {.buffer_bytes = 8 * kKiB, .type = OBJECT_CQ},
                                              {.buffer_bytes = 64 * kKiB, .type = OBJECT_SRQ},
                                              qp_row(IBV_QPT_RC, 128),
                                              qp_row(IBV_QPT_UD, 20),
                                              {.type = OBJECT_AH},
                                              {.type = OBJECT_AH},
                                              {.type = OBJECT_AH},
                                              {.type = 2}});  // A completion channel.
  const Context context = tally.totals();
  // Context, UAR, PD, CQ, QP, SRQ, MR, CM id and address handle.
  EXPECT_THAT(context.held.values, ElementsAre(0, 1, 1, 1, 2, 1, 0, 0, 3));
  EXPECT_EQ(context.queues.value().qp_bytes, 148 * kKiB);
  EXPECT_EQ(context.queues.value().cq_bytes, 8 * kKiB);
  EXPECT_EQ(context.queues.value().srq_bytes, 64 * kKiB);
  EXPECT_TRUE(context.is_in_census());
  EXPECT_FALSE(tally.misses_a_buffer());
}

TEST(ObjectTally, QpsThatNetlinkDoesNotListAreKeptApart) {
  const ObjectTally tally =
      tally_of("mlx5", {qp_row(IBV_QPT_XRC_RECV, 0), qp_row(IBV_QPT_DRIVER, 0), qp_row(IBV_QPT_DRIVER, 16),
                        qp_row(IBV_QPT_RAW_PACKET, 0), qp_row(IBV_QPT_RAW_PACKET, 32)});
  // The DC initiator and the raw QP with queues. The DC target is untracked, and the QP for RSS is no queue.
  EXPECT_EQ(tally.totals().held[Resource::Qp], 2U);
  EXPECT_EQ(tally.totals().queues.value().devx_qps, 1U);
  EXPECT_EQ(tally.totals().queues.value().qp_bytes, 48 * kKiB);
  EXPECT_EQ(tally.xrc_targets(), 1U);
}

TEST(ObjectTally, AQueueWhoseBufferIsGoneCostsOnlyTheBytesOfItsKind) {
  const ObjectTally tally = tally_of(
      "mlx5", {{.buffer_bytes = 8 * kKiB, .type = OBJECT_CQ}, qp_row(IBV_QPT_RC, 16), qp_row(IBV_QPT_RC, 0)});
  EXPECT_TRUE(tally.misses_a_buffer());
  EXPECT_EQ(tally.totals().held[Resource::Qp], 2U);
  EXPECT_EQ(tally.totals().queues.value().qp_bytes, std::nullopt);
  EXPECT_EQ(tally.totals().queues.value().cq_bytes, 8 * kKiB);
}

TEST(ObjectTally, OnlyMrsOnHostMemoryPinPages) {
  // One that is not aligned, one on a GPU, and one of all the address space.
  const Context context =
      tally_of("mlx5", {mr_row(4096, 8, true), mr_row(1 << 20, 1024, false), mr_row(UINT64_MAX, 0, false)})
          .totals();
  EXPECT_EQ(context.held[Resource::Mr], 3U);
  EXPECT_EQ(context.mr_bytes, 4096U + (1 << 20));
  EXPECT_EQ(context.pinned_mrs, 1U);
  EXPECT_EQ(context.pinned_mr_pages, 2U);
}

TEST(ObjectTally, OnAnUnknownDriverObjectsAreCountedButNoQueueIsSized) {
  const ObjectTally tally = tally_of("qedr", {qp_row(IBV_QPT_RC, 0),
                                              qp_row(IBV_QPT_DRIVER, 0),
                                              kDevxQp,
                                              {.type = OBJECT_MLX5_UAR},
                                              mr_row(5000, 0, false)});
  const Context context = tally.totals();
  EXPECT_THAT(context.held.values, ElementsAre(0, 0, 0, 0, 2, 0, 1, 0, 0));
  EXPECT_EQ(context.queues.value().devx_qps, 0U);
  EXPECT_EQ(context.queues.value().qp_bytes, std::nullopt);
  EXPECT_EQ(context.queues.value().cq_bytes, 0U);
  EXPECT_EQ(context.pinned_mr_pages, 2U);
  EXPECT_FALSE(tally.misses_a_buffer());
}

TEST(DevxBuffers, EachOfUcxsQueuesTakesItsRingAndNoPageOfRecords) {
  const SeenQueues queues = mlx5_queues_of({umem_row(4), umem_row(512), umem_row(8), kDevxCq,  //
                                            umem_row(256), devx_row(MLX5_CREATE_RMP),          //
                                            devx_row(MLX5_CREATE_DCT),                         //
                                            umem_row(128), umem_row(4), kDevxQp,               //
                                            umem_row(128), kDevxQp,                            //
                                            qp_row(IBV_QPT_UD, 20)});
  EXPECT_EQ(std::tuple(queues.devx_qps, queues.devx_cqs, queues.devx_srqs), std::tuple(3U, 1U, 1U));
  EXPECT_EQ(queues.cq_bytes, 512 * kKiB);
  EXPECT_EQ(queues.srq_bytes, 256 * kKiB);
  EXPECT_EQ(queues.qp_bytes, 276 * kKiB);
  EXPECT_EQ(queues.devx_umems, 7U);
  EXPECT_EQ(queues.devx_umem_bytes, 1040 * kKiB);
}

TEST(DevxBuffers, QpsMayShareOneUmem) {
  EXPECT_EQ(mlx5_queues_of({umem_row(384), kDevxQp, kDevxQp, kDevxQp}).qp_bytes, 384 * kKiB);
}

TEST(DevxBuffers, AMemoryKeysUmemAndOneThatHasNoQueueYetAreNoQueues) {
  const SeenQueues queues =
      mlx5_queues_of({umem_row(9000), devx_row(MLX5_CREATE_MKEY), umem_row(128), kDevxQp, umem_row(700)});
  EXPECT_EQ(queues.qp_bytes, 128 * kKiB);
  EXPECT_EQ(queues.devx_qps, 1U);
}

TEST(DevxBuffers, ALibraryThatWorksDifferentlyGetsCountsButNoSizes) {
  const std::vector<std::vector<object_row>> orders{
      {umem_row(512), umem_row(128), kDevxCq, kDevxQp},
      {umem_row(640), kDevxCq, kDevxQp},
      {umem_row(64), kDevxCq, umem_row(9000), umem_row(128), kDevxQp}};
  for (const auto& rows : orders) {
    const SeenQueues queues = mlx5_queues_of(rows);
    EXPECT_EQ(std::pair(queues.devx_qps, queues.devx_cqs), std::pair(1U, 1U));
    EXPECT_EQ(queues.qp_bytes, std::nullopt);
    EXPECT_EQ(queues.cq_bytes, std::nullopt);
    EXPECT_EQ(queues.srq_bytes, 0U);
  }
}

TEST(DevxBuffers, APageOfRecordsGoesByThePageSize) {
  const std::vector rows{umem_row(512), umem_row(64), kDevxQp};
  EXPECT_EQ(mlx5_queues_of(rows, 64 * kKiB).qp_bytes, 512 * kKiB);
  EXPECT_EQ(mlx5_queues_of(rows, 4 * kKiB).qp_bytes, std::nullopt);
}

}  // namespace
}  // namespace verbscope
