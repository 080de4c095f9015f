#include "agent/cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "agent/version.h"
#include "collectors/base/text.h"
#include "config/config_file.h"
#include "config/default_file.h"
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

class Parser {
 public:
  explicit Parser(std::string default_config_file) : default_config_file_(std::move(default_config_file)) {
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.get_formatter()->column_width(36);
    add_common_flags();
    add_commands();
  }

  Result<Invocation> parse(std::span<const char* const> arguments) && {
    auto words = separate_empty_values(arguments);
    if (!words) return fail(words.error());
    try {
      std::ranges::reverse(*words);  // The library takes them from the back.
      app_.parse(*words);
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
    const auto done = apply_settings()
                          .and_then([&] { return apply_replay(); })
                          .and_then([&] { return apply_fit(); })
                          .and_then([&] { return apply_calibrate(); })
                          .and_then([&] { return apply_filter(); });
    if (!done) return fail(done.error());
    if (follow_) invocation_.command = Command::SnapshotFollow;
    if (check_only_) invocation_.command = Command::CheckConfig;
    return std::move(invocation_);
  }

 private:
  const CLI::Option* find_flag(const std::string& word) const {
    if (!word.starts_with("--")) return nullptr;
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

      if (is_bare && flag->get_items_expected_min() > 0 && next.starts_with("--"))
        return fail(Cause::Malformed, fmt::format("{0} has no value; write {0}=VALUE.", name));
      if (is_empty && flag->get_items_expected_max() == 0)
        return fail(Cause::Malformed,
                    fmt::format("{0} is \"\"; write {0} with no `=`, or leave it out.", name));
      // Once parsed, this could not be told from --replay with no file.
      if (flag == replay_ && (is_empty || (is_bare && next.empty())))
        return fail(Cause::Malformed, "--replay: the name is empty; give a file, or none for the peak file.");

      words.push_back(is_empty ? name : word);
      if (is_empty) words.emplace_back();
    }
    return words;
  }

  void add_common_flags() {
    app_.set_version_flag("--version", kVersion, "Print the version");
    app_.add_option("--config.file", config_file_,
                    fmt::format("The YAML config; a flag beats it ({})", kSystemConfigFile))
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

    why_ = add_command(Command::Why, "why", "List the verbs calls that failed, with their causes and fixes");
    why_->add_option("--job", "Only those of this batch job")->type_name("ID");
    why_->add_option("--pod", "Only those of this pod")->type_name("NAMESPACE/NAME");
    why_->add_option("--user", "Only those of this user or uid")->type_name("NAME");
    why_->add_option("--pid", "Only those of this process")->type_name("PID");
    why_->add_option("--since", "Only those since then: 10m, 14:00 or 2026-03-01T14:00")->type_name("TIME");
    why_->add_flag("--json", invocation_.json, "Print them as JSON");

    CLI::App* fit = fit_ = add_command(Command::Fit, "fit",
                                       "Tell whether more processes like given ones would fit on this node");
    const auto add_twice = [fit](const char* flag, const char* value, const std::string& help) {
      return fit->add_option(flag, help)
          ->type_name(value)
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    };
    add_twice("--job", "ID", "Go by the ranks of this batch job");
    add_twice("--pod", "NAMESPACE/NAME", "Go by the ranks of this pod");
    add_twice("--like", "PID", "Go by this process");
    add_twice("--like-from", "SNAPSHOT",
              "Take them from a saved snapshot. Two, of different size, show how they grow")
        ->check(refuse_empty);
    fit->add_option("--processes", processes_, "How many more are to start")->required()->type_name("N");
    qps_flag_ =
        fit->add_option("--qps-per-process", qps_, "The QPs that each will have, if not as many as now")
            ->type_name("Q");
    fit->add_flag("--json", invocation_.json, "Print the answer as JSON");

    CLI::App* calibrate =
        add_command(Command::Calibrate, "calibrate", "Measure the real limits of a device that nobody uses");
    calibrate->add_option("DEVICE", invocation_.device, "Such as mlx5_0. It is filled until it refuses")
        ->required()
        ->type_name("");
    max_memory_ = calibrate->add_option("--max-memory", "The most to take (a quarter of what is available)")
                      ->type_name("SIZE");
    calibrate->add_flag("--json", invocation_.json, "Print the result as JSON");

    CLI::App* snapshot = add_command(Command::Snapshot, "snapshot", "Save what is read to a file");
    snapshot->add_flag("--follow", follow_, "Save again after each sample");
    snapshot->add_option("FILE", invocation_.file, "Where to save it")
        ->required()
        ->type_name("")
        ->check(refuse_empty);
  }

