// What `calibrate` found out about a device, and the rules by which it judges that.
#pragma once

#include "analysis/report.h"

namespace verbscope {

// One run of taking a resource until something says no.
struct Trial {
  Resource resource = Resource::Uar;
  Count assumed_limit;  // As the agent had it before.
  Count used;           // On the whole device, at the end.
  std::string call;     // The one that failed, if any did.
  std::string error;
  // What ended it instead of the device. Memory stands for the cap of --max-memory.
  std::optional<LimitKind> stopped_by;

  Count limit() const { return stopped_by ? std::nullopt : used; }
};

// A figure of the agent's, against what the command itself holds.
struct FigureCheck {
  std::string figure;
  uint64_t held = 0;
  Count reported;
  Method method = Method::None;
  bool is_in_bytes = false;  // Those may be off by 2%.

  bool is_wrong() const;
};

struct Calibration {
  std::string kernel;
  uint64_t page_bytes = 0;
  DeviceReport device;  // While it was idle.
  uint64_t max_memory_bytes = 0;
  std::vector<Trial> trials;
  std::vector<FigureCheck> checks;
  std::vector<Problem> problems;
};

// Why the device must not be filled now. Empty if nobody uses it.
std::string why_device_is_in_use(const DeviceReport& device, const Report& report);

// The limit of the process itself that a call which failed with `error` has met, if any.
std::optional<LimitKind> own_limit_met(const ProcessReport& process, const Report& report,
                                       std::string_view error);

}  // namespace verbscope
