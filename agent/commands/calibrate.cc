// `verbscope calibrate`
#include "agent/commands/calibrate.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>

#include "agent/calibration/calibrator.h"
#include "agent/commands/command.h"
#include "agent/render/terminal.h"
#include "agent/version.h"
#include "analysis/findings/findings.h"
#include "analysis/wording.h"
#include "base/text.h"
#include "config/values.h"

namespace verbscope {
namespace {

std::string trial_text(const Trial& trial, const Calibration& calibration) {
  const std::string used = trial.used ? count_text(*trial.used, trial.resource)
                                      : fmt::format("an unknown number of {}", plural_of(trial.resource));
  const std::string assumed =
      trial.assumed_limit ? fmt::format(" verbscope had taken the limit to be {}.", *trial.assumed_limit)
                          : "";
  if (trial.was_refused_by_device)
    return fmt::format("The device refused with {} in use: {} failed with {}.{}", used, trial.call,
                       trial.error, assumed);
  if (!trial.stopped_by) {
    return fmt::format(
        "With {} in use, {} failed with {}, but nothing shows that the device refused it, so its limit is "
        "not known. The cause may be a limit of this command's, such as `ulimit -v`. Run it as root, outside "
        "any job.{}",
        used, trial.call, trial.error, assumed);
  }
  if (trial.stopped_by == LimitKind::Memory) {
    return fmt::format(
        "The device gave {} and did not refuse. That took the {} of memory that --max-memory allows.{}", used,
        bytes_text(calibration.max_memory_bytes), assumed);
  }
  return fmt::format(
      "The device gave {} and did not refuse. This command then met its own limit on {}, so the device's "
      "limit is not known. Run it as root, outside any job or container.{}",
      used, limit_name(*trial.stopped_by), assumed);
}

Table checks_table(const Calibration& calibration) {
  Table table{2, {{"Figure", "Method", "Held", "Reported", ""}}, ""};
  for (const FigureCheck& check : calibration.checks) {
    const auto amount = [&](uint64_t figure) {
      return check.is_in_bytes ? bytes_text(figure) : std::to_string(figure);
    };
    table.rows.push_back({check.figure, std::string(name_of(check.method)), amount(check.held),
                          check.reported ? amount(*check.reported) : "?",
                          !check.reported    ? "not known"
                          : check.is_wrong() ? "WRONG"
                                             : "right"});
  }
  return table;
}

std::string system_text(const Calibration& calibration) {
  const DeviceReport& device = calibration.device;
  const Identity& identity = device.identity;
  std::vector<std::string> parts{identity.driver, identity.model, identity.function};
  if (!identity.firmware.empty()) parts.push_back("firmware " + identity.firmware);
  if (device.bar_bytes) parts.push_back("a BAR of " + bytes_text(*device.bar_bytes));
  std::erase(parts, "");
  return fmt::format("Device {}: {}. Linux {} with pages of {}; verbscope {}.", device.name,
                     fmt::join(parts, ", "), calibration.kernel, bytes_text(calibration.page_bytes),
                     kVersion);
}

void write_verdict(Terminal& out, const Calibration& calibration) {
  const Counts limits = calibration.limits();
  std::vector<std::string> measured;
  for (const Trial& trial : calibration.trials) {
    if (const Count limit = limits[trial.resource]) measured.push_back(count_text(*limit, trial.resource));
  }
  if (calibration.has_wrong_figure()) {
    out.paragraph(
        "A figure is wrong, so the limits may be too, and none is given for the config file. Please report "
        "that, with all of this text.",
        0, "", Tone::Critical);
  } else if (measured.empty()) {
    out.paragraph("No limit of the device was measured.", 0, "", Tone::Warning);
  } else {
    out.paragraph(fmt::format("The device gives at most {}.", list_text(measured)), 0, "", Tone::Good);
  }
  out.paragraph("All that was taken has been released.");
}

std::atomic<int> interrupting_signal = 0;

// A second signal ends the process at once, and the kernel then releases what it holds.
void note_interruptions() {
  struct sigaction action {};
  action.sa_handler = [](int signal) { interrupting_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaction(signal, &action, nullptr);
}

ExitCode exit_code_for(const Calibration& calibration) {
  if (calibration.has_wrong_figure()) return kFailure;
  return calibration.was_cut_short() ? kCannotTell : kSuccess;
}

ExitCode exit_code_for(const Error& error) {
  return error.kind == ErrorKind::Absent     ? kBadUsage
         : error.kind == ErrorKind::Deferred ? kFailure
                                             : kCannotTell;
}

ExitCode print_result(const Calibration& calibration, bool as_json) {
  return print(
      as_json ? calibration_json(calibration) : calibration_text(calibration, {.has_colour = wants_colour()}),
      exit_code_for(calibration));
}

// A bare number is megabytes to Slurm and kilobytes to ulimit, so only one that can be neither is taken for
// bytes.
Result<uint64_t> parse_memory_cap(const std::string& text) {
  const Count bare = parse_number(trim(text));
  if (bare && *bare < uint64_t{1} << 24) return bad_usage("write the size with its unit, such as 500M or 4G");
  return parse_size(text);
}

class CalibrateCommand final : public Command {
  CommandHelp help() const override {
    return {
        .name = "calibrate",
        .operands = "DEVICE",
        .summary = "Measure the real limits of a device that nobody uses",
        .example = "calibrate mlx5_0",
        .details =
            "It fills the device until that refuses, and then releases everything. Drain the node first."};
  }

  void add_flags(CLI::App& app) override {
    app.add_option("DEVICE,-d,--device", device_, "Such as mlx5_0; the flag may be left out")

        ->type_name("DEVICE");
    add_value(app, "--max-memory", "SIZE", max_memory_bytes_, parse_memory_cap,
              "The most memory to take, such as 4G (a quarter of what is available)");
    add_json_flag(app, json_);
  }

  Result<void> validate(const Invocation& invocation) const override {
    if (device_.empty()) return bad_usage("the DEVICE is required, as in `verbscope calibrate mlx5_0`.");
    if (!invocation.replay.empty())
      return bad_usage("calibrate measures the device itself; leave out --replay.");
    return {};
  }

  ExitCode run(const Invocation& invocation) const override {
    note_interruptions();
    const auto calibration = calibrate(
        invocation.settings, {.device = device_, .max_memory_bytes = max_memory_bytes_, .is_interrupted = [] {
                                return interrupting_signal != 0;
                              }});
    const ExitCode code = calibration ? print_result(*calibration, json_)
                                      : complain(calibration.error(), exit_code_for(calibration.error()));
    // So that a shell's loop over the devices ends too.
    if (interrupting_signal != 0) std::raise(interrupting_signal);
    return code;
  }

  std::string device_;
  Count max_memory_bytes_;
  bool json_ = false;
};

}  // namespace

std::string calibration_text(const Calibration& calibration, Style style) {
  Terminal out(style);
  write_verdict(out, calibration);
  out.paragraph(system_text(calibration));
  out.heading("Limits");
  for (const Trial& trial : calibration.trials)
    out.paragraph(trial_text(trial, calibration), Terminal::kMargin);

  out.heading("verbscope's figures, against what this command held");
  out.table(checks_table(calibration));
  for (const Problem& problem : calibration.problems) out.paragraph(problem_text(problem), Terminal::kMargin);
  const Counts limits = calibration.limits();
  if (limits == Counts()) return std::move(out).text();

  out.heading("For the config file, on every node with this adapter and firmware");
  out.line("# Replace the file's own `limits`, and run `verbscope --config.check`.");
  out.line("limits:");
  // A string of JSON is one of YAML too.
  out.line("  - device: " + nlohmann::json(calibration.device.name).dump());
  for (const Trial& trial : calibration.trials) {
    if (const Count limit = limits[trial.resource])
      out.line(fmt::format("    {}: {}", name_of(trial.resource), *limit));
  }
  return std::move(out).text();
}

std::string calibration_json(const Calibration& calibration) {
  using Object = nlohmann::ordered_json;
  const DeviceReport& device = calibration.device;
  const Identity& identity = device.identity;
  Object json{{"device", device.name},
              {"driver", identity.driver},
              {"model", identity.model},
              {"firmware", identity.firmware},
              {"function", identity.function},
              {"kernel", calibration.kernel},
              {"page_bytes", calibration.page_bytes},
              {"version", kVersion},
              {"max_memory_bytes", calibration.max_memory_bytes}};
  if (device.bar_bytes) json["bar_bytes"] = *device.bar_bytes;
  json["limits"] = Object::object({{"device", device.name}});
  const Counts limits = calibration.limits();
  for (const Trial& trial : calibration.trials) {
    const std::string_view stopped_by = trial.was_refused_by_device ? "device"
                                        : trial.stopped_by          ? name_of(*trial.stopped_by)
                                                                    : "unknown";
    Object entry{{"resource", name_of(trial.resource)}, {"stopped_by", stopped_by}};
    if (trial.used) entry["used"] = *trial.used;
    if (trial.assumed_limit) entry["assumed_limit"] = *trial.assumed_limit;
    if (!trial.call.empty()) entry.update({{"call", trial.call}, {"errno", trial.error}});
    if (const Count limit = limits[trial.resource])
      json["limits"][std::string(name_of(trial.resource))] = *limit;
    json["trials"].push_back(std::move(entry));
  }
  for (const FigureCheck& check : calibration.checks) {
    Object entry{{"figure", check.figure}, {"held", check.held}};
    if (check.reported)
      entry.update(
          {{"reported", *check.reported}, {"method", name_of(check.method)}, {"right", !check.is_wrong()}});
    json["checks"].push_back(std::move(entry));
  }
  return json.dump(2) + '\n';
}

std::unique_ptr<Command> calibrate_command() { return std::make_unique<CalibrateCommand>(); }

}  // namespace verbscope
