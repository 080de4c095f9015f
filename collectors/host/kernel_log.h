// The kernel_log collector: how fast RDMA modules write to the log, and the refusals and the faults
// that they tell of.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/files.h"
#include "collectors/sampling/options.h"
#include "model/failures.h"
#include "model/snapshot.h"

namespace verbscope {

// --- Which kernel modules belong to RDMA.

using ModuleNames = std::set<std::string, std::less<>>;

// The usual ones, loaded or not, and every loaded one that uses the RDMA core.
ModuleNames list_rdma_modules(const std::string& sysfs);

// --- The lines in the kernel's log by which `calibrate` tells agents that its load is no incident.
//
// Only root can write there, so no job can pass its own load off as a calibration. The lines also stand
// beside those in which the driver tells of the refusals, for a person or an agent that reads them later.

struct CalibrationNotice {
  // A run that is killed cannot say that it is over, so a notice lapses unless it is repeated.
  static constexpr double kValidSeconds = 30;

  std::string device;
  bool is_over = false;
};

// Does nothing if the log cannot be written.
void write_calibration_notice(const std::string& kernel_log, const CalibrationNotice& notice);

std::optional<CalibrationNotice> parse_calibration_notice(std::string_view line);

// --- The kernel log lines in which a driver, or one of the kernel's own users of RDMA, tells of a refusal.

// Its `device` is as the line has it, which for mlx5 is a PCI address or a subfunction's name.
std::optional<Refusal> parse_logged_refusal(std::string_view line);

// --- Reading the log.

struct LogRecord {
  double seconds = 0;  // Since boot.
  std::string_view text;
};

class KernelLogReader {
 public:
  struct News {
    std::vector<LogRate> rates;
    std::vector<Refusal> refusals;  // Their `time` is in seconds from now, and so never above 0.
    std::map<std::string, double> seconds_since_calibration;  // As in a Device, by its name.
    std::vector<FirmwareNotice> firmware_notices;             // Their `time` is as that of the refusals.
  };

  // The first reading takes its rates from the log's last minute, and the refusals that are recent.
  Result<News> read(const Paths& paths, const ModuleNames& modules, TimePoint time);

 private:
  struct Burst {
    double since = 0;  // Seconds from boot.
    uint64_t lines = 0;
  };
  struct History {
    uint64_t lines = 0;
    std::deque<Burst> recent;
  };

  struct Calibration {
    double noticed_at = 0;  // Seconds from boot.
    bool is_over = false;
    int readings_left = 0;  // Whose samples may show its load, even if it is over.
  };

  Result<void> take_records(const Descriptor& log, const ModuleNames& modules, double now);
  void take_refusal(std::string_view line, double seconds_ago);
  void take_firmware_notice(const LogRecord& record, double now);
  std::map<std::string, double> seconds_since_calibration(double now);

  std::optional<Descriptor> log_;
  std::optional<double> last_read_;
  std::map<std::string, History, std::less<>> modules_;
  std::vector<Refusal> refusals_;
  std::vector<FirmwareNotice> firmware_notices_;
  std::set<std::string> troubled_functions_;         // Those whose last notice was of a fault.
  std::map<std::string, Calibration> calibrations_;  // By device.
  double calibrating_until_ = 0;                     // On the log's own clock.
};

// "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT"
std::optional<LogRecord> parse_log_record(std::string_view line);

// The RDMA module that a line comes from, by how it begins. Empty if none.
std::string_view module_of_line(std::string_view text, const ModuleNames& modules);

}  // namespace verbscope