  Result<void> load(const std::string& file) {
    return load_config(file).map([&](Settings settings) {
      invocation_.settings = std::move(settings);
      invocation_.config_file = file;
    });
  }

  Result<void> load_given_config() {
    auto loaded = load(config_file_);
    if (!loaded && loaded.error().cause != Cause::Malformed)
      loaded.error().message += ". Check the path in --config.file.";
    return loaded;
  }

  Result<void> load_default_config() {
    if (default_config_file_.empty()) return {};
    const auto loaded = load(default_config_file_);
    if (loaded) return {};
    const Cause cause = loaded.error().cause;
    const std::string& message = loaded.error().message;
    // A site may keep the file from ordinary users, who can still look at their own jobs.
    if (cause == Cause::Denied && !check_only_) {
      invocation_.settings.warnings.push_back(
          message +
          ". The default settings are used instead, so limits may differ from the agent's. Run as root, or "
          "give --config.file.");
      return {};
    }
    return fail(cause, fmt::format("{}{} This file is read by default; --config.file /dev/null reads none.",
                                   message, message.ends_with('.') ? "" : "."));
  }

  Result<void> apply_settings() {
    if (web_config_->count() > 0) {
      return fail(Cause::Malformed,
                  "--web.config.file is not supported: the built-in server cannot do TLS or passwords. "
                  "Listen on 127.0.0.1 behind a TLS proxy, such as the chart's sidecar.");
    }
    if (auto loaded = config_file_.empty() ? load_default_config() : load_given_config(); !loaded)
      return loaded;
    Settings& settings = invocation_.settings;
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
    const auto processes = number("--processes", processes_, 1);
    const bool has_qps = qps_flag_->count() > 0;
    const auto qps = number("--qps-per-process", has_qps ? qps_ : "0", 0);
    for (const auto* result : {&processes, &qps}) {
      if (!*result) return fail(result->error());
    }
    invocation_.fit = {*processes, has_qps ? Count(*qps) : std::nullopt};
    invocation_.like_from = fit_->get_option("--like-from")->results();
    if (invocation_.like_from.size() > 2)
      return fail(Cause::Malformed, "--like-from is given more than twice; give the two largest runs.");
    if (invocation_.like_from.size() == 2 && has_qps)
      return fail(
          Cause::Malformed,
          "--qps-per-process is not needed, as the two snapshots tell it; leave out one or the other.");
    return apply_selector();
  }

  std::function<Result<std::string>(std::string_view)> job_parser() const {
    return [this](std::string_view text) {
      return parse_job(text, !invocation_.settings.policy.job_patterns.empty());
    };
  }

  template <class Parse, class Value>
  Result<void> take_all(const char* flag, Parse parse_value, std::vector<Value>& values) const {
    for (const std::string& text : fit_->get_option(flag)->results()) {
      const auto value = parse_value(text);
      if (!value) return fail(Cause::Malformed, bad_value_text(flag, text, value.error()));
      values.push_back(*value);
    }
    return {};
  }

