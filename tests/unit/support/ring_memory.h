// A job's memory with a completion ring in it, and whole walks of that ring.
#pragma once

#include <cstdlib>
#include <cstring>
#include <set>
#include <vector>

#include "collectors/failures/bpf/rings.h"

namespace verbscope {

struct RingMemory {
  static constexpr uint64_t kAddress = 0x7f0000000000;

  RingMemory(ring_format format, uint32_t entries, uint32_t entry_bytes)
      : shape{.address = kAddress, .entries = entries, .entry_bytes = entry_bytes, .format = format},
        bytes(first_entry() + size_t{entries} * entry_bytes) {}

  size_t first_entry() const { return shape.format == RING_RXE ? size_t{kRxeFirstEntry} : 0; }

  // The errors that are new since the last walk. `between_steps` stands for the adapter and the job.
  std::vector<ring_entry> walk(const auto& between_steps) {
    std::vector<ring_entry> errors;
    ring_walk state{.ring = shape};
    for (steps = 0; state.phase != WALK_DONE; ++steps) {
      if (walk_step(&state, this)) errors.push_back(state.entry);
      between_steps();
    }
    shape.seen = state.ring.seen;
    return errors;
  }
  std::vector<ring_entry> walk() {
    return walk([] {});
  }

  ring shape;
  std::vector<unsigned char> bytes;
  uint64_t steps = 0;               // Of the last walk.
  std::set<uint64_t> read_offsets;  // Within an entry.
};

}  // namespace verbscope

// A read outside the ring ends the program.
RING_FUNCTION __u32 read_ring_word(void* reader, __u64 address) {
  auto& memory = *static_cast<verbscope::RingMemory*>(reader);
  const uint64_t offset = address - verbscope::RingMemory::kAddress;
  __u32 word = 0;
  if (offset > memory.bytes.size() - sizeof word) std::abort();
  if (offset >= memory.first_entry())
    memory.read_offsets.insert((offset - memory.first_entry()) % memory.shape.entry_bytes);
  std::memcpy(&word, &memory.bytes[offset], sizeof word);
  return word;
}
