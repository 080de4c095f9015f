// Parsers for the values of settings. An error's message says what to write instead.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace verbscope {

Result<bool> parse_switch(std::string_view text);
Result<uint64_t> parse_count(std::string_view text, uint64_t least = 0);
Result<uint64_t> parse_size(std::string_view text);
Result<double> parse_ratio(std::string_view text);
Result<Seconds> parse_any_duration(std::string_view text);
Result<Duration> parse_duration(std::string_view text);  // One that makes sense for a setting.
Result<std::string> parse_pattern(std::string_view text);

// A pattern of cgroups with `{id}` in it.
Result<std::string> parse_job_pattern(std::string_view text);

// The index of `text` among `choices`, in any letter case.
Result<size_t> parse_choice(std::string_view text, const std::vector<std::string_view>& choices);

struct ListenAddress {
  std::string host = "0.0.0.0";  // In its shortest form, and without brackets.
  uint16_t port = 14791;

  bool is_ipv6() const { return host.find(':') != std::string::npos; }
  // As in Go's servers, the unspecified address of IPv6 takes IPv4 too.
  bool is_dual_stack() const { return host == "::"; }
  bool is_wildcard() const { return is_dual_stack() || host == ListenAddress().host; }
  bool includes(const ListenAddress& other) const;
  std::string text() const;

  bool operator==(const ListenAddress&) const = default;
};

Result<ListenAddress> parse_listen_address(std::string_view text);

// Leaves out each address that another includes, as :80 does 127.0.0.1:80. The kernel would refuse to
// listen on the two together.
std::vector<ListenAddress> without_overlaps(const std::vector<ListenAddress>& addresses);

}  // namespace verbscope
