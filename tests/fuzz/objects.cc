#include <fuzzer/FuzzedDataProvider.h>

#include "collectors/bpf/mlx5_opcodes.h"
#include "collectors/objects/census.h"
#include "tests/fuzz/input.h"

// Objects may come in any order. The queues never get more bytes than the buffers have.
void verbscope::fuzz(std::string_view input) {
  FuzzedDataProvider data(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  ObjectTally tally(profile_of(data.PickValueInArray({"mlx5", "mlx5", "efa", "qedr"})).object_types, 4096);
  uint64_t bytes = 0;
  while (data.remaining_bytes() > 0) {
    const object_row row{
        .buffer_bytes = uint64_t{4096} * data.ConsumeIntegral<uint8_t>(),
        .mr_length = data.ConsumeIntegral<uint8_t>(),
        .type = data.PickValueInArray<uint16_t>(
            {OBJECT_CQ, OBJECT_QP, OBJECT_SRQ, OBJECT_MR, OBJECT_DEVX, OBJECT_DEVX_UMEM, OBJECT_MLX5_UAR}),
        .subtype = data.PickValueInArray<uint16_t>({2, 8, 10, 0xff, MLX5_CREATE_MKEY, MLX5_CREATE_CQ,
                                                    MLX5_CREATE_QP, MLX5_CREATE_DCT, MLX5_CREATE_RMP}),
        .is_pinned = data.ConsumeBool()};
    bytes += row.buffer_bytes;
    tally.add(row);
  }
  const SeenQueues queues = tally.totals().queues.value_or(SeenQueues());
  require(queues.qp_bytes.value_or(0) + queues.cq_bytes.value_or(0) + queues.srq_bytes.value_or(0) <= bytes);
}
