#include "agent/cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "agent/version.h"
#include "config/config_file.h"
#include "config/keys.h"
#include "config/values.h"

namespace verbscope {
namespace {

// The library would list a switch as "--NAME,--no-NAME{false}".
class HelpFormatter final : public CLI::Formatter {
  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    if (option->get_fnames().empty()) return Formatter::make_option_name(option, is_positional);
    return fmt::format("--{0}, --no-{0}", option->get_lnames().front());
  }
};

// As from a shell variable that is not set.
std::string refuse_empty(const std::string& path) {
  return path.empty() ? "the name is empty; give a file" : "";
}

// The library cannot tell an empty value from none.
bool has_empty_replay(std::span<const char* const> arguments) {
  for (std::string_view previous; const std::string_view argument : arguments) {
    if (argument == "--replay=" || (previous == "--replay" && argument.empty())) return true;
    previous = argument;
  }
  return false;
}

class Parser {
 public:
  Parser() {
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.get_formatter()->column_width(36);
    add_common_flags();
    add_commands();
  }

  Result<Invocation> parse(std::span<const char* const> arguments) && {
    if (has_empty_replay(arguments))
      return fail(Cause::Malformed, "--replay: the name is empty; give a file, or none for the peak file.");
    try {
      app_.parse(static_cast<int>(arguments.size()), arguments.data());
    } catch (const CLI::CallForHelp&) {
      return Invocation{.command = Command::Print, .text = app_.help()};
    } catch (const CLI::CallForVersion&) {
      return Invocation{.command = Command::Print, .text = fmt::format("verbscope {}\n", kVersion)};
    } catch (const CLI::ParseError& error) {
      return fail(Cause::Malformed, fmt::format("{}. See `verbscope --help`.", error.what()));
    }
    for (const auto& [subcommand, command] : commands_) {
      if (subcommand->parsed()) invocation_.command = command;
    }
    const auto done =
        apply_settings().and_then([&] { return apply_replay(); }).and_then([&] { return apply_fit(); });
    if (!done) return fail(done.error());
    if (check_only_) {
      return Invocation{
          .command = Command::Print,
          .text = (config_file_.empty() ? "The settings are" : config_file_ + " is") + " valid.\n"};
    }
    return std::move(invocation_);
  }

 private:
  void add_common_flags() {
    app_.set_version_flag("--version", kVersion, "Print the version");
    app_.add_option("--config.file", config_file_, "The YAML config; a flag beats it")
        ->type_name("FILE")
        ->check(refuse_empty);
    app_.add_flag("--config.check", check_only_, "Check the config and the flags, and exit");
    replay_ =
        app_.add_option("--replay", invocation_.replay, "Use a saved snapshot; without FILE, the peak file")
            ->expected(0, 1)
            ->type_name("FILE");
    web_config_ = app_.add_option("--web.config.file")->group("");
    for (const Key& key : setting_keys()) {
      const std::string flag = key.flag();
      CLI::Option* option = key.shape == Shape::Switch
                                ? app_.add_flag(fmt::format("--{0},--no-{0}{{false}}", flag))
                                : app_.add_option("--" + flag)->type_name(key.placeholder);
      option->description(key.help)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
      options_.emplace_back(option, &key);
    }
  }

  CLI::App* add_command(Command command, const char* name, const char* description) {
    CLI::App* subcommand = app_.add_subcommand(name, description);
    subcommand->footer("`verbscope --help` lists the flags that all commands take.");
    commands_.emplace_back(subcommand, command);
    return subcommand;
  }

  void add_commands() {
    add_command(Command::Serve, "serve", "Serve metrics and a status page (the default)");
    add_command(Command::Metrics, "metrics", "Print the metrics once");
    add_command(Command::Status, "status", "Show devices, holders, the nearest walls and their fixes")
        ->add_flag("--json", invocation_.json, "Print all of it as JSON");

    CLI::App* fit =
        add_command(Command::Fit, "fit", "Tell whether more processes like a given one would fit");
    fit->add_option("--like", like_, "The process to go by")->required()->type_name("PID");
    fit->add_option("--like-from", invocation_.like_from, "Take that process from a saved snapshot")
        ->type_name("SNAPSHOT")
        ->check(refuse_empty);
    fit->add_option("--processes", processes_, "How many more are to start")->required()->type_name("N");
    fit->add_option("--qps-per-process", qps_, "The QPs that each will have, if not as many as now")
        ->type_name("Q");
    fit->add_flag("--json", invocation_.json, "Print the answer as JSON");

    CLI::App* snapshot = add_command(Command::Snapshot, "snapshot", "Save what is read to a file");
    snapshot->add_flag("--follow", invocation_.follow, "Save again after each sample");
    snapshot->add_option("FILE", invocation_.file, "Where to save it")
        ->required()
        ->type_name("")
        ->check(refuse_empty);
  }

  Result<void> apply_settings() {
    if (web_config_->count() > 0) {
      return fail(Cause::Malformed,
                  "--web.config.file is not supported: the built-in server cannot do TLS or passwords. "
                  "Listen on 127.0.0.1 behind a TLS proxy, such as the chart's sidecar.");
    }
    Settings& settings = invocation_.settings;
    if (!config_file_.empty()) {
      auto loaded = load_config(config_file_);
      if (!loaded) return fail(loaded.error());
      settings = std::move(*loaded);
    }
    for (const auto& [option, key] : options_) {
      if (key->shape == Shape::List && option->count() > 0) key->clear(settings);
      for (const std::string& text : option->results()) {
        if (const auto set = key->set(settings, text); !set)
          return fail(Cause::Malformed, bad_value_text("--" + key->flag(), text, set.error()));
      }
    }
    return {};
  }

  Result<void> apply_replay() {
    if (replay_->count() == 0 || !invocation_.replay.empty()) return {};
    invocation_.replay = invocation_.settings.peak_file;
    if (invocation_.replay.empty())
      return fail(Cause::Malformed, "--replay needs a file, because peak.file is empty.");
    return {};
  }

  Result<void> apply_fit() {
    if (invocation_.command != Command::Fit) return {};
    const auto number = [](const char* flag, const std::string& text, uint64_t least) {
      auto count = parse_count(text, least);
      if (count && *count > INT32_MAX) count = fail(Cause::Malformed, "write a number below 2147483648");
      return count.map_error([&](const Error& error) {
        return Error{error.cause, bad_value_text(flag, text, error)};
      });
    };
    const auto like = number("--like", like_, 1);
    const auto processes = number("--processes", processes_, 1);
    const auto qps = number("--qps-per-process", qps_.value_or("0"), 0);
    for (const auto* result : {&like, &processes, &qps}) {
      if (!*result) return fail(result->error());
    }
    invocation_.like = static_cast<Pid>(*like);
    invocation_.fit = {*processes, qps_ ? Count(*qps) : std::nullopt};
    return {};
  }

  CLI::App app_{
      "Tells who holds each RDMA device's contexts, QPs, UARs and buffer memory,\nwhich limit comes first, "
      "and how many more will fit.",
      "verbscope"};
  Invocation invocation_;
  std::string config_file_;
  bool check_only_ = false;
  std::string like_;
  std::string processes_;
  std::optional<std::string> qps_;
  CLI::Option* replay_ = nullptr;
  CLI::Option* web_config_ = nullptr;
  std::vector<std::pair<CLI::Option*, const Key*>> options_;
  std::vector<std::pair<CLI::App*, Command>> commands_;
};

}  // namespace

Result<Invocation> parse_command_line(std::span<const char* const> arguments) {
  return Parser().parse(arguments);
}

}  // namespace verbscope
