// What `status` and the page say, before either lays it out.
#pragma once

#include <string>
#include <vector>

#include "analysis/advice/findings.h"

namespace verbscope {

enum class Tone { Plain, Good, Warning, Critical };

constexpr Tone tone_of(Severity severity) {
  switch (severity) {
    case Severity::Critical:
      return Tone::Critical;
    case Severity::Warning:
      return Tone::Warning;
    case Severity::Info:
      return Tone::Plain;
  }
  return Tone::Plain;
}

inline constexpr std::string_view kHoldersTitle = "Top holders";
inline constexpr std::string_view kHeadroomTitle = "Room for more like its own, and the wall that stops it";

struct Meter {
  std::string label;
  std::optional<double> ratio;  // Empty where there is no limit to fill.
  Tone tone = Tone::Plain;
  std::string figures;
  std::string note;
};

struct DeviceView {
  std::string name;
  std::string description;
  std::vector<Meter> meters;
  std::string summary;
};

// The first row is the heading.
struct Table {
  size_t text_columns = 0;  // The others hold figures.
  std::vector<std::vector<std::string>> rows;
  std::string footer;
};

struct StatusView {
  std::string host;
  std::string time;
  std::string verdict;
  Tone tone = Tone::Good;
  std::vector<Finding> findings;
  std::string more_findings;
  std::vector<DeviceView> devices;
  std::string other_devices;
  Table holders;
  std::vector<Meter> limits;
  Table headroom;
};

StatusView view_of(const Report& report, bool with_pids);

}  // namespace verbscope
