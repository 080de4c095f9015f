// From an event of the BPF program to a FailedCall.
#pragma once

#include <sys/types.h>

#include <span>

#include "collectors/failures/bpf/event.h"
#include "model/failures.h"

namespace verbscope {

struct SeenCall {
  failure_key key{};
  FailedCall call;       // Without `time` and `device`.
  uint64_t time_ns = 0;  // On the steady clock.
  like_ends ends{};      // Only in an entry of the map `new_ends`.

  // One of these tells the device, unless the call is of none, as rdma_cm's are.
  std::optional<dev_t> uverbs_number;
  std::string uverbs_name;
};

// A key, as a BPF map takes it.
std::span<const std::byte> bytes_of(const auto& key) { return std::as_bytes(std::span(&key, 1)); }

ProcessEnd process_end_of(Pid pid, uint32_t wait_status, bool was_told_to_stop);

// Empty if the bytes are no event.
std::optional<SeenCall> decode_event(std::span<const std::byte> bytes, uint64_t page_bytes);

}  // namespace verbscope
