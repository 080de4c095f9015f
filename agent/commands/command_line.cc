#include "agent/commands/command_line.h"

#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "agent/commands/check.h"
#include "agent/daemon/signals.h"
#include "agent/http/service.h"
#include "agent/log.h"
#include "agent/node/pattern_warnings.h"
#include "agent/render/terminal.h"
#include "agent/version.h"
#include "base/text.h"
#include "config/config_file.h"
#include "config/http_config.h"
#include "config/keys.h"

namespace verbscope {
namespace {

// A flag or an operand, and what it means.
using HelpRows = std::vector<std::pair<std::string, std::string>>;

void write_flush_left(Terminal& out, std::string_view text) {
  for (const std::string& line : wrap(text, Terminal::kColumns)) out.line(line);
}

void write_rows(Terminal& out, std::string_view title, const HelpRows& rows) {
  constexpr size_t kIndent = 28;
  if (!rows.empty()) out.heading(title);
  for (const auto& [name, meaning] : rows) {
    const std::string lead = fmt::format("  {:{}}  ", name, kIndent - 4);
    if (lead.size() > kIndent) out.line(lead);
    out.paragraph(meaning, kIndent, lead.size() > kIndent ? "" : lead);
  }
}

// `common` are the flags that every command takes.
std::string program_help(const HelpRows& common) {
  Terminal out;
  write_flush_left(
      out,
      "verbscope tells why an RDMA job failed, which limit comes first, how many more processes will "
      "fit, and who holds each device's contexts, QPs, UARs (doorbell pages) and buffer memory.");
  out.line("");
  out.line("Usage: verbscope [COMMAND] [FLAG]...");
  out.heading("Commands:");
  for (const auto& each : all_commands()) {
    const CommandHelp command = each->help();
    out.line(fmt::format("  {:11}{}", command.name, command.summary));
    out.line(fmt::format("{:15}$ verbscope {}", "", command.example));
  }
  write_rows(out, "Flags of every command:", common);
  out.line("");
  write_flush_left(
      out,
      "`verbscope help COMMAND` explains a command, and `verbscope help settings` lists the flags "
      "that set what the config file sets. `man verbscope` explains each limit.");
  return std::move(out).text();
}

std::string command_help(const CommandHelp& command, const HelpRows& own, const HelpRows& common) {
  Terminal out;
  out.line(fmt::format("Usage: verbscope {} [FLAG]...{}{}", command.name, command.operands.empty() ? "" : " ",
                       command.operands));
  out.line("");
  write_flush_left(out, fmt::format("{}. {}", command.summary, command.details));
  out.heading("Example:");
  out.line(fmt::format("  verbscope {}", command.example));
  write_rows(out, "Arguments:", own);
  write_rows(out, "Flags of every command:", common);
  return std::move(out).text();
}

std::string settings_help() {
  Terminal out;
  write_flush_left(
      out,
      "Every command takes these flags. Each is also a key of the config file, and a flag overrides "
      "the file. The default is in brackets.");
  HelpRows rows;
  for (const Key& key : setting_keys()) {
    rows.emplace_back(key.shape == Shape::Switch ? fmt::format("--{0}, --no-{0}", key.flag())
                                                 : fmt::format("--{} {}", key.flag(), key.placeholder),
                      key.help);
  }
  write_rows(out, "Settings:", rows);
  return std::move(out).text();
}

HelpRows help_rows_of(const CLI::App& command) {
  HelpRows rows;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;  // A setting, or a command's own --help.
    std::vector<std::string> names;
    if (option->get_positional() && !option->nonpositional()) names.push_back(option->get_name());
    for (const std::string& letter : option->get_snames()) names.push_back("-" + letter);
    for (const std::string& word : option->get_lnames()) names.push_back("--" + word);
    const std::string value = option->get_items_expected_max() > 0 ? " " + option->get_type_name() : "";
    // The library adds the name of a check to the type's, after a colon.
    rows.emplace_back(fmt::format("{}{}", fmt::join(names, ", "), value.substr(0, value.find(':'))),
                      option->get_description());
  }
  return rows;
}

// A collector's flag has its underscores, and is taken with dashes too.
std::string spellings_of(const Key& key) {
  std::set<std::string> flags{key.flag()};
  std::string dashed = key.flag();
  std::ranges::replace(dashed, '_', '-');
  flags.insert(dashed);
  std::string names;
  for (const std::string& flag : flags) {
    names += fmt::format("{}--{}", names.empty() ? "" : ",", flag);
    if (key.shape == Shape::Switch) names += fmt::format(",--no-{}{{false}}", flag);
  }
  return names;
}

// What to write for a flag that other tools have, in a command that lacks it.
struct Habit {
  std::string_view command;  // Empty for any.
  std::string_view flags;    // With commas.
  std::string_view advice;
};

constexpr auto kHabits = std::to_array<Habit>({
    {"fit", "-n,--ntasks,-N,--nodes",
     "It checks one node; write --processes N for the number to start on it, and a pod as NAMESPACE/NAME."},
    {"check", "-d,--device", "Write --devices.include NAME."},
    {"metrics", "-d,--device", "Write --devices.include NAME."},
    {"snapshot", "-o,--output", "Write `verbscope snapshot FILE`."},
    {"job", "-S,--since,--starttime,-d,--device,-u,--user,--pod", "`verbscope why` does."},
    {"why", "-E,--endtime,-U,--until", "It lists the newest failures first, from --since until now."},
    {"why", "--lines,--tail", "The newest failures come first; for fewer, write --since 1h."},
    {"why", "-A,--all-namespaces,-a,--allusers",
     "Without a filter it lists everybody's failures on this node."},
    {"", "-f,--follow,--watch", "`verbscope top` shows changes and failures as they happen."},
    {"", "--me", "Write --user \"$USER\" after why, status or top."},
});

std::string unexpected_text(std::string_view command, const std::string& word) {
  const std::string flag = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
  if (command.empty() && !word.starts_with('-')) {
    const bool is_workload = contains(word, "/") || (!word.empty() && parse_number(word.substr(0, 1)));
    return fmt::format(
        "there is no command {}. {}", word,
        is_workload ? fmt::format("Try `verbscope why {}`.", word) : "`verbscope help` lists them.");
  }
  if (command.empty())
    return fmt::format("{} is no flag of the agent. Name a command, or see `verbscope help`.", flag);
  for (const Habit& habit : kHabits) {
    if ((habit.command.empty() || habit.command == command) &&
        std::ranges::count(split(habit.flags, ','), flag) > 0)
      return fmt::format("{} does not take {}. {}", command, flag, habit.advice);
  }
  return fmt::format("{0} does not take {1}. See `verbscope help {0}`.", command,
                     word.starts_with('-') ? flag : word);
}

class Parser {
 public:
  explicit Parser(std::string default_config_file) : default_config_file_(std::move(default_config_file)) {
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.set_help_flag("-h,--help", "Print this help");
    add_common_flags();
    add_commands();
  }

