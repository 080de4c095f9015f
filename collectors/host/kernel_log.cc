#include "collectors/host/kernel_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>

#include "base/files.h"
#include "base/text.h"
#include "collectors/drivers/mlx5_commands.h"
#include "collectors/host/firmware_lines.h"
#include "collectors/sources.h"
#include "model/drivers.h"
#include "model/history.h"

namespace verbscope {
namespace {

constexpr std::string_view kFillingNotice = "verbscope: calibrate is filling ";
constexpr std::string_view kReleasedNotice = "verbscope: calibrate has released ";

// What stands between the first `opening` and the next `closing`.
std::string_view between(std::string_view text, std::string_view opening, std::string_view closing) {
  const size_t at = text.find(opening);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + opening.size());
  return text.substr(0, text.find(closing));
}

// "mlx5_core 0000:61:00.0: mlx5_cmd_check:795:(pid 4242): ALLOC_UAR(0x802) op_mod(0x0) failed, status limits
// exceeded(0x8), syndrome (0x5a7939)"
std::optional<Refusal> parse_mlx5_refusal(std::string_view line) {
  const auto resource = resource_created_by(between(line, "): ", "("));
  const Count status = parse_number(between(between(line, " failed, status ", ","), "(", ")"), 16);
  if (!resource || !status || !means_exhaustion(*status)) return std::nullopt;
  const Count thread = parse_number(between(line, "(pid ", ")"));
  return Refusal{.device = std::string(between(line, " ", ": ")),
                 .resource = std::string(name_of(*resource)),
                 .limit = resource == Resource::Uar ? LimitKind::Uar : LimitKind::Device,
                 .log_line = std::string(line.substr(line.find("): ") + 3)),  // A page may not show the pid.
                 .caller_is_kernel = thread == 0U,
                 .thread = thread > 0U ? std::optional(static_cast<Pid>(*thread)) : std::nullopt};
}

// "efa 0000:10:1b.0 rdmap16s27: Failed to process command REG_MR (opcode 7) comp_status 1 err -12". Amazon's
// driver begins it with "infiniband rdmap16s27" on kernels that lack ibdev_err.
std::string_view resource_in_efa_refusal(std::string_view line) {
  constexpr auto kCreations =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"REG_MR", "mr"},
                                                                    {"CREATE_QP", "qp"},
                                                                    {"CREATE_CQ", "cq"},
                                                                    {"CREATE_AH", "ah"},
                                                                    {"ALLOC_PD", "pd"},
                                                                    {"ALLOC_UAR", "context"}});
  const auto command = between(line, "Failed to process command ", " ");
  for (const auto& [name, resource] : kCreations) {
    if (name == command && line.ends_with(" err -12")) return resource;
  }
  return {};
}

std::optional<Refusal> parse_refusal(std::string_view line) {
  if (line.starts_with("mlx5_core")) return parse_mlx5_refusal(line);
  // "nvme nvme0: failed to initialize MR pool sized 128 for QID 16" names neither the device nor the errno.
  if (line.starts_with("nvme ") && contains(line, ": failed to initialize MR pool"))
    return Refusal{.resource = "mr", .caller_is_kernel = true};
  if (!line.starts_with("efa ") && !line.starts_with("infiniband ")) return std::nullopt;
  const std::string_view resource = resource_in_efa_refusal(line);
  if (resource.empty()) return std::nullopt;
  const std::string_view names = line.substr(0, line.find(": "));
  return Refusal{.device = std::string(names.substr(names.rfind(' ') + 1)),
                 .resource = std::string(resource),
                 .limit = LimitKind::Device};
}

// A rate is over the time since the module's first line in the last minute, but no less than ten seconds.
constexpr double kLongestSpan = 60;
constexpr double kShortestSpan = 10;

// In a flood the rest of a sample's lines are skipped, so the figures are then lower bounds.
constexpr uint64_t kMaxRecords = 2000;
constexpr uint64_t kMaxFirstRecords = 100'000;

// Of the protocols above the drivers: an interface's name, or a short form of the module's.
constexpr auto kProtocolPrefixes = std::to_array<LogPrefix>({
    {"isert", "ib_isert"},
    {"iser", "ib_iser"},
    {"ipoib", "ib_ipoib"},
    {"ib0", "ib_ipoib"},
    {"ib1", "ib_ipoib"},
    {"ibp", "ib_ipoib"},
    {"ibs", "ib_ipoib"},
});

