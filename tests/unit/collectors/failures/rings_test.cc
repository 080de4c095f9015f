// The entries are written through rdma-core's own structures, and so check the decoder's offsets.
#include <endian.h>
#include <infiniband/mlx4dv.h>
#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_verbs.h>

#include <random>

#include "tests/unit/support/checks.h"
#include "tests/unit/support/ring_memory.h"

namespace verbscope {
namespace {

struct RingShape {
  ring_format format;
  uint32_t entry_bytes;
  uint8_t unwritten;  // The byte with the owner bit, in a new ring.
};

using RingError = std::tuple<uint32_t, uint32_t>;  // The status and the QP's number.

class CompletionRings : public testing::TestWithParam<RingShape> {
 protected:
  static constexpr uint32_t kEntries = 256;

  CompletionRings() {
    if (GetParam().format == RING_RXE) return;
    if (GetParam().unwritten == 0xcc) std::ranges::fill(memory.bytes, 0xcc);
    for (size_t end = GetParam().entry_bytes; end <= memory.bytes.size(); end += GetParam().entry_bytes)
      memory.bytes[end - 1] = GetParam().unwritten;
  }

  // As the adapter does.
  void complete(ibv_wc_status status, uint32_t qpn, uint32_t times = 1) {
    const std::map<ibv_wc_status, uint8_t> syndromes{
        {IBV_WC_SUCCESS, 0},
        {IBV_WC_LOC_PROT_ERR, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR},
        {IBV_WC_WR_FLUSH_ERR, MLX5_CQE_SYNDROME_WR_FLUSH_ERR},
        {IBV_WC_REM_ACCESS_ERR, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR},
        {IBV_WC_RETRY_EXC_ERR, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR},
        {IBV_WC_RNR_RETRY_EXC_ERR, MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR}};
    const uint8_t syndrome = syndromes.at(status);
    for (; times > 0; --times) {
      const size_t start = memory.first_entry() + size_t{written % kEntries} * GetParam().entry_bytes;
      const size_t end = start + GetParam().entry_bytes;
      const auto put = [&](size_t place, const auto& entry) {
        std::memcpy(&memory.bytes[place], &entry, sizeof entry);
      };
      const unsigned owner = written / kEntries % 2;
      const uint16_t counter = htobe16(static_cast<uint16_t>(written++));
      if (GetParam().format == RING_RXE) {
        put(start, ib_uverbs_wc{.status = status, .vendor_err = 0x81, .qp_num = qpn});
        put(kRxeProducer, written % kEntries);
      } else if (GetParam().format == RING_MLX5) {
        const unsigned opcode = syndrome == 0 ? MLX5_CQE_REQ : MLX5_CQE_REQ_ERR;
        put(end - 64, mlx5_err_cqe{.vendor_err_synd = 0x81,
                                   .syndrome = syndrome,
                                   .s_wqe_opcode_qpn = htobe32(MLX5_OPCODE_SEND << 24 | qpn),
                                   .wqe_counter = counter,
                                   .op_own = static_cast<uint8_t>(opcode << 4 | owner)});
      } else {
        const unsigned opcode =
            MLX4_CQE_IS_SEND_MASK | (syndrome == 0 ? 0xaU : unsigned{MLX4_CQE_OPCODE_ERROR});
        put(end - 32, mlx4_err_cqe{.vlan_my_qpn = htobe32(qpn),
                                   .wqe_index = counter,
                                   .vendor_err = 0x81,
                                   .syndrome = syndrome,
                                   .owner_sr_opcode = static_cast<uint8_t>(owner << 7 | opcode)});
      }
    }
  }

  static std::vector<RingError> listed(const std::vector<ring_entry>& entries) {
    std::vector<RingError> errors;
    errors.reserve(entries.size());
    for (const ring_entry& entry : entries) errors.emplace_back(entry.status, entry.qpn);
    return errors;
  }
  std::vector<RingError> new_errors() { return listed(memory.walk()); }

