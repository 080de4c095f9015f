#include "config/values.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "base/text.h"

namespace verbscope {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

// clang-format off
constexpr auto kTimeUnits = std::to_array<Unit>({
    {"ms", 1e-3},
    {"s", 1}, {"sec", 1}, {"secs", 1}, {"second", 1}, {"seconds", 1},
    {"m", 60}, {"min", 60}, {"mins", 60}, {"minute", 60}, {"minutes", 60},
    {"h", 3600}, {"hr", 3600}, {"hrs", 3600}, {"hour", 3600}, {"hours", 3600},
    {"d", 86400}, {"day", 86400}, {"days", 86400},
    {"w", 604800}, {"week", 604800}, {"weeks", 604800}});
// A letter alone is a power of 1024, as it is to Slurm, systemd and Docker.
constexpr auto kSizeUnits = std::to_array<Unit>({
    {"", 1}, {"b", 1},
    {"kb", 1e3}, {"k", 0x1p10}, {"ki", 0x1p10}, {"kib", 0x1p10},
    {"mb", 1e6}, {"m", 0x1p20}, {"mi", 0x1p20}, {"mib", 0x1p20},
    {"gb", 1e9}, {"g", 0x1p30}, {"gi", 0x1p30}, {"gib", 0x1p30},
    {"tb", 1e12}, {"t", 0x1p40}, {"ti", 0x1p40}, {"tib", 0x1p40}});
// clang-format on
constexpr uint64_t kLargest = uint64_t{1} << 53;  // Prometheus keeps whole numbers up to here.

Unexpected bad(std::string advice) { return fail(ErrorKind::Malformed, std::move(advice)); }

std::optional<double> take_number(std::string_view& text) {
  double value = 0;
  const auto [next, status] =
      std::from_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed);
  if (status != std::errc{} || !(value >= 0 && value <= static_cast<double>(kLargest))) return std::nullopt;
  text = trim(text.substr(static_cast<size_t>(next - text.data())));
  return value;
}

std::optional<double> take_quantity(std::string_view& text, std::span<const Unit> units) {
  const auto number = take_number(text);
  const size_t length = std::min(text.find_first_of("0123456789 "), text.size());
  const auto unit = std::ranges::find(units, lower_case(text.substr(0, length)), &Unit::name);
  if (!number || unit == units.end()) return std::nullopt;
  text = trim(text.substr(length));
  return *number * unit->factor;
}

// Empty if `host` is no address of that family.
std::string shortest_form(int family, const std::string& host) {
  in6_addr binary{};
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (contains(host, {"\0", 1}) || inet_pton(family, host.c_str(), &binary) != 1) return {};
  if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&binary))
    return inet_ntop(AF_INET, &binary.s6_addr[12], text.data(), text.size());
  return inet_ntop(family, &binary, text.data(), text.size());
}

}  // namespace

Result<bool> parse_switch(std::string_view text) {
  const auto choice = parse_choice(text, {"false", "true", "no", "yes", "off", "on", "0", "1"});
  if (!choice) return bad("write true or false");
  return *choice % 2 == 1;
}

Result<uint64_t> parse_count(std::string_view text, uint64_t least) {
  const Count count = parse_number(trim(text));
  if (count && *count >= least && *count <= kLargest) return *count;
  return bad(fmt::format("write a whole number from {} up, in plain digits", least));
}

Result<uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  const auto bytes = take_quantity(text, kSizeUnits);
  if (!bytes || !text.empty() || *bytes > static_cast<double>(kLargest))
    return bad("write a size, such as 100M, 95GiB or 500MB");
  return static_cast<uint64_t>(*bytes);
}

Result<double> parse_ratio(std::string_view text) {
  text = trim(text);
  const auto ratio = take_quantity(text, std::array<Unit, 2>{{{"", 1}, {"%", 0.01}}});
  if (!ratio || !text.empty() || *ratio <= 0 || *ratio > 1)
    return bad("write a share above 0 and up to 1, such as 0.8 or 80%");
  return *ratio;
}

