#include "agent/cli/command_line.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

Result<Invocation> parse(std::vector<const char*> arguments) {
  arguments.insert(arguments.begin(), "verbscope");
  return parse_command_line(arguments);
}

TEST(CommandLine, NoCommandMeansServe) { EXPECT_EQ(value_of(parse({})).command, Command::Serve); }

TEST(CommandLine, AFlagBeatsTheFileBeforeOrAfterTheCommand) {
  const Tree tree;
  const std::string file = tree.write(
      "my.yaml",
      "sample: {interval: 1m}\nowners: {max: 7}\ndevices: {include: [a]}\ncollector: {counters: true}");
  const Settings settings =
      value_of(parse({"--sample.interval=2s", "metrics", "--config.file", file.c_str(), "--devices.include",
                      "b", "--devices.include", "c", "--no-collector.counters"}))
          .settings;
  EXPECT_EQ(settings.interval, 2s);
  EXPECT_EQ(settings.policy.max_owners, 7U);
  EXPECT_THAT(settings.sampler.include, ElementsAre("b", "c"));
  EXPECT_FALSE(settings.sampler.on(Collector::Counters));
}

TEST(CommandLine, ReplayWithNoFileMeansThePeakFile) {
  EXPECT_EQ(value_of(parse({"status", "--replay", "--json"})).replay, Settings().peak_file);
  EXPECT_EQ(value_of(parse({"status", "--replay", "saved.json"})).replay, "saved.json");
}

TEST(CommandLine, HelpShowsBothFormsOfASwitch) {
  EXPECT_THAT(value_of(parse({"--help"})).text, HasSubstr("--collector.verbs, --no-collector.verbs\n"));
}

TEST(CommandLine, AnEmptyFileNameIsRefused) {
  EXPECT_THAT(error_of(parse({"--config.file", ""})), HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"fit", "--like", "1", "--processes", "1", "--like-from", ""})),
              HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"snapshot", ""})), HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"status", "--replay", ""})), HasSubstr("is empty"));
  EXPECT_THAT(error_of(parse({"status", "--replay="})), HasSubstr("is empty"));
}

TEST(CommandLine, BadUsageNamesTheFlag) {
  EXPECT_THAT(error_of(parse({"--sample.intervall=1s"})), HasSubstr("--sample.intervall"));
  EXPECT_THAT(error_of(parse({"--log.level=loud"})),
              AllOf(HasSubstr("--log.level"), HasSubstr("debug, info")));
  EXPECT_THAT(error_of(parse({"fit", "--like", "1"})), HasSubstr("--processes"));
  EXPECT_THAT(error_of(parse({"fit", "--like", "1", "--processes", "0"})), HasSubstr("--processes"));
  EXPECT_THAT(error_of(parse({"--config.file", "/nonexistent"})), HasSubstr("--config.file"));
  EXPECT_THAT(error_of(parse({"--web.config.file", "tls.yaml"})), HasSubstr("cannot do TLS"));
}

}  // namespace
}  // namespace verbscope
