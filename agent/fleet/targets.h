// The agents that are to be asked.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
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

// Whether it is a host's name or an IP address, and so may go into a URL.
bool is_host(const std::string& text);
bool is_ip_address(const std::string& text);

// One HOST or HOST:PORT. It has no `node` yet.
Result<Target> parse_target(const std::string& entry);

std::vector<std::string> addresses_of_host(const std::string& name);

struct NameService {
  std::function<std::vector<std::string>(const std::string&)> addresses_of = addresses_of_host;
  Duration patience = std::chrono::seconds(3);
};

// For --nodes: a hostlist whose entries may end in ":PORT". A name with several addresses gives a target for
// each. A name that has none stays, and fails when it is asked. `node` is set only where a name stands for
// one agent. An error is Malformed, or Stuck if the list is one name and the name service does not answer.
Result<std::vector<Target>> targets_in(std::string_view list, const NameService& names = {});

}  // namespace verbscope