Result<Seconds> parse_any_duration(std::string_view text) {
  Seconds length{0};
  text = trim(text);
  do {
    const auto part = take_quantity(text, kTimeUnits);
    if (!part) return bad("write a time with its unit, such as 15s, 500ms or 1m30s");
    length += Seconds(*part);
  } while (!text.empty());
  return length;
}

Result<Duration> parse_duration(std::string_view text) {
  const auto length = parse_any_duration(text);
  if (!length) return fail(length.error());
  if (length->count() < 0.01 || length->count() > 30 * 86400) return bad("write a time from 10ms to 30d");
  return std::chrono::round<Duration>(*length);
}

Result<std::string> parse_pattern(std::string_view text) {
  text = trim(text);
  const bool is_regex = text.starts_with('^') || text.find_first_of("$|()+\\") != std::string_view::npos ||
                        contains(text, ".*");
  if (text.empty() || is_regex || text.find_first_of(", ") != std::string_view::npos) {
    return bad("write one shell pattern, such as mlx5_* or mlx5_[0-3], not a regular expression or a list");
  }
  return std::string(text);
}

Result<std::string> parse_job_pattern(std::string_view text) {
  constexpr size_t kLongest = 255;
  text = trim(text);
  if (text.starts_with("/sys/fs/cgroup/")) text.remove_prefix(std::string_view("/sys/fs/cgroup/").size());
  std::string pattern = fmt::format("{}", fmt::join(split(text, '/'), "/"));
  const size_t mark = pattern.find("{id}");
  if (mark == std::string::npos || mark != pattern.rfind("{id}") ||
      pattern.find_first_of("^$|()+") != std::string::npos)
    return bad(
        "write parts of a cgroup's path with one {id}, and * for any text, such as "
        "batch.slice/job-{id}.scope");
  if (pattern.find_first_not_of("*/") == mark && pattern.find_last_not_of("*/") == mark + 3)
    return bad(
        "add the name of the folder that the jobs are in, such as jobs/{id}, or every process would be in a "
        "job");
  if (pattern.size() > kLongest)
    return bad("write at most 255 characters; the first parts of the path can be left out");
  return pattern;
}

Result<size_t> parse_choice(std::string_view text, const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, lower_case(trim(text)), lower_case);
  if (found == choices.end()) return bad(fmt::format("write one of {}", fmt::join(choices, ", ")));
  return static_cast<size_t>(found - choices.begin());
}

std::string ListenAddress::text() const {
  return is_ipv6() ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

bool ListenAddress::includes(const ListenAddress& other) const {
  if (port != other.port || port == 0) return false;  // Port 0 is another free one each time.
  return *this == other || is_dual_stack() || (is_wildcard() && !other.is_ipv6());
}

Result<ListenAddress> parse_listen_address(std::string_view text) {
  const std::string lower = lower_case(trim(text));
  if (contains(lower, "://")) return bad("write HOST:PORT with no scheme; --web.config.file switches TLS on");
  if (contains(lower, "%"))
    return bad("a zone cannot be given; write [::]:PORT, which includes link-local addresses");

  const size_t colon = lower.rfind(':');
  std::string host = colon == std::string::npos ? "" : lower.substr(0, colon);
  if (host.empty()) host = ListenAddress().host;
  if (host == "localhost") host = "127.0.0.1";
  const bool is_in_brackets = host.starts_with('[') && host.ends_with(']');
  host = is_in_brackets ? shortest_form(AF_INET6, host.substr(1, host.size() - 2))
                        : shortest_form(AF_INET, host);
  const Count port = parse_number(std::string_view(lower).substr(colon + 1));
  if (host.empty() || !port || *port > UINT16_MAX) {
    return bad("write :PORT, IPV4:PORT or [IPV6]:PORT, such as :14791, 127.0.0.1:14791 or [::]:14791");
  }
  return ListenAddress{host, static_cast<uint16_t>(*port)};
}

std::vector<ListenAddress> without_overlaps(const std::vector<ListenAddress>& addresses) {
  std::vector<ListenAddress> kept;
  for (const ListenAddress& address : addresses) {
    if (std::ranges::any_of(kept, [&](const auto& other) { return other.includes(address); })) continue;
    std::erase_if(kept, [&](const auto& other) { return address.includes(other); });
    kept.push_back(address);
  }
  return kept;
}

}  // namespace verbscope
