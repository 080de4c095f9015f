// What a command is, and what the commands share: exit codes, output and the values of flags.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/invocation.h"
#include "agent/render/terminal.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's header is slow to compile.
class App;
class Option;
}  // namespace CLI

namespace verbscope {

// Scripts rely on these numbers.
enum ExitCode : int { kSuccess = 0, kFailure = 1, kBadUsage = 2, kCannotTell = 3 };

struct CommandHelp {
  std::string_view name;
  std::string_view operands;
  std::string_view summary;
  std::string_view example;
  std::string_view details;
};

// A command's members hold the values of its own flags.
class Command {
 public:
  virtual ~Command() = default;
  virtual CommandHelp help() const = 0;
  virtual void add_flags(CLI::App& /*app*/) {}
  // Refuses flags that do not go with each other, or with the settings.
  virtual Result<void> validate(const Invocation& /*invocation*/) const { return {}; }
  // Whether the command runs until `Invocation::stop` is requested, and outlives the reader of its log.
  virtual bool keeps_running() const { return false; }
  virtual ExitCode run(const Invocation& invocation) const = 0;
};

// Each is in the file of its name, and in the list in command_line.cc.
std::unique_ptr<Command> calibrate_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> fit_command();
std::unique_ptr<Command> job_command();
std::unique_ptr<Command> metrics_command();
std::unique_ptr<Command> serve_command();
std::unique_ptr<Command> snapshot_command();
std::unique_ptr<Command> status_command();
std::unique_ptr<Command> top_command();
std::unique_ptr<Command> why_command();

Result<void> write_output(const std::string& text);

// Prints on standard output, and returns `code` if that worked.
ExitCode print(const std::string& text, ExitCode code = kSuccess, ExitCode if_unwritten = kFailure);

// Prints the message on standard error, and returns `code`.
ExitCode complain(const Error& error, ExitCode code);

inline Unexpected bad_usage(std::string message) { return fail(ErrorKind::Malformed, std::move(message)); }

// Declares a flag or an operand, and calls `take` with each of its values. `name` may be a list, such as
// "-j,--job". The message of an error says what to write instead.
CLI::Option* add_checked(CLI::App& app, const char* name, const char* placeholder, const char* help,
                         bool may_repeat, std::function<Result<void>(const std::string&)> take);

template <class Target, class Parse>
CLI::Option* add_value(CLI::App& app, const char* name, const char* placeholder, Target& target, Parse parse,
                       const char* help) {
  return add_checked(app, name, placeholder, help, false, [&target, parse](const std::string& text) {
    return parse(text).map([&](const auto& value) { target = value; });
  });
}

template <class Value, class Parse>
CLI::Option* add_values(CLI::App& app, const char* name, const char* placeholder, std::vector<Value>& values,
                        Parse parse, const char* help) {
  return add_checked(app, name, placeholder, help, true, [&values, parse](const std::string& text) {
    return parse(text).map([&](const Value& value) { values.push_back(value); });
  });
}

// --json, and kubectl's -o json.
void add_json_flag(CLI::App& app, bool& json);

// How a command whose answer has fixes is to print it.
struct OutputChoice {
  bool is_json = false;
  bool has_full_fixes = false;

  void add_flags(CLI::App& app);
  Style style() const;
};

// A validator for CLI11. An empty name comes from a shell variable that is not set.
std::string refuse_empty_name(const std::string& path);

Result<uint32_t> parse_user(const std::string& text);

}  // namespace verbscope
