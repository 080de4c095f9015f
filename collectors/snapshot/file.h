// A snapshot as a JSON file with a format version.
#pragma once

#include <string>
#include <string_view>

#include "collectors/base/result.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

// Adding a field needs no new version: a reader skips unknown keys and defaults missing ones.
inline constexpr uint64_t kSnapshotFormat = 1;
inline constexpr size_t kMaxSnapshotBytes = size_t{32} << 20;

std::string encode_snapshot(const Snapshot& snapshot);
Result<Snapshot> decode_snapshot(std::string_view text);

Result<void> save_snapshot(const std::string& path, const Snapshot& snapshot);
Result<Snapshot> load_snapshot(const std::string& path);

}  // namespace verbscope