  Result<CommandLine> parse(std::span<const char* const> arguments) && {
    auto words = separate_empty_values(arguments);
    if (!words) return fail(words.error());
    try {
      std::ranges::reverse(*words);  // The library takes them from the back.
      app_.parse(*words);
    } catch (const CLI::CallForHelp&) {
      return CommandLine{.text = help_on(app_.get_subcommands())};
    } catch (const CLI::CallForVersion&) {
      return CommandLine{.text = fmt::format("verbscope {}\n", kVersion)};
    } catch (const CLI::ParseError& error) {
      return bad_usage(complaint_about(error));
    }
    if (help_->parsed()) return help_on_topic();
    for (auto& [subcommand, command] : commands_) {
      if (subcommand->parsed()) command_ = std::move(command);
    }
    return apply_settings()
        .and_then([&] { return apply_replay(); })
        .and_then([&] { return command_->validate(invocation_); })
        .map([&] {
          return CommandLine{std::move(command_), std::move(invocation_), check_only_};
        });
  }

 private:
  // An unknown flag comes first, since its value is then taken for an operand, and is refused as that.
  std::string complaint_about(const CLI::ParseError& error) const {
    const std::vector<CLI::App*> named = app_.get_subcommands();
    const std::string command = named.empty() ? "" : named.front()->get_name();
    std::vector<std::string> unexpected = app_.remaining(true);
    std::erase(unexpected, "--");
    if (!unexpected.empty()) return unexpected_text(command, unexpected.front());
    std::string message = error.what();
    if (message.ends_with('.')) return message;
    return fmt::format("{}. See `verbscope help{}`.", message, command.empty() ? "" : " " + command);
  }

  const CLI::Option* find_flag(const std::string& word) const {
    if (!word.starts_with('-')) return nullptr;
    const std::string name = word.substr(0, word.find('='));
    for (const auto& [subcommand, command] : commands_) {
      if (const CLI::Option* option = subcommand->get_option_no_throw(name)) return option;
    }
    return app_.get_option_no_throw(name);
  }

