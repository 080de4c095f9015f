#include "agent/commands/command_line.h"
#include "base/text.h"
#include "config/keys.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

Result<CommandLine> parse(std::vector<const char*> arguments, const std::string& default_config_file = "") {
  arguments.insert(arguments.begin(), "verbscope");
  return parse_command_line(arguments, default_config_file);
}

std::string_view command_of(const Result<CommandLine>& parsed) {
  return parsed && parsed->command != nullptr ? parsed->command->help().name : "";
}

TEST(CommandLine, NoCommandMeansServe) { EXPECT_EQ(command_of(parse({})), "serve"); }

TEST(CommandLine, AFlagBeatsTheFileBeforeOrAfterTheCommand) {
  const Tree tree;
  const std::string file = tree.write(
      "my.yaml",
      "sample: {interval: 1m}\nowners: {max: 7}\ndevices: {include: [a]}\ncollector: {counters: true}");
  const Settings settings =
      value_of(parse({"--sample.interval=2s", "metrics", "--config.file", file.c_str(), "--devices.include",
                      "b", "--devices.include", "c", "--no-collector.counters"}))
          .invocation.settings;
  EXPECT_EQ(settings.interval, 2s);
  EXPECT_EQ(settings.policy.max_owners, 7U);
  EXPECT_THAT(settings.sampler.include, ElementsAre("b", "c"));
  EXPECT_FALSE(settings.sampler.on(Collector::Counters));
}

TEST(CommandLine, ReplayWithNoFileMeansThePeakFile) {
  EXPECT_EQ(value_of(parse({"status", "--replay", "--json"})).invocation.replay, Settings().peak_file);
  EXPECT_EQ(value_of(parse({"status", "--replay", "saved.json"})).invocation.replay, "saved.json");
}

TEST(CommandLine, HelpShowsBothFormsOfASwitch) {
  EXPECT_THAT(value_of(parse({"help", "settings"})).text,
              HasSubstr("--collector.verbs, --no-collector.verbs\n"));
}

TEST(CommandLine, TheExampleOfEachCommandIsInTheHelpAndIsValid) {
  const std::string help = value_of(parse({"--help"})).text;
  EXPECT_EQ(value_of(parse({"help"})).text, help);
  for (const auto& each : all_commands()) {
    const CommandHelp command = each->help();
    const std::string name(command.name);
    EXPECT_LT(help.find(command.example), help.find("--config.file")) << name;
    EXPECT_THAT(value_of(parse({name.c_str(), "--help"})).text,
                AllOf(HasSubstr(command.example), HasSubstr("--replay"),
                      value_of(parse({"help", name.c_str()})).text));

    std::vector<std::string> words;
    for (const auto word : split(command.example.substr(0, command.example.find(" >")), ' '))
      words.emplace_back(word == "alice" ? "root" : word);
    std::vector<const char*> arguments(words.size());
    std::ranges::transform(words, arguments.begin(), &std::string::c_str);
    EXPECT_EQ(command_of(parse(arguments)), name);
  }
  EXPECT_THAT(error_of(parse({"help", "stats"})), HasSubstr("there is no command stats"));
}

TEST(CommandLine, StatusTopAndWhyTakeTheSameFilters) {
  for (const char* command : {"status", "top", "why"}) {
    const CommandLine parsed =
        value_of(parse({command, "--job=42", "--pod=a/b", "--user=root", "--pid=7", "--since=1m"}));
    const Filter& filter = dynamic_cast<const FilteredCommand&>(*parsed.command).filter();
    EXPECT_EQ(std::tie(filter.job, filter.pod, filter.uid, filter.pid), std::tuple("42", "a/b", 0U, 7U));
    EXPECT_GT(filter.since, 0);
    EXPECT_THAT(error_of(parse({command, "--pid=x"})), HasSubstr("--pid is \"x\"; write a pid"));
  }
}

TEST(CommandLine, ACollectorsFlagIsTakenWithDashesToo) {
  for (const char* flag : {"--no-collector.kernel_log", "--no-collector.kernel-log"})
    EXPECT_FALSE(value_of(parse({flag})).invocation.settings.sampler.on(Collector::KernelLog));
  EXPECT_TRUE(value_of(parse({"--collector.qp-states"})).invocation.settings.sampler.on(Collector::QpStates));
}

TEST(CommandLine, AnEmptyFileNameIsRefused) {
  EXPECT_THAT(error_of(parse({"--config.file", ""})), HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"fit", "--like", "1", "--processes", "1", "--like-from", ""})),
              HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"snapshot", ""})), HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"status", "--replay", ""})), HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"status", "--replay="})), HasSubstr("is empty"));
}

