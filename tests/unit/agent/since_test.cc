#include "agent/commands/since.h"

#include <cstdlib>

#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
class Since : public testing::Test {
 protected:
  Since() {
    if (const char* zone = getenv("TZ")) zone_before_ = zone;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
  }
  ~Since() override {
    zone_before_ ? setenv("TZ", zone_before_->c_str(), 1) : unsetenv("TZ");
    tzset();
  }

  static constexpr double kHour = 3600;
  static constexpr double kMidnight = 1'772'319'600;  // 2026-03-01 00:00 CET.
  static constexpr double kNow = kMidnight + 13 * kHour;

 private:
  std::optional<std::string> zone_before_;
};
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(Since, ALengthCountsBackFromNow) {
  const std::pair<const char*, double> cases[] = {{"now", 0},        {"1h", 1},          {"-1h", 1},
                                                  {"1h 30min", 1.5}, {"2 hours ago", 2}, {"an hour ago", 1},
                                                  {"now-1hour", 1},  {"NOW-2days", 48},  {"now-1800", 0.5},
                                                  {"1 week", 168},   {"90d", 2160}};
  for (const auto& [typed, hours] : cases) EXPECT_EQ(parse_since(typed, kNow), kNow - hours * kHour) << typed;
  EXPECT_EQ(parse_since("99999 weeks", kNow), 0);
}

TEST_F(Since, AMomentIsLocalUnlessItNamesAZone) {
  const std::pair<const char*, double> cases[] = {{"today", 0},
                                                  {"midnight", 0},
                                                  {"noon", 12},
                                                  {" Yesterday ", -24},
                                                  {"yesterday 14:00", -10},
                                                  {"9:30", 9.5},
                                                  {"23:00", -1},
                                                  {"2pm", -10},
                                                  {"12:30 AM", 0.5},
                                                  {"2026-03-01", 0},
                                                  {"2026-03-01 10:00", 10},
                                                  {"2026-03-01T10:00:00", 10},
                                                  {"2026-03-01 10:00:00 CET", 10},
                                                  {"2026-03-01 10:00:00 UTC", 11},
                                                  {"2026-03-01T10:00:00.123Z", 11},
                                                  {"2026-03-01T10:00:00-05:00", 16},
                                                  {"@1772323200", 1}};
  for (const auto& [typed, hours] : cases)
    EXPECT_EQ(parse_since(typed, kNow), kMidnight + hours * kHour) << typed;
}

TEST_F(Since, TheDayOnWhichTheClocksGoForwardHas23Hours) {
  constexpr double kMarch30 = 1'774'821'600;
  EXPECT_EQ(parse_since("yesterday", kMarch30 + kHour), kMarch30 - 23 * kHour);
}

TEST_F(Since, WhatHasNoOneMeaningIsRefused) {
  EXPECT_THAT(error_of(parse_since("03/01/26", kNow)), HasSubstr("the day or the month"));
  EXPECT_THAT(error_of(parse_since("1M", kNow)), HasSubstr("minutes or months"));
  for (const char* typed : {"", "10", "4200.0", "ago", "-", "+1h", "now+1hour", "now 1h", "2026-02-30",
                            "26-03-01", "25:00", "10:00 PST", "@x", "monday"})
    EXPECT_THAT(error_of(parse_since(typed, kNow)), HasSubstr("such as 10m")) << typed;
}

}  // namespace
}  // namespace verbscope
