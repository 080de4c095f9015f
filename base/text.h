// Taking text apart, and making it safe to show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/count.h"

namespace verbscope {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

// Each removes what it returns from the front of `text`.
std::string_view take_until(std::string_view& text, char separator);
std::string_view take_word(std::string_view& text);

// The whole of `text` must be the number. Base 16 allows a leading "0x".
Count parse_number(std::string_view text, int base = 10);

// The first word after `key` on the line that starts with it, as in /proc/meminfo. Empty if none does.
std::string_view word_after(std::string_view text, std::string_view key);
// The same for a size that the kernel gives in kB.
Count bytes_after(std::string_view text, std::string_view key);

bool is_plain_ascii(std::string_view text);

// Valid UTF-8 that no terminal acts on: bad bytes become U+FFFD, and control characters \xNN or \uNNNN.
std::string printable(std::string_view text);

}  // namespace verbscope