  RingMemory memory{GetParam().format, kEntries, GetParam().entry_bytes};
  uint32_t written = 0;
};

INSTANTIATE_TEST_SUITE_P(Formats, CompletionRings,
                         testing::Values(RingShape{RING_MLX5, 64, 0xf0}, RingShape{RING_MLX5, 128, 0xf1},
                                         RingShape{RING_MLX4, 32, 0x80}, RingShape{RING_MLX4, 64, 0xcc},
                                         RingShape{RING_RXE, 64, 0}));

TEST_P(CompletionRings, TheFirstErrorComesBeforeItsFlushesWhereverTheRingHasGot) {
  for (uint32_t good = 0; good < 3 * kEntries; good += 7) {
    memory.shape.seen = {};
    complete(IBV_WC_SUCCESS, 17, kMostGoodEntries + good);
    complete(IBV_WC_RETRY_EXC_ERR, 0xabcdef);
    complete(IBV_WC_WR_FLUSH_ERR, 0xabcdef, 100);
    const auto errors = memory.walk();
    ASSERT_EQ(errors.size(), 101U) << good;
    EXPECT_EQ(std::tie(errors[0].status, errors[0].vendor_error, errors[0].qpn),
              std::tuple(uint32_t{IBV_WC_RETRY_EXC_ERR}, 0x81U, 0xabcdefU));
    EXPECT_EQ(errors[1].status, IBV_WC_WR_FLUSH_ERR);
  }
  EXPECT_EQ(memory.read_offsets.size(), 3U);
}

TEST_P(CompletionRings, ANewRingHasNothingAndNoSuccess) {
  EXPECT_THAT(new_errors(), IsEmpty());
  complete(IBV_WC_RNR_RETRY_EXC_ERR, 9);
  EXPECT_THAT(new_errors(), ElementsAre(RingError(IBV_WC_RNR_RETRY_EXC_ERR, 9)));
  EXPECT_FALSE(memory.shape.seen.has_succeeded);
  complete(IBV_WC_SUCCESS, 10);
  EXPECT_THAT(new_errors(), IsEmpty());
  EXPECT_TRUE(memory.shape.seen.has_succeeded);
}

TEST_P(CompletionRings, AnErrorIsMissedOnceTooManyGoodEntriesFollowIt) {
  complete(IBV_WC_LOC_PROT_ERR, 8);
  complete(IBV_WC_SUCCESS, 10, kMostGoodEntries);
  complete(IBV_WC_REM_ACCESS_ERR, 9);
  complete(IBV_WC_SUCCESS, 10, kMostGoodEntries - 1);
  EXPECT_THAT(new_errors(), ElementsAre(RingError(IBV_WC_REM_ACCESS_ERR, 9)));
}

TEST_P(CompletionRings, ARingThatHasNotMovedCostsTwoSteps) {
  complete(IBV_WC_SUCCESS, 10, 300);
  EXPECT_THAT(new_errors(), IsEmpty());
  EXPECT_LT(memory.steps, 80U);
  EXPECT_THAT(new_errors(), IsEmpty());
  EXPECT_EQ(memory.steps, 2U);
}

TEST(HugeRings, AWalkThroughFlushesIsBoundedAndNotRepeated) {
  RingMemory memory(RING_MLX5, 1 << 18, 64);
  const mlx5_err_cqe flush{.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR, .op_own = MLX5_CQE_RESP_ERR << 4};
  for (size_t place = 0; place < memory.bytes.size(); place += sizeof flush)
    std::memcpy(&memory.bytes[place], &flush, sizeof flush);
  EXPECT_EQ(memory.walk().size(), size_t{kMostEntriesBack});
  EXPECT_THAT(memory.walk(), IsEmpty());
}

// A new QP may have the number of one whose flushes are still in the ring.
TEST_P(CompletionRings, EachErrorIsGivenOnceEvenIfItComesDuringAWalk) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<RingError> posted;
    std::vector<RingError> given;
    const auto post_sometimes = [&] {
      if (random() % 16 != 0) return;
      posted.emplace_back(IBV_WC_WR_FLUSH_ERR, written + 1);
      complete(IBV_WC_WR_FLUSH_ERR, written + 1);
    };
    for (int walk = 0; walk < 100; ++walk) {
      std::ranges::copy(listed(memory.walk(post_sometimes)), std::back_inserter(given));
      complete(IBV_WC_SUCCESS, written + 1, static_cast<uint32_t>(random() % 8));
    }
    std::ranges::copy(new_errors(), std::back_inserter(given));
    ASSERT_EQ(given, posted) << seed;
  }
}

}  // namespace
}  // namespace verbscope
