#include "agent/commands/command.h"

#include <pwd.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>

#include "base/text.h"
#include "config/keys.h"
#include "config/values.h"

namespace verbscope {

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
  const std::vector<std::string_view> names = split(name, ',');
  const auto long_name = std::ranges::find_if(names, [](std::string_view it) { return it.size() > 2; });
  const std::string_view shown = long_name == names.end() ? names.front() : *long_name;
  const CLI::callback_t take_each = [shown, take = std::move(take)](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      if (const auto taken = take(text); !taken)
        throw CLI::ValidationError(bad_value_text(shown, text, taken.error()));
    }
    return true;
  };
  CLI::Option* option = app.add_option(name, take_each, help, false)->type_name(placeholder);
  return may_repeat ? option->take_all() : option;
}

void add_json_flag(CLI::App& app, bool& json) {
  app.add_flag("--json", json, "Print all of the answer, as JSON");
  const auto is_json = [](const std::string& text) {
    return parse_choice(text, {"text", "json"}).map([](size_t choice) { return choice == 1; });
  };
  add_value(app, "-o,--output", "FORM", json, is_json, "Print text or json");
}

void OutputChoice::add_flags(CLI::App& app) {
  add_json_flag(app, is_json);
  app.add_flag("--full-fix", has_full_fixes, "Show the steps that take an administrator, as for root");
}

Style OutputChoice::style() const {
  return {.has_colour = wants_colour(), .is_for_user = !has_full_fixes && geteuid() != 0};
}

std::string refuse_empty_name(const std::string& path) {
  return path.empty() ? "the name is empty; give a file" : "";
}

// NOLINTBEGIN(concurrency-mt-unsafe): a command that looks users up has one thread.
Result<uint32_t> parse_user(const std::string& text) {
  if (const Count uid = parse_number(text); uid && *uid <= UINT32_MAX) return static_cast<uint32_t>(*uid);
  if (const passwd* user = getpwnam(text.c_str())) return user->pw_uid;
  return bad_usage("write a uid, or the name of a user that this system knows");
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace verbscope