std::string_view first_name(std::string_view& text) {
  auto word = take_word(text);
  if (word.starts_with('<') || word.starts_with('[')) word.remove_prefix(1);
  return word.substr(0, word.find_first_of(":>]/"));
}

class KernelLogSource final : public Source {
 public:
  void look_for_change(Sample& sample) override { read_log(sample); }

  void read(Sample& sample) override {
    if (!sample.is_brief) read_log(sample);
  }

 private:
  void read_log(Sample& sample) {
    // A driver that gives its firmware up also removes the device, which may have been the only one.
    const auto is_loaded = [&](const char* module) {
      return exists(sample.options.paths.sysfs + "/module/" + module);
    };
    if (sample.devices.empty() && !is_loaded("mlx5_ib") && !is_loaded("mlx4_ib")) return;
    sample.read(
        {},
        [reader = reader_, paths = sample.options.paths, now = sample.now] {
          return reader->read(paths, list_rdma_modules(paths.sysfs), now);
        },
        [&sample](KernelLogReader::News news) {
          sample.snapshot.log_rates = std::move(news.rates);
          for (Refusal& refusal : news.refusals) add_refusal(sample, std::move(refusal));
          for (FirmwareNotice& notice : news.firmware_notices) add_notice(sample, std::move(notice));
          // These are to be set against the counts of their own time.
          sample.is_brief &= news.refusals.empty() && news.firmware_notices.empty();
          for (const auto& [name, seconds] : news.seconds_since_calibration) {
            if (Device* device = find_by(sample.snapshot.devices, &Device::name, name))
              device->seconds_since_calibration = seconds;
          }
        });
  }

  // One that names a device which is not sampled is left out.
  static void add_refusal(Sample& sample, Refusal refusal) {
    const auto is_named = [&](const SampledDevice& device) {
      return refusal.device == device.facts.name || refusal.device == device.tracked.address.parent_name;
    };
    if (!refusal.device.empty()) {
      const auto device = std::ranges::find_if(sample.devices, is_named);
      if (device == sample.devices.end()) return;
      refusal.device = device->facts.name;
    }
    refusal.time += sample.snapshot.taken_at;
    sample.snapshot.refusals.push_back(std::move(refusal));
  }

  // Without a name, nothing tells whether the settings leave a function's device out.
  static bool is_adapter_without_device(const std::string& function, const SamplerOptions& options) {
    const std::string folder = options.paths.sysfs + "/bus/pci/devices/" + function;
    return !options.leaves_devices_out() && link_name(folder + "/driver").starts_with("mlx") &&
           !exists(folder + "/physfn") && entries_or_none(folder + "/infiniband").empty();
  }

  static void add_notice(Sample& sample, FirmwareNotice notice) {
    for (const MissingDevice& missing : sample.snapshot.missing_devices) {
      if (missing.identity.pci_address == notice.function) notice.device = missing.name;
    }
    // A software device may have the same parent, and has no firmware.
    for (const auto& [tracked, facts] : sample.devices) {
      if (tracked.address.parent_name == notice.function && !profile_of(facts.identity.driver).is_software())
        notice.device = facts.name;
    }
    const bool is_fault = notice.state != FirmwareState::Started;
    if (is_fault && notice.device.empty() && !is_adapter_without_device(notice.function, sample.options))
      return;
    notice.time += sample.snapshot.taken_at;
    sample.snapshot.firmware_notices.push_back(std::move(notice));
  }

  std::shared_ptr<KernelLogReader> reader_ = std::make_shared<KernelLogReader>();
};

}  // namespace

