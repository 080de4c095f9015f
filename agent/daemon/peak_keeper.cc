#include "agent/daemon/peak_keeper.h"

#include <sys/stat.h>

#include "analysis/analyze.h"
#include "collectors/sampling/peaks.h"
#include "collectors/snapshot/file.h"

namespace verbscope {

PeakKeeper::PeakKeeper(const Settings& settings)
    : path_(settings.peak_file), keep_seconds_(Seconds(settings.peak_keep).count()) {
  if (const auto kept = load_snapshot(path_)) {
    kept_score_ = fullness_of(analyze(*kept, settings.policy)).score;
    kept_at_ = kept->taken_at;
  }
}

Result<void> PeakKeeper::consider(const Snapshot& snapshot, const Fullness& fullness) {
  // A job that newly meets a wall matters more than an earlier one that was larger.
  const bool is_new_incident = near_before_ && !std::ranges::includes(*near_before_, fullness.near_limits);
  near_before_ = fullness.near_limits;
  // An idle moment is of no use to anybody, however old the last busy one is.
  const bool has_expired = snapshot.taken_at - kept_at_ > keep_seconds_ && !snapshot.processes.empty();
  if (path_.empty() || snapshot.devices.empty() ||
      !(fullness.score > kept_score_ || is_new_incident || has_expired))
    return {};

  if (const size_t slash = path_.rfind('/'); slash != std::string::npos)
    mkdir(path_.substr(0, slash).c_str(), 0755);
  Snapshot record = snapshot;
  record.next_in_seconds.reset();
  kept_score_ = fullness.score;
  kept_at_ = snapshot.taken_at;
  return save_snapshot(path_, record);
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
