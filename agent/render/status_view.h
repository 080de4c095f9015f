// What `status` and the page say, before either lays it out.
#pragma once

#include <string>
#include <vector>

#include "agent/render/device_view.h"
#include "agent/render/merged_findings.h"

namespace verbscope {

inline constexpr std::string_view kHoldersTitle = "Largest holders";
inline constexpr std::string_view kLimitsTitle = "Nearest limits";
inline constexpr std::string_view kHeadroomTitle = "Headroom per process";
inline constexpr std::string_view kNotesTitle = "Also worth knowing";

// The first row is the heading.
struct Table {
  size_t text_columns = 0;  // The others hold figures.
  std::vector<std::vector<std::string>> rows;
  std::string footer;
};

struct Verdict {
  std::string text;
  Tone tone = Tone::Plain;
};

struct StatusView {
  std::string host;
  std::string time;
  Verdict verdict;
  bool verdict_only_counts = false;  // It sums up the trouble, and says nothing more.
  std::vector<Advice> trouble;
  std::string more_trouble;
  DevicesView devices;
  Table holders;
  std::vector<Meter> limits;
  Table headroom;
  std::vector<Advice> notes;
};

StatusView view_of(const Selection& selection, bool with_pids);

// For a selection that has no warning: that no limit is near, or why that cannot be said.
Verdict verdict_without_trouble(const Selection& selection);

}  // namespace verbscope
