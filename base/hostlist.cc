#include "base/hostlist.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "base/text.h"

namespace verbscope {
namespace {

constexpr size_t kLongestHostlist = 1 << 20;
constexpr size_t kLongestHost = 300;  // A name in DNS with a port, and a little more.
constexpr size_t kMostDigits = 18;    // Then no sum of two numbers overflows.
constexpr std::string_view kDecimalDigits = "0123456789";
constexpr std::string_view kHostSeparators = ", \t\r\n";

struct NumberRange {
  uint64_t first = 0;
  uint64_t last = 0;
  size_t width = 0;
};

// Some text, and the brackets after it, if any.
struct PatternPart {
  std::string_view text;
  std::vector<NumberRange> ranges;
};
using HostPattern = std::vector<PatternPart>;

Unexpected bad_hostlist(std::string_view part, std::string_view fault) {
  constexpr size_t kShown = 60;
  return fail(ErrorKind::Malformed, fmt::format("\"{}{}\" {}", printable(part.substr(0, kShown)),
                                                part.size() > kShown ? "..." : "", fault));
}

std::string padded_number(uint64_t number, size_t width) { return fmt::format("{:0{}}", number, width); }

Result<std::vector<NumberRange>> parse_ranges(std::string_view text) {
  std::vector<NumberRange> ranges;
  for (const std::string_view range : split(text, ',')) {
    const size_t dash = range.find('-');
    const std::string_view low = trim(range.substr(0, dash));
    const std::string_view high = dash == std::string_view::npos ? low : trim(range.substr(dash + 1));
    const Count first = parse_number(low);
    const Count last = parse_number(high);
    if (!first || !last || std::max(low.size(), high.size()) > kMostDigits)
      return bad_hostlist(range, "is no range of numbers; write one such as node[001-016,018]");
    if (*first > *last) return bad_hostlist(range, "runs backwards; write the lower number first");
    ranges.push_back({*first, *last, low.size()});
  }
  if (ranges.empty()) return bad_hostlist("[]", "holds no number; write a range such as node[001-016,018]");
  return ranges;
}

// Removes one entry from the front of `list`.
Result<HostPattern> take_pattern(std::string_view& list) {
  const std::string_view whole = list;
  HostPattern pattern;
  size_t at = 0;
  while ((at = list.find_first_of("[], \t\r\n", at)) != std::string_view::npos) {
    if (list[at] == ']') return bad_hostlist(whole, "has a ] with no [ before it");
    if (list[at] != '[') break;
    const size_t end = list.find_first_of("[]", at + 1);
    if (end == std::string_view::npos || list[end] == '[')
      return bad_hostlist(whole, "has a [ with no ] after it");
    const std::string_view inside = list.substr(at + 1, end - at - 1);
    if (contains(inside, ":") && inside.find_first_of(kHostSeparators) == std::string_view::npos) {
      at = end + 1;  // An IPv6 address.
      continue;
    }
    auto ranges = parse_ranges(inside);
    if (!ranges) return fail(ranges.error());
    pattern.push_back({list.substr(0, at), std::move(*ranges)});
    list.remove_prefix(end + 1);
    at = 0;
  }
  pattern.push_back({list.substr(0, at), {}});
  list.remove_prefix(pattern.back().text.size());
  return pattern;
}

// Any count past the limit is given as the limit and one.
uint64_t count_of_names(const HostPattern& pattern) {
  constexpr uint64_t kTooMany = kMostHosts + 1;
  uint64_t names = 1;
  for (const PatternPart& part : pattern) {
    uint64_t numbers = 0;
    for (const NumberRange& range : part.ranges)
      numbers = std::min(numbers + range.last - range.first + 1, kTooMany);
    names = std::min(names * std::max<uint64_t>(numbers, 1), kTooMany);
  }
  return names;
}

size_t longest_name(const HostPattern& pattern) {
  size_t length = 0;
  for (const PatternPart& part : pattern) {
    size_t digits = 0;
    for (const NumberRange& range : part.ranges)
      digits = std::max(digits, padded_number(range.last, range.width).size());
    length += part.text.size() + digits;
  }
  return length;
}

std::vector<std::string> names_of_pattern(const HostPattern& pattern) {
  std::vector<std::string> names{""};
  for (const PatternPart& part : pattern) {
    std::vector<std::string> longer;
    for (std::string& name : names) {
      name += part.text;
      for (const NumberRange& range : part.ranges) {
        for (uint64_t number = range.first; number <= range.last; ++number)
          longer.push_back(name + padded_number(number, range.width));
      }
    }
    if (!part.ranges.empty()) names = std::move(longer);
  }
  return names;
}

// The runs of digits that brackets may stand for, from the left. Those of an IPv6 address in brackets may
// not.
std::vector<std::string_view> numbers_in_name(std::string_view name) {
  std::vector<std::string_view> numbers;
  name.remove_prefix(name.rfind(']') + 1);
  for (size_t at = 0; (at = name.find_first_of(kDecimalDigits)) != std::string_view::npos;) {
    name.remove_prefix(at);
    const std::string_view number = name.substr(0, name.find_first_not_of(kDecimalDigits));
    if (number.size() <= kMostDigits) numbers.push_back(number);
    name.remove_prefix(number.size());
  }
  return numbers;
}

// It puts node9 before node10.
std::string natural_key(std::string_view name) {
  std::string key;
  const char* copied = name.data();
  for (const std::string_view number : numbers_in_name(name)) {
    key.append(copied, number.data()).append(kMostDigits - number.size(), '0');
    copied = number.data();
  }
  return key.append(copied, name.data() + name.size()).append(1, '\0').append(name);
}

std::string ranges_text(const std::vector<std::string_view>& numbers) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    const uint64_t start = parse_number(numbers[first]).value_or(0);
    while (last + 1 < numbers.size() &&
           numbers[last + 1] == padded_number(start + last + 1 - first, numbers[first].size())) {
      ++last;
    }
    ranges.push_back(first == last ? std::string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::format("[{}]", fmt::join(ranges, ","));
}

}  // namespace

Result<std::vector<std::string>> expand_hostlist(std::string_view list) {
  if (list.size() > kLongestHostlist)
    return bad_hostlist(list, "is longer than 1 MiB; write ranges, such as node[001-016]");
  std::vector<HostPattern> patterns;
  uint64_t count = 0;
  for (std::string_view rest = list;;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(kHostSeparators), rest.size()));
    if (rest.empty()) break;
    const std::string_view entry = rest;
    auto pattern = take_pattern(rest);
    if (!pattern) return fail(pattern.error());
    if (longest_name(*pattern) > kLongestHost) return bad_hostlist(entry, "is too long for a host's name");
    count += count_of_names(*pattern);
    if (count > kMostHosts)
      return bad_hostlist(list, fmt::format("names more than {} hosts; name fewer at a time", kMostHosts));
    patterns.push_back(std::move(*pattern));
  }

  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  for (const HostPattern& pattern : patterns) {
    for (std::string& name : names_of_pattern(pattern)) {
      if (seen.insert(name).second) names.push_back(std::move(name));
    }
  }
  return names;
}

