// The agents that are to be asked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace verbscope {

struct Target {
  std::string node;     // What the answer calls it. Empty to take the name that its agent gives.
  std::string host;     // For the URL, and so for TLS. An IPv6 address has no brackets.
  std::string address;  // Where it is not that of `host`.
  std::optional<uint16_t> port;

  // What it is asked about, where that is not what the user typed.
  std::vector<std::string> jobs;
  std::vector<std::string> pods;
};

// For --nodes: a hostlist whose entries may end in ":PORT". A name with several addresses gives a target for
// each. A name that has none stays, and fails when it is asked.
Result<std::vector<Target>> targets_in(std::string_view list);

}  // namespace verbscope