  // The arguments after the program's name, with `--flag=` as `--flag ""`. A shell variable that is not set
  // leaves `--flag=` or `--flag`, and for either the library would take the next argument as the value.
  Result<std::vector<std::string>> separate_empty_values(std::span<const char* const> arguments) const {
    std::vector<std::string> words;
    bool has_only_operands = false;
    for (size_t index = 1; index < arguments.size(); ++index) {
      const std::string word = arguments[index];
      const std::string next = index + 1 < arguments.size() ? arguments[index + 1] : "--";
      has_only_operands = has_only_operands || word == "--";
      const CLI::Option* flag = has_only_operands ? nullptr : find_flag(word);
      const size_t equals = word.find('=');
      const bool is_bare = flag != nullptr && equals == std::string::npos;
      const bool is_empty = flag != nullptr && equals == word.size() - 1;
      const std::string name = word.substr(0, equals);

      if (is_bare && flag->get_items_expected_min() > 0 &&
          (next.starts_with("--") || find_flag(next) != nullptr))
        return bad_usage(fmt::format("{0} has no value; write {0}=VALUE.", name));
      if (is_empty && flag->get_items_expected_max() == 0)
        return bad_usage(fmt::format("{0} is \"\"; write {0} with no `=`, or leave it out.", name));
      // Once parsed, this could not be told from --replay with no file.
      if (flag == replay_ && (is_empty || (is_bare && next.empty())))
        return bad_usage("--replay: the name is empty; give a file, or none for the peak file.");

      // The library would take the `=` of kubectl's -o=json for a part of the value.
      const bool is_split = is_empty || (flag != nullptr && !is_bare && !word.starts_with("--"));
      words.push_back(is_split ? name : word);
      if (is_split) words.push_back(word.substr(equals + 1));
    }
    return words;
  }

  std::string help_on(const std::vector<CLI::App*>& named) const {
    for (const auto& [subcommand, command] : commands_) {
      if (std::ranges::count(named, subcommand) > 0)
        return command_help(command->help(), help_rows_of(*subcommand), help_rows_of(app_));
    }
    return program_help(help_rows_of(app_));
  }

  Result<CommandLine> help_on_topic() const {
    if (topic_ == "settings") return CommandLine{.text = settings_help()};
    std::vector<CLI::App*> named;
    for (const auto& [subcommand, command] : commands_) {
      if (topic_ == command->help().name) named.push_back(subcommand);
    }
    if (named.empty() && !topic_.empty()) return bad_usage(unexpected_text("", topic_));
    return CommandLine{.text = help_on(named)};
  }

  void add_common_flags() {
    app_.set_version_flag("-V,--version", kVersion, "Print the version");
    app_.add_option("--config.file", config_file_, fmt::format("The config file ({})", kSystemConfigFile))
        ->type_name("FILE")
        ->check(refuse_empty_name);
    app_.add_flag("--config.check", check_only_, "Check the config file and the flags, and exit");
    replay_ = app_.add_option(
                      "--replay", invocation_.replay,
                      "Use a saved snapshot in place of this node; without FILE, that of the latest incident")
                  ->expected(0, 1)
                  ->type_name("[FILE]");
    for (const Key& key : setting_keys()) {
      CLI::Option* option =
          key.shape == Shape::Switch ? app_.add_flag(spellings_of(key)) : app_.add_option(spellings_of(key));
      option->group("")->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
      options_.emplace_back(option, &key);
    }
  }

  void add_commands() {
    for (auto& command : all_commands()) {
      CLI::App* subcommand = app_.add_subcommand(std::string(command->help().name));
      subcommand->get_help_ptr()->group("");
      command->add_flags(*subcommand);
      commands_.emplace_back(subcommand, std::move(command));
    }
    help_ = app_.add_subcommand("help");
    help_->add_option("TOPIC", topic_);
  }

  Result<void> load(const std::string& file) {
    return load_config(file).map([&](Settings settings) {
      invocation_.settings = std::move(settings);
      invocation_.config_file = file;
    });
  }

  Result<void> load_given_config() {
    auto loaded = load(config_file_);
    if (!loaded && loaded.error().kind != ErrorKind::Malformed)
      loaded.error().message += ". Check the path in --config.file.";
    return loaded;
  }

  Result<void> load_default_config() {
    if (default_config_file_.empty()) return {};
    const auto loaded = load(default_config_file_);
    if (loaded) return {};
    const ErrorKind kind = loaded.error().kind;
    const std::string& message = loaded.error().message;
    // A site may keep the file from ordinary users, who can still look at their own jobs. A server would lose
    // the file's address, TLS and passwords.
    if (kind == ErrorKind::Denied && !check_only_ && command_->help().name != "serve") {
      invocation_.settings.warnings.push_back(
          message +
          ". The default settings are used instead, so limits may differ from the agent's. Run as root, "
          "or give --config.file.");
      return {};
    }
    const char* fix = kind == ErrorKind::Denied
                          ? " Run as a user who may read it, or give another with --config.file."
                          : "";
    return fail(kind, fmt::format("{}{}{} This file is read by default; --config.file /dev/null reads none.",
                                  message, message.ends_with('.') ? "" : ".", fix));
  }

