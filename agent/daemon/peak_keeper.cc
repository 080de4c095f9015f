#include "agent/daemon/peak_keeper.h"

#include <sys/stat.h>

#include "analysis/analyze.h"
#include "collectors/peaks.h"
#include "collectors/snapshot/file/file.h"

namespace verbscope {

PeakKeeper::PeakKeeper(const Settings& settings)
    : path_(settings.peak_file), keep_seconds_(Seconds(settings.peak_keep).count()) {
  if (const auto kept = load_snapshot(path_)) {
    kept_score_ = fullness_of(analyze(*kept, settings.policy)).score;
    kept_at_ = kept->taken_at;
  }
}

Result<void> PeakKeeper::consider(const Snapshot& snapshot, const Fullness& fullness) {
  // A job that newly meets a limit matters more than an earlier one that was larger.
  const bool is_new_incident = near_before_ && !std::ranges::includes(*near_before_, fullness.near_limits);
  // An idle moment is of no use to anybody, however old the last busy one is.
  const bool has_expired = snapshot.taken_at - kept_at_ > keep_seconds_ && !snapshot.processes.empty();
  const bool is_worth_keeping = fullness.score > kept_score_ || is_new_incident || has_expired;
  if (!path_.empty() && !snapshot.devices.empty() && is_worth_keeping) {
    if (const size_t slash = path_.rfind('/'); slash != std::string::npos)
      mkdir(path_.substr(0, slash).c_str(), 0755);
    // Nothing is remembered of a moment that was not saved, so the next one like it is tried again.
    if (auto saved = save_snapshot(path_, snapshot); !saved) return saved;
    kept_score_ = fullness.score;
    kept_at_ = snapshot.taken_at;
  }
  near_before_ = fullness.near_limits;
  return {};
}

void add_kept_peaks(Snapshot& snapshot, const Settings& settings) {
  const auto kept = load_snapshot(settings.peak_file);
  if (!kept || snapshot.taken_at - kept->taken_at > Seconds(settings.peak_keep).count()) return;
  for (Device& device : snapshot.devices) {
    if (const Device* then = find_by(kept->devices, &Device::name, device.name))
      keep_highest(device.peak, then->now);
  }
}

}  // namespace verbscope
