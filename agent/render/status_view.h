// What `status` and the page say, before either lays it out.
#pragma once

#include <string>
#include <vector>

#include "agent/render/device_view.h"
#include "analysis/findings/findings.h"

namespace verbscope {

struct MergedFinding {
  Severity severity = Severity::Warning;
  std::string text;  // The first finding's text, and then "Likewise: Slurm job 43 (8 MiB)."
};

// The findings that one fix mends, the most severe first.
struct Advice {
  std::vector<MergedFinding> findings;
  Fix fix;

  Severity severity() const { return findings.front().severity; }
};

inline constexpr std::string_view kHoldersTitle = "Largest holders";
inline constexpr std::string_view kLimitsTitle = "Nearest limits";
inline constexpr std::string_view kHeadroomTitle = "Headroom per process";
inline constexpr std::string_view kNotesTitle = "Also worth knowing";

struct Verdict {
  std::string text;
  Tone tone = Tone::Plain;
};

struct StatusView {
  std::string host;
  std::string time;
  Verdict verdict;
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
