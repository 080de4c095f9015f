#include "agent/commands/since.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "base/text.h"
#include "config/values.h"

namespace verbscope {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trim(text.substr(prefix.size()));
  return true;
}

// Changes neither `text` nor `time` unless the front of `text` is in that format of strptime().
bool take_time(std::string_view& text, const char* format, std::tm& time) {
  const std::string terminated(text);
  std::tm parsed = time;
  const char* rest = strptime(terminated.c_str(), format, &parsed);
  if (rest == nullptr) return false;
  text = trim(text.substr(static_cast<size_t>(rest - terminated.c_str())));
  time = parsed;
  return true;
}

std::optional<double> seconds_back_in(std::string_view text) {
  const bool is_from_now = take_prefix(text, "now");
  if (is_from_now && text.empty()) return 0;
  const bool has_minus = take_prefix(text, "-");
  if (is_from_now && !has_minus) return std::nullopt;
  if (const Count seconds = parse_number(text); seconds && is_from_now) return static_cast<double>(*seconds);
  if (text.ends_with("ago")) text.remove_suffix(3);
  const bool is_one = take_prefix(text, "an ") || take_prefix(text, "a ");
  const auto length = parse_any_duration((is_one ? "1" : "") + std::string(text));
  return length ? std::optional(length->count()) : std::nullopt;
}

bool take_day(std::string_view& text, std::tm& time) {
  if (take_prefix(text, "today")) return true;
  if (take_prefix(text, "yesterday")) {
    --time.tm_mday;  // mktime() makes the 0th the last of the month before.
    return true;
  }
  std::tm date = time;
  std::string_view rest = text;
  if (!take_time(rest, "%F", date)) return false;
  const std::chrono::year_month_day day =
      std::chrono::year(date.tm_year + 1900) / (date.tm_mon + 1) / date.tm_mday;
  if (!day.ok() || day.year() < std::chrono::year(1970)) return false;
  take_prefix(rest, "t");
  text = rest;
  time = date;
  return true;
}

bool take_time_of_day(std::string_view& text, std::tm& time) {
  if (take_prefix(text, "midnight")) return true;
  if (take_prefix(text, "noon")) {
    time.tm_hour = 12;
    return true;
  }
  for (const char* format : {"%I:%M:%S %p", "%I:%M %p", "%I %p", "%T", "%H:%M"}) {
    if (!take_time(text, format, time)) continue;
    // Kubernetes gives fractions of a second.
    if (take_prefix(text, "."))
      text = trim(text.substr(std::min(text.find_first_not_of("0123456789"), text.size())));
    return true;
  }
  return false;
}

// `zone` is empty, an offset, UTC, or the local zone's name, which the answers print.
std::optional<double> unix_time_of(std::tm time, std::string_view zone) {
  if (zone == "z" || zone == "utc" || zone == "gmt") return static_cast<double>(timegm(&time));
  if (std::tm offset{}; take_time(zone, "%z", offset))
    return zone.empty() ? std::optional(static_cast<double>(timegm(&time) - offset.tm_gmtoff)) : std::nullopt;
  time.tm_isdst = -1;
  const auto local = static_cast<double>(mktime(&time));
  return zone.empty() || zone == lower_case(time.tm_zone) ? std::optional(local) : std::nullopt;
}

std::optional<double> moment_in(std::string_view text, double now) {
  if (take_prefix(text, "@")) {
    const Count seconds = parse_number(text);
    constexpr uint64_t kYear10000 = 253'402'300'800;
    return seconds && *seconds < kYear10000 ? std::optional(static_cast<double>(*seconds)) : std::nullopt;
  }
  std::tm time = fmt::localtime(static_cast<time_t>(now));
  time.tm_hour = time.tm_min = time.tm_sec = 0;
  const bool has_day = take_day(text, time);
  if (!take_time_of_day(text, time) && !has_day) return std::nullopt;
  const auto moment = unix_time_of(time, text);
  if (has_day || moment <= now) return moment;
  --time.tm_mday;  // At one in the morning, 23:00 was yesterday.
  return unix_time_of(time, text);
}

}  // namespace

Result<double> parse_since(std::string_view typed, double now) {
  const std::string text = lower_case(trim(typed));
  if (contains(text, "/"))
    return fail(ErrorKind::Malformed,
                "the day or the month could come first; write a date such as 2026-03-01");
  if (const auto back = seconds_back_in(text)) {
    if (trim(typed).ends_with('M'))
      return fail(ErrorKind::Malformed, "M could be minutes or months; write a length such as 30m or 30d");
    return std::max(now - *back, 0.0);
  }
  if (const auto moment = moment_in(text, now)) return std::max(*moment, 0.0);
  return fail(ErrorKind::Malformed,
              "write a length of time such as 10m or '2 hours ago', or a moment such as yesterday, 14:00 or "
              "'2026-03-01 14:00'");
}

}  // namespace verbscope