  Result<void> apply_selector() {
    const auto parse_like = [](std::string_view text) -> Result<Pid> {
      const auto pid = parse_count(text, 1);
      if (pid && *pid > INT32_MAX) return fail(Cause::Malformed, "write a number below 2147483648");
      return pid.map([](uint64_t number) { return static_cast<Pid>(number); });
    };
    JobSelector& like = invocation_.like;
    auto taken = take_all("--like", parse_like, like.pids)
                     .and_then([&] { return take_all("--job", job_parser(), like.jobs); })
                     .and_then([&] { return take_all("--pod", parse_pod, like.pods); });
    const size_t given = like.pids.size() + like.jobs.size() + like.pods.size();
    if (taken && given == 0 && invocation_.like_from.empty())
      return fail(Cause::Malformed,
                  "say what to go by: --job, --pod or --like is required. See `verbscope fit --help`.");
    if (taken && given > std::max<size_t>(invocation_.like_from.size(), 1))
      return fail(Cause::Malformed, "give only one of --job, --pod and --like, or one for each --like-from.");
    return taken;
  }

  Result<void> apply_calibrate() {
    if (invocation_.command != Command::Calibrate) return {};
    if (!invocation_.replay.empty())
      return fail(Cause::Malformed, "calibrate measures the device itself; leave out --replay.");
    if (max_memory_->count() == 0) return {};
    const std::string& text = max_memory_->results().back();
    const auto bytes = parse_size(text);
    if (!bytes) return fail(Cause::Malformed, bad_value_text("--max-memory", text, bytes.error()));
    invocation_.max_memory_bytes = *bytes;
    return {};
  }

  template <class Parse, class Target>
  Result<void> apply_filter_flag(const char* flag, Parse parse_value, Target& target) const {
    const CLI::Option* option = why_->get_option(flag);
    if (option->count() == 0) return {};
    const std::string& text = option->results().back();
    const auto value = parse_value(text);
    if (!value) return fail(Cause::Malformed, bad_value_text(flag, text, value.error()));
    target = *value;
    return {};
  }

  Result<void> apply_filter() {
    const auto parse_pid = [](std::string_view text) -> Result<Pid> {
      const Count pid = parse_number(text);
      if (pid > 0U && pid <= uint64_t{INT32_MAX}) return static_cast<Pid>(*pid);
      return fail(Cause::Malformed, "write a pid, in plain digits");
    };
    const auto parse_time = [](const std::string& text) { return parse_since(text, unix_time()); };
    FailureFilter& filter = invocation_.filter;
    return apply_filter_flag("--job", job_parser(), filter.job)
        .and_then([&] { return apply_filter_flag("--pod", parse_pod, filter.pod); })
        .and_then([&] { return apply_filter_flag("--user", parse_user, filter.uid); })
        .and_then([&] { return apply_filter_flag("--pid", parse_pid, filter.pid); })
        .and_then([&] { return apply_filter_flag("--since", parse_time, filter.since); });
  }

  CLI::App app_{
      "Tells who holds each RDMA device's contexts, QPs, UARs and buffer memory,\nwhich limit comes first, "
      "how many more will fit, and why a job failed.",
      "verbscope"};
  Invocation invocation_;
  std::string default_config_file_;
  std::string config_file_;
  bool follow_ = false;
  bool check_only_ = false;
  std::string processes_;
  std::string qps_;
  CLI::App* why_ = nullptr;
  CLI::App* fit_ = nullptr;
  CLI::Option* max_memory_ = nullptr;
  CLI::Option* qps_flag_ = nullptr;
  CLI::Option* replay_ = nullptr;
  CLI::Option* web_config_ = nullptr;
  std::vector<std::pair<CLI::Option*, const Key*>> options_;
  std::vector<std::pair<CLI::App*, Command>> commands_;
};

}  // namespace

Result<Invocation> parse_command_line(std::span<const char* const> arguments,
                                      const std::string& default_config_file) {
  return Parser(default_config_file).parse(arguments);
}

}  // namespace verbscope