std::string hostlist_text(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());

  // Names that differ in their last number are folded first. Those left over may differ in an earlier one,
  // as with a port or a domain after it.
  constexpr size_t kNumbersTried = 6;
  std::map<std::string, std::string> entries;
  std::vector<std::string_view> unfolded(names.begin(), names.end());
  for (size_t from_end = 1; from_end <= kNumbersTried; ++from_end) {
    std::map<std::pair<std::string_view, std::string_view>, std::vector<std::string_view>> groups;
    for (const std::string_view name : std::exchange(unfolded, {})) {
      const auto numbers = numbers_in_name(name);
      if (numbers.size() < from_end) {
        entries.emplace(natural_key(name), name);
        continue;
      }
      const std::string_view number = numbers[numbers.size() - from_end];
      const auto at = static_cast<size_t>(number.data() - name.data());
      groups[{name.substr(0, at), name.substr(at + number.size())}].push_back(number);
    }
    for (auto& [around, numbers] : groups) {
      const auto& [before, after] = around;
      std::ranges::sort(numbers, {},
                        [](std::string_view number) { return std::pair(number.size(), number); });
      const std::string_view first(numbers[0].data() - before.size(),
                                   before.size() + numbers[0].size() + after.size());
      if (numbers.size() == 1) {
        unfolded.push_back(first);
      } else {
        entries.emplace(natural_key(first), fmt::format("{}{}{}", before, ranges_text(numbers), after));
      }
    }
  }
  for (const std::string_view name : unfolded) entries.emplace(natural_key(name), name);

  std::string text;
  for (const auto& [key, entry] : entries) text.append(text.empty() ? "" : ",").append(entry);
  return text;
}

}  // namespace verbscope
