#include "agent/commands/command.h"

#include <fmt/chrono.h>
#include <pwd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>

#include "base/text.h"
#include "config/keys.h"
#include "config/values.h"

namespace verbscope {

void FilteredCommand::add_flags(CLI::App& app) {
  const auto parse_time = [](const std::string& text) { return parse_since(text, unix_time()); };
  add_value(app, "--job", "ID", filter_.job, parse_jobs, "Show only this batch job");
  add_value(app, "--pod", "NAMESPACE/NAME", filter_.pod, parse_pods, "Show only this pod");
  add_value(app, "--user", "NAME", filter_.uid, parse_user, "Show only this user or uid");
  add_value(app, "--pid", "PID", filter_.pid, parse_pid, "Show only this process");
  add_value(app, "--since", "TIME", filter_.since, parse_time,
            "Show only the failures since then: 10m, 14:00 or 2026-03-01T14:00");
}

Result<void> FilteredCommand::validate(const Invocation& invocation) const {
  return refuse_array_task("--job", filter_.job, invocation.settings);
}

Result<void> write_output(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return {};
  return fail_errno(errno, "write", "the output");
}

ExitCode print(const std::string& text, ExitCode code, ExitCode if_unwritten) {
  const auto written = write_output(text);
  return written ? code : complain(written.error(), if_unwritten);
}

ExitCode complain(const Error& error, ExitCode code) {
  std::fputs(("verbscope: " + printable(error.message) + "\n").c_str(), stderr);
  return code;
}

CLI::Option* add_checked(CLI::App& app, const char* name, const char* placeholder, const char* help,
                         bool may_repeat, std::function<Result<void>(const std::string&)> take) {
  const CLI::callback_t take_each = [name, take = std::move(take)](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      if (const auto taken = take(text); !taken)
        throw CLI::ValidationError(bad_value_text(name, text, taken.error()));
    }
    return true;
  };
  CLI::Option* option = app.add_option(name, take_each, help, false)->type_name(placeholder);
  return may_repeat ? option->take_all() : option;
}

void add_json_flag(CLI::App& app, bool& json) {
  app.add_flag("--json", json, "Print all of the answer, as JSON");
}

std::string refuse_empty_name(const std::string& path) {
  return path.empty() ? "the name is empty; give a file" : "";
}

Result<Pid> parse_pid(std::string_view text) {
  const Count pid = parse_number(trim(text));
  if (pid > 0U && pid <= uint64_t{INT32_MAX}) return static_cast<Pid>(*pid);
  return bad_usage("write a pid, in plain digits");
}

// NOLINTBEGIN(concurrency-mt-unsafe): a command that looks users up has one thread.
Result<uint32_t> parse_user(const std::string& text) {
  if (const Count uid = parse_number(text); uid && *uid <= UINT32_MAX) return static_cast<uint32_t>(*uid);
  if (const passwd* user = getpwnam(text.c_str())) return user->pw_uid;
  return bad_usage("write a uid, or the name of a user that this system knows");
}

// NOLINTEND(concurrency-mt-unsafe)

Result<double> parse_since(const std::string& text, double now) {
  if (const auto length = parse_duration(text)) return now - Seconds(*length).count();
  for (const char* format : {"%H:%M", "%T", "%F", "%F %H:%M", "%F %T", "%FT%H:%M", "%FT%T", "%FT%TZ"}) {
    std::tm time = fmt::localtime(static_cast<time_t>(now));
    time.tm_hour = time.tm_min = time.tm_sec = 0;
    time.tm_isdst = -1;
    const char* rest = strptime(text.c_str(), format, &time);
    if (rest == nullptr || !trim(rest).empty()) continue;
    const bool has_date = contains(format, "%F");
    const auto since = static_cast<double>(text.ends_with('Z') ? timegm(&time) : mktime(&time));
    return !has_date && since > now ? since - 24 * 3600
                                    : since;  // At one in the morning, 23:00 was yesterday.
  }
  return bad_usage(
      "write a length of time up to 30d, such as 10m, or a time such as 14:00 or 2026-03-01T14:00");
}

bool is_array_task(std::string_view job) {
  const bool has_number = parse_number(take_until(job, '_')).has_value();
  return has_number && (job.starts_with('[') || parse_number(take_until(job, '.')));
}

Result<void> refuse_array_task(std::string_view flag, std::string_view job, const Settings& settings) {
  if (std::ranges::none_of(split(job, ','), is_array_task) || !settings.policy.job_patterns.empty())
    return {};
  return bad_usage(bad_value_text(
      flag, job, {.message = "write the array task's own job id, which `sacct -o JobID,JobIDRaw` shows"}));
}

}  // namespace verbscope