  Result<void> apply_settings() {
    if (auto loaded = config_file_.empty() ? load_default_config() : load_given_config(); !loaded)
      return loaded;
    Settings& settings = invocation_.settings;
    // Root can read the devices that a file of its own names, which may not be the agent's.
    invocation_.says_what_to_read = !config_file_.empty() && geteuid() == 0 &&
                                    !(settings.sampler.include.empty() && settings.sampler.exclude.empty());
    for (const auto& [option, key] : options_) {
      for (const char* section : {"devices.", "path.", "collector."})
        invocation_.says_what_to_read |= option->count() > 0 && key->name.starts_with(section);
      invocation_.names_prometheus |= option->count() > 0 && key->name == "prometheus.url";
      if (key->shape == Shape::List && option->count() > 0) key->clear(settings);
      for (const std::string& text : option->results()) {
        // As from a shell variable that is not set, which must not take TLS and the passwords away.
        if (key->name == "web.config.file" && text.empty())
          return bad_usage(R"(--web.config.file is ""; give a file, or /dev/null for none.)");
        if (const auto set = key->set(settings, text); !set)
          return bad_usage(bad_value_text("--" + key->flag(), text, set.error()));
      }
    }
    return {};
  }

  Result<void> apply_replay() {
    if (replay_->count() == 0 || !invocation_.replay.empty()) return {};
    invocation_.replay = invocation_.settings.peak_file;
    if (invocation_.replay.empty()) return bad_usage("--replay needs a file, because peak.file is empty.");
    return {};
  }

  CLI::App app_{"", "verbscope"};
  Invocation invocation_;
  std::string default_config_file_;
  std::string config_file_;
  std::string topic_;
  bool check_only_ = false;
  CLI::App* help_ = nullptr;
  CLI::Option* replay_ = nullptr;
  std::vector<std::pair<CLI::Option*, const Key*>> options_;
  std::vector<std::pair<CLI::App*, std::unique_ptr<Command>>> commands_;
  std::unique_ptr<Command> command_ = serve_command();  // Unless the arguments name another.
};

// For --config.check. Settings that are refused never get here, which leaves the files that they name and the
// warnings.
ExitCode check_config(const Invocation& invocation) {
  if (const auto web = WebService::prepare(invocation.settings); !web)
    return complain(web.error(), kBadUsage);
  if (const auto http = load_http_config(invocation.settings.http_config_file); !http)
    return complain(http.error(), kBadUsage);
  if (invocation.replay.empty()) PatternWarnings(invocation.settings, false).update({});
  const std::string& file = invocation.config_file;
  return print(file.empty() ? "The settings are valid.\n" : file + " is valid.\n");
}

// Whether the first command among arguments that could not be parsed is `check`.
bool names_check(std::span<const char* const> arguments) {
  const auto commands = all_commands();
  for (const std::string_view argument : arguments.subspan(std::min<size_t>(arguments.size(), 1))) {
    for (const auto& command : commands) {
      if (command->help().name == argument) return argument == "check";
    }
  }
  return false;
}

}  // namespace

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  // In the order in which someone on call needs them.
  for (const auto make : {why_command, status_command, top_command, job_command, fit_command, check_command,
                          calibrate_command, snapshot_command, metrics_command, serve_command})
    commands.push_back(make());
  return commands;
}

Result<CommandLine> parse_command_line(std::span<const char* const> arguments,
                                       const std::string& default_config_file) {
  return Parser(default_config_file).parse(arguments);
}

ExitCode run_command_line(std::span<const char* const> arguments) {
  auto parsed = parse_command_line(arguments, find_default_config(kSystemConfigFile, "/proc/self/exe"));
  if (!parsed && names_check(arguments))
    return refuse_check(parsed.error(), std::ranges::count(arguments, std::string_view("--pass-fail")) > 0);
  if (!parsed) return complain(parsed.error(), kBadUsage);

  ignore_file_size_signal();
  if (parsed->command == nullptr) return print(parsed->text);
  Invocation& invocation = parsed->invocation;
  start_log(invocation.settings.log_level, invocation.settings.log_format);
  if (!parsed->only_checks_config && parsed->command->keeps_running()) {
    const auto stop = handle_daemon_signals();
    if (!stop) return complain(stop.error(), kFailure);
    invocation.stop = *stop;
  }
  for (const std::string& warning : invocation.settings.warnings) log(LogLevel::Warn, warning);
  return parsed->only_checks_config ? check_config(invocation) : parsed->command->run(invocation);
}

}  // namespace verbscope