void write_calibration_notice(const std::string& kernel_log, const CalibrationNotice& notice) {
  const Descriptor log(open(kernel_log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  // The priority is "info" of the facility "user".
  const std::string line =
      fmt::format("<14>{}{}\n", notice.is_over ? kReleasedNotice : kFillingNotice, notice.device);
  std::ignore = write(log.get(), line.data(), line.size());
}

std::optional<CalibrationNotice> parse_calibration_notice(std::string_view line) {
  for (const std::string_view opening : {kFillingNotice, kReleasedNotice}) {
    if (line.starts_with(opening))
      return CalibrationNotice{std::string(line.substr(opening.size())), opening == kReleasedNotice};
  }
  return std::nullopt;
}

std::optional<Refusal> parse_logged_refusal(std::string_view line) {
  constexpr size_t kMostKept = 256;
  auto refusal = parse_refusal(line);
  if (refusal)
    refusal->log_line =
        std::string(refusal->log_line.empty() ? line : refusal->log_line).substr(0, kMostKept);
  return refusal;
}

ModuleNames list_rdma_modules(const std::string& sysfs) {
  ModuleNames modules{"ib_core",  "ib_uverbs", "ib_cm",   "ib_umad",  "iw_cm", "rdma_cm",
                      "rdma_ucm", "ib_ipoib",  "ib_iser", "ib_isert", "ib_srp"};
  for (const DriverProfile& driver : driver_profiles()) {
    for (const std::string_view module : driver.modules) modules.emplace(module);
  }
  for (const auto& user : entries_or_none(sysfs + "/module/ib_core/holders")) modules.insert(user.name);
  return modules;
}

SourceType kernel_log_source() { return source_type<KernelLogSource>(Collector::KernelLog); }

std::optional<LogRecord> parse_log_record(std::string_view line) {
  auto header = take_until(line, ';');
  take_until(header, ',');
  take_until(header, ',');
  const Count microseconds = parse_number(take_until(header, ','));
  if (!microseconds) return std::nullopt;
  return LogRecord{static_cast<double>(*microseconds) / 1e6, line};
}

std::string_view module_of_line(std::string_view text, const ModuleNames& modules) {
  auto name = first_name(text);
  const bool of_device = name == "infiniband";
  if (of_device) name = first_name(text);
  if (const auto known = modules.find(name); known != modules.end()) return *known;
  for (const DriverProfile& driver : driver_profiles()) {
    for (const auto& [prefix, module] : driver.log_prefixes) {
      if (name.starts_with(prefix)) return module;
    }
  }
  // udev gives devices names such as ibp59s0 too, so after "infiniband" that is no IPoIB interface.
  if (of_device) return "ib_core";
  for (const auto& [prefix, module] : kProtocolPrefixes) {
    if (name.starts_with(prefix)) return module;
  }
  return {};
}

void KernelLogReader::take_refusal(std::string_view line, double seconds_ago) {
  constexpr size_t kMostKinds = 64;
  auto refusal = seconds_ago < kRecentSeconds ? parse_logged_refusal(line) : std::nullopt;
  if (!refusal) return;
  refusal->time = -seconds_ago;
  const auto same = std::ranges::find_if(refusals_, [&](const Refusal& known) {
    return known.device == refusal->device && known.resource == refusal->resource &&
           known.thread == refusal->thread;
  });
  if (same != refusals_.end()) {
    same->time = refusal->time;
    ++same->count;
  } else if (refusals_.size() < kMostKinds) {
    refusals_.push_back(std::move(*refusal));
  }
}

void KernelLogReader::take_firmware_notice(const LogRecord& record, double now) {
  constexpr size_t kMostNotices = 1024;
  auto notice = parse_firmware_line(record.text);
  if (!notice) return;
  // Every function logs its start, and a node may have hundreds.
  if (notice->state == FirmwareState::Started) {
    if (troubled_functions_.erase(notice->function) == 0) return;
  } else if (troubled_functions_.size() < kMostNotices) {
    troubled_functions_.insert(notice->function);
  }
  // Firmware that has stopped lets every later command time out, which must not crowd out the first line.
  const auto last =
      std::find_if(firmware_notices_.rbegin(), firmware_notices_.rend(),
                   [&](const FirmwareNotice& known) { return known.function == notice->function; });
  if (last != firmware_notices_.rend() && last->state == notice->state &&
      (notice->state != FirmwareState::Late || firmware_notices_.size() >= kMostNotices / 2))
    return;
  if (firmware_notices_.size() == kMostNotices) firmware_notices_.erase(firmware_notices_.begin());
  notice->log_seconds = record.seconds;
  // The log's clock drifts from ours, but a new line cannot be older than the last reading.
  notice->time = std::min(std::max(record.seconds, last_read_.value_or(0)) - now, 0.0);
  firmware_notices_.push_back(std::move(*notice));
}

Result<void> KernelLogReader::take_records(const Descriptor& log, const ModuleNames& modules, double now) {
  const auto count = [&](std::string_view module, const LogRecord& record) {
    // The log's clock drifts from ours over months, so it is used only where there is no other.
    const double since = last_read_.value_or(record.seconds);
    if (!last_read_ && since < now - kLongestSpan) return;
    History& history = modules_[std::string(module)];
    history.lines += last_read_ ? 1U : 0U;
    if (history.recent.empty() || since >= history.recent.back().since + 1)
      history.recent.push_back({since, 0});
    ++history.recent.back().lines;
  };
  std::array<char, 8192> buffer;
  for (uint64_t reads = 0; reads < (last_read_ ? kMaxRecords : kMaxFirstRecords); ++reads) {
    const ssize_t length = ::read(log.get(), buffer.data(), buffer.size());
    if (length < 0 && errno == EPIPE) continue;  // The ring has overtaken this reader.
    if (length < 0 && errno != EAGAIN) return fail_errno(errno, "read", "the kernel log");
    if (length <= 0) return {};
    for (const auto line : split({buffer.data(), static_cast<size_t>(length)}, '\n')) {
      const auto record = parse_log_record(line);
      if (!record) continue;
      const double seconds_ago = last_read_ ? 0 : std::max(now - record->seconds, 0.0);
      if (const auto notice = parse_calibration_notice(record->text)) {
        calibrating_until_ = notice->is_over ? 0 : record->seconds + CalibrationNotice::kValidSeconds;
        // The log is read late in a sample, so what came just before the notice may show only in the next.
        calibrations_[notice->device] = {now - seconds_ago, notice->is_over, last_read_ ? 2 : 0};
      }
      if (record->seconds >= calibrating_until_) take_refusal(record->text, seconds_ago);
      take_firmware_notice(*record, now);
      if (const auto module = module_of_line(record->text, modules); !module.empty()) count(module, *record);
    }
  }
  lseek(log.get(), 0, SEEK_END);
  return {};
}

std::map<std::string, double> KernelLogReader::seconds_since_calibration(double now) {
  std::map<std::string, double> ages;
  for (auto& [device, calibration] : calibrations_) {
    const double age = now - calibration.noticed_at;
    if (calibration.readings_left > 0 || (!calibration.is_over && age < CalibrationNotice::kValidSeconds)) {
      ages[device] = 0;
    } else if (age < kRecentSeconds) {
      ages[device] = std::max(std::ceil(age), 1.0);
    }
    calibration.readings_left = std::max(calibration.readings_left - 1, 0);
  }
  return ages;
}

Result<KernelLogReader::News> KernelLogReader::read(const Paths& paths, const ModuleNames& modules,
                                                    TimePoint time) {
  if (!log_) {
    auto opened = open_file(paths.kernel_log, O_NONBLOCK);
    if (!opened) return fail(opened.error());
    log_ = std::move(*opened);
    lseek(log_->get(), 0, SEEK_DATA);  // As dmesg does, it leaves out what was cleared.
    // A counter that first shows above zero would hide its first rise.
    for (const std::string& module : modules) {
      if (exists(paths.sysfs + "/module/" + module)) modules_[module];
    }
  }
  const double now = Seconds(time.time_since_epoch()).count();
  if (const auto taken = take_records(*log_, modules, now); !taken) return fail(taken.error());
  const double oldest = std::min(now - kLongestSpan, last_read_.value_or(now) - 1);
  last_read_ = now;

  std::vector<LogRate> rates;
  for (auto& [module, history] : modules_) {
    while (!history.recent.empty() && history.recent.front().since < oldest) history.recent.pop_front();
    double lines = 0;
    for (const Burst& burst : history.recent) lines += static_cast<double>(burst.lines);
    const double span = history.recent.empty() ? 0 : now - history.recent.front().since;
    rates.push_back({module, history.lines, lines / std::max(span, kShortestSpan)});
  }
  return News{std::move(rates), std::exchange(refusals_, {}), seconds_since_calibration(now),
              std::exchange(firmware_notices_, {})};
}

}  // namespace verbscope
