#include "agent/commands/command_line.h"
#include "agent/commands/filter_flags.h"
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

Filter filter_in(const std::vector<const char*>& arguments) {
  const CommandLine parsed = value_of(parse(arguments));
  const auto* command = dynamic_cast<const FilteredCommand*>(parsed.command.get());
  return command == nullptr ? Filter() : command->filter();
}

TEST(CommandLine, JobsAreTakenAsSlurmsCommandsTakeThem) {
  using Words = std::vector<const char*>;
  for (const Words& words : {Words{"why", "1", "2.0"},
                             {"why", "1,2.0"},
                             {"status", "job", "1", "2.0"},
                             {"top", "-j", "1", "-j2.0"},
                             {"why", "--jobs=1", "--json", "2.0"},
                             {"why", "-j=1,2.0"}})
    EXPECT_EQ(filter_in(words).job, "1,2.0") << testing::PrintToString(words);
  const Filter filter = filter_in({"why", "-u", "root", "-S", "-1h", "-d", "mlx5_0:1,rxe0/1"});
  EXPECT_EQ(filter.uid, 0U);
  EXPECT_NEAR(filter.since.value_or(0), unix_time() - 3600, 600);
  EXPECT_THAT(filter.devices, ElementsAre("mlx5_0", "rxe0"));
}

TEST(CommandLine, PodsAreTakenAsKubectlTakesThem) {
  using Words = std::vector<const char*>;
  for (const Words& words : {Words{"why", "team/a"},
                             {"why", "-n", "team", "a"},
                             {"why", "pod/a", "-n=team"},
                             {"status", "pod", "a", "--namespace", "team"},
                             {"top", "--pod", "pods/a", "-n", "team"},
                             {"why", "-n", "team", "team/a"}}) {
    const Filter filter = filter_in(words);
    EXPECT_EQ(std::tie(filter.pod, filter.pod_namespace), std::tuple("team/a", ""))
        << testing::PrintToString(words);
  }
  EXPECT_EQ(filter_in({"why", "--pod", "pod/a\npod/b"}).pod, "a,b");
  EXPECT_EQ(filter_in({"why", "-n", "pod", "a"}).pod, "pod/a");
  EXPECT_EQ(filter_in({"status", "-n", "team"}).pod_namespace, "team");
}

TEST(CommandLine, WhatIsAmbiguousOrOfAnotherToolIsRefusedWithWhatToWrite) {
  const std::pair<std::vector<const char*>, const char*> cases[] = {
      {{"why", "trainer"}, "such as --job or --pod"},
      {{"why", "job/trainer"}, "pod/NAME"},
      {{"why", "1h"}, "--since"},
      {{"why", "--since", "2026-03-01", "10:00"}, "in quotes"},
      {{"why", "-n", "20"}, "--since 1h"},
      {{"why", "-n", "a", "b/c"}, "not in the namespace"},
      {{"why", "1", "-N", "2"}, "node[001-016]"},
      {{"why", "-j", "-u", "root"}, "-j has no value"},
      {{"why", "--until", "today"}, "why does not take --until."},
      {{"why", "-o", "yaml"}, "text, json"},
      {{"status", "-f"}, "verbscope top"},
      {{"status", "--colour=no"}, "verbscope help status"},
      {{"fit", "1", "-n", "128"}, "--processes N"},
      {{"check", "--device", "mlx5_0"}, "--devices.include"},
      {{"job", "pod/a"}, "verbscope why pod/NAME"},
      {{"calibrate", "-d", "mlx5_0", "--max-memory", "4096"}, "with its unit"},
      {{"4200"}, "verbscope why 4200"},
      {{"stats"}, "there is no command stats"}};
  for (const auto& [words, advice] : cases) EXPECT_THAT(error_of(parse(words)), HasSubstr(advice));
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
