// A snapshot, with the recent history, as a file of JSON in UTF-8, which may be compressed with gzip.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "model/history.h"
#include "store/format.h"

namespace verbscope {

std::string encode_snapshot(const NodeState& state);
Result<NodeState> decode_snapshot(std::string_view text);

// A name that ends in .gz is reason enough to compress. The limit on the size is of the plain text.
Result<void> save_snapshot(const std::string& path, const NodeState& state,
                           Readers readers = Readers::Everybody, bool compressed = false);
Result<NodeState> load_snapshot(const std::string& path);

// `name` is for the messages.
Result<NodeState> read_snapshot(const Descriptor& file, const std::string& name);
Result<void> write_snapshot(const Descriptor& file, const std::string& name, const NodeState& state,
                            bool compressed);

}  // namespace verbscope
