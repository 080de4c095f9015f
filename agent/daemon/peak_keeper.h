// Keeps the snapshot of the fullest recent moment in a file.
#pragma once

#include <string>

#include "analysis/limits/fullness.h"
#include "collectors/base/clock.h"
#include "config/settings.h"

namespace verbscope {

class PeakKeeper {
 public:
  // Takes up the file that an earlier run left, so that a restart does not lose it.
  explicit PeakKeeper(const Settings& settings);

  Result<void> consider(const Snapshot& snapshot, const Fullness& fullness);

 private:
  std::string path_;
  double keep_seconds_;
  double kept_score_ = -1;
  double kept_at_ = 0;
  std::optional<std::set<std::string>> near_before_;
};

// A command that runs once has seen no peak, so it takes those of a running agent's file, if that is recent.
void add_kept_peaks(Snapshot& snapshot, const Settings& settings);

}  // namespace verbscope
