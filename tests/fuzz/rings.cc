#include <fuzzer/FuzzedDataProvider.h>

#include "tests/fuzz/input.h"
#include "tests/unit/support/ring_memory.h"

// The job may put anything in its ring, also in the middle of a walk. The walk stays within the ring, ends
// soon, and reads no more than three words of an entry.
void verbscope::fuzz(std::string_view input) {
  FuzzedDataProvider data(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  const ring_format format = data.PickValueInArray({RING_MLX5, RING_MLX4, RING_RXE});
  const uint32_t entries = data.ConsumeIntegralInRange<uint32_t>(0, 128);
  RingMemory memory(format, entries, data.ConsumeBool() ? 64 : data.ConsumeIntegralInRange<uint32_t>(0, 300));
  if (!is_readable(&memory.shape)) return;
  const auto scribble = [&] {
    memory.bytes[data.ConsumeIntegralInRange<size_t>(0, memory.bytes.size() - 1)] =
        data.ConsumeIntegral<uint8_t>();
  };
  std::ranges::fill(memory.bytes, data.ConsumeIntegral<uint8_t>());
  for (int walk = 0; walk < 8; ++walk) {
    for (int writes = data.ConsumeIntegral<uint8_t>(); writes > 0; --writes) scribble();
    const bool is_written_meanwhile = data.ConsumeBool();
    const auto errors = memory.walk([&] {
      if (is_written_meanwhile) scribble();
    });
    require(memory.steps <= 2 * entries + 30 && errors.size() <= entries && memory.read_offsets.size() <= 3);
    for (const ring_entry& error : errors) require(error.status <= 0xff && error.qpn <= 0xffffff);
  }
}