TEST(CommandLine, AnEmptyValueLeavesTheNextArgumentAlone) {
  const Settings settings =
      value_of(parse({"serve", "--peak.file=", "--log.format=json"})).invocation.settings;
  EXPECT_EQ(settings.peak_file, "");
  EXPECT_EQ(settings.log_format, LogFormat::Json);
  EXPECT_EQ(command_of(parse({"--peak.file=", "status"})), "status");
  EXPECT_EQ(value_of(parse({"--peak.file=a="})).invocation.settings.peak_file, "a=");
}

TEST(CommandLine, AnEmptyValueIsRefusedByNameWhereItMeansNothing) {
  std::vector<std::string> flags{"--qps-per-process", "--json", "--no-collector.verbs"};
  for (const Key& key : setting_keys()) {
    if (key.name != "peak.file" && key.name != "state.dir" && key.name != "node.name" &&
        key.name != "web.probe_address" && !key.name.starts_with("http.") && key.name != "prometheus.url")
      flags.push_back("--" + key.flag());
  }
  for (const std::string& flag : flags) {
    EXPECT_THAT(error_of(parse({"fit", (flag + "=").c_str(), "--like=1", "--processes=1"})),
                HasSubstr(flag + " is \"\""));
  }
  EXPECT_THAT(error_of(parse({"--config.file=", "status"})), HasSubstr("is empty"));
}

TEST(CommandLine, AFlagIsNotTakenForAMissingValue) {
  EXPECT_THAT(error_of(parse({"--peak.file", "--log.format=json"})), HasSubstr("--peak.file has no value"));
  EXPECT_THAT(error_of(parse({"--peak.file"})), HasSubstr("--peak.file has no value"));
}

TEST(CommandLine, TheDefaultFileIsReadUnlessAnotherIsGiven) {
  const Tree tree;
  const std::string file = tree.write("default.yaml", "owners: {max: 7}");
  EXPECT_EQ(value_of(parse({"status"}, file)).invocation.settings.policy.max_owners, 7U);
  EXPECT_EQ(value_of(parse({"status", "--owners.max=8"}, file)).invocation.settings.policy.max_owners, 8U);
  EXPECT_EQ(
      value_of(parse({"status", "--config.file=/dev/null"}, file)).invocation.settings.policy.max_owners,
      50U);
}

TEST(CommandLine, ABadDefaultFileIsNamedWithTheWayRoundIt) {
  const Tree tree;
  const std::string file = tree.write("default.yaml", "owner: {max: 7}");
  EXPECT_THAT(error_of(parse({"status"}, file)),
              AllOf(HasSubstr(file + ":1: unknown key"), HasSubstr("--config.file /dev/null")));
  EXPECT_THAT(error_of(parse({"status"}, tree.path())), HasSubstr(tree.path() + ": Is a directory."));
  EXPECT_THAT(value_of(parse({"--help"}, file)).text, HasSubstr("Usage"));
}

TEST(CommandLine, ADefaultFileThatMayNotBeReadIsAWarningExceptForTheServerAndItsCheck) {
  const std::string file = "/proc/sys/vm/drop_caches";  // Even root may not read it.
  EXPECT_THAT(value_of(parse({"status"}, file)).invocation.settings.warnings,
              ElementsAre(AllOf(HasSubstr(file), HasSubstr("default settings are used"))));
  EXPECT_THAT(error_of(parse({"serve"}, file)), HasSubstr(file));
  EXPECT_THAT(error_of(parse({}, file)), HasSubstr(file));
  EXPECT_THAT(error_of(parse({"--config.check"}, file)), HasSubstr(file));
}

TEST(CommandLine, BadUsageNamesTheFlag) {
  EXPECT_THAT(error_of(parse({"--sample.intervall=1s"})), HasSubstr("--sample.intervall"));
  EXPECT_THAT(error_of(parse({"--log.level=loud"})),
              AllOf(HasSubstr("--log.level"), HasSubstr("debug, info")));
  EXPECT_THAT(error_of(parse({"fit", "--like", "1"})), HasSubstr("--processes"));
  EXPECT_THAT(error_of(parse({"fit", "--like", "1", "--processes", "0"})), HasSubstr("--processes"));
  EXPECT_THAT(error_of(parse({"--config.file", "/nonexistent"})), HasSubstr("--config.file"));
}

}  // namespace
}  // namespace verbscope
