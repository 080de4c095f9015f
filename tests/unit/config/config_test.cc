#include <filesystem>
#include "base/text.h"

#include "base/files.h"
#include "config/config_file.h"
#include "config/keys.h"
#include "config/values.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

using namespace std::chrono_literals;

std::string refusal(const std::string& text) { return error_of(parse_config(text, "my.yaml")); }

TEST(Config, TheExampleNamesEveryKeyAtItsDefault) {
  const std::string text = value_of(read_file(SOURCE_DIR "/config/verbscope.yaml"));
  for (const Key& key : setting_keys()) {
    const auto parts = split(key.name, '.');
    EXPECT_THAT(text,
                HasSubstr("\n" + std::string(2 * (parts.size() - 1), ' ') + std::string(parts.back()) + ":"));
  }
  const auto fields = [](const Settings& it) {
    const SamplerOptions& sampler = it.sampler;
    return std::tuple(it.interval, it.listen_addresses, it.probe_address, it.web_config_file, it.web_details,
                      it.peak_file, it.peak_keep, it.log_level, it.log_format, it.policy.max_owners,
                      it.policy.near, it.policy.limits.size(), sampler.budget, sampler.timeout,
                      sampler.firmware_commands, sampler.peak_window, sampler.collectors, sampler.include,
                      sampler.exclude, sampler.paths.sysfs, sampler.paths.procfs, sampler.paths.pod_logs,
                      sampler.paths.container_logs, sampler.paths.kernel_log, it.state_dir, it.failures_keep,
                      sampler.hooks_writes, it.http_config_file, it.http_timeout, it.prometheus_url,
                      it.events_enabled, it.events_account_dir);
  };
  EXPECT_EQ(fields(value_of(parse_config(text, "example"))), fields({.listen_addresses = {ListenAddress()}}));
}

TEST(Config, TakesPrometheusUrlAsPeopleWriteIt) {
  const auto url = [](const std::string& text) {
    return value_of(parse_config("prometheus: {url: '" + text + "'}", "my.yaml")).prometheus_url;
  };
  EXPECT_EQ(url("prometheus:9090"), "http://prometheus:9090");
  EXPECT_EQ(url("HTTPS://mimir/prometheus/"), "https://mimir/prometheus");
  EXPECT_EQ(url("[::1]:9090/"), "http://[::1]:9090");
  for (const std::string text : {"ftp://host", "http://", ":9090", "host/graph?g0.expr=up", "two words"})
    EXPECT_THAT(refusal("prometheus: {url: '" + text + "'}"), HasSubstr("write the server's URL")) << text;
  EXPECT_THAT(refusal("prometheus: {url: 'https://me:hunter2@host'}"),
              AllOf(HasSubstr("in http.config.file"), Not(HasSubstr("hunter2"))));
}

TEST(Config, ReadsLimitsPatternsAndCollectors) {
  const Settings settings = value_of(parse_config(R"(
devices: {include: "mlx5_*", exclude: [mlx5_7, mlx5_8]}
collector: {counters: yes, verbs: off}
limits:
  - {device: mlx5_0, uar: 8050, registered_bytes: 1.5GiB}
)",
                                                  "my.yaml"));
  EXPECT_THAT(settings.sampler.include, ElementsAre("mlx5_*"));
  EXPECT_THAT(settings.sampler.exclude, SizeIs(2));
  EXPECT_TRUE(settings.sampler.on(Collector::Counters));
  EXPECT_FALSE(settings.sampler.on(Collector::Verbs));
  EXPECT_EQ(settings.policy.limits.at(0).limits[Resource::Uar], 8050U);
  EXPECT_EQ(settings.policy.limits.at(0).registered_bytes, 3U << 29);
}

TEST(Config, ASizeIsTakenAsSlurmAndKubernetesWriteIt) {
  for (const char* typed : {"100M", "100m", "100Mi", "100 MiB", "102400K"})
    EXPECT_EQ(parse_size(typed), 100U << 20) << typed;
  EXPECT_EQ(parse_size("4GB"), 4'000'000'000U);
  EXPECT_FALSE(parse_size("4 gigs"));
}

TEST(Config, AFileAsPeopleSaveItWorks) {
  std::string utf16 = "\xff\xfe";
  std::string utf16_big_endian = "\xfe\xff";
  for (const char letter : std::string("sample:\r\n  interval: 90s\r\n")) {
    utf16.append({letter, '\0'});
    utf16_big_endian.append({'\0', letter});
  }
  const Tree tree;
  for (const std::string& text :
       std::vector<std::string>{"\xef\xbb\xbfsample:\r\n  interval: 90s\r\n", "Sample:\r  Interval: 1M30S",
                                "# Mixed line ends\rsample:\r  interval: 90s\r\n",
                                "---\nsample.interval: 1.5m\n---\n", utf16, utf16_big_endian}) {
    EXPECT_EQ(value_of(load_config(tree.write("my.yaml", text))).interval, 90s) << text;
  }
  EXPECT_TRUE(parse_config("# nothing\n", "my.yaml"));
}

TEST(Config, AStrayDashInLimitsIsAcceptedWithAWarning) {
  const auto warnings = [](const std::string& items) {
    return value_of(parse_config("limits:\n" + items, "my.yaml")).warnings;
  };
  const auto sets_nothing = [](const char* place) {
    return AllOf(StartsWith(place), HasSubstr("'mlx5_0' but sets no limit"));
  };
  const auto limits_all = [](const char* place) {
    return AllOf(StartsWith(place), HasSubstr("limits every device"), HasSubstr("remove the `-`"));
  };
  EXPECT_THAT(warnings("- device: mlx5_0\n- uar: 100"),
              ElementsAre(sets_nothing("my.yaml:2:"), limits_all("my.yaml:3:")));
  EXPECT_THAT(warnings("- uar: 100\n- device: mlx5_0"), ElementsAre(sets_nothing("my.yaml:3:")));
  EXPECT_THAT(warnings("- device: mlx5_0\n  qp: 5\n- uar: 100"), ElementsAre(limits_all("my.yaml:4:")));
  EXPECT_THAT(warnings("- uar: 100\n- {device: mlx5_0, qp: 5}\n- {device: '*', mr: 9}"), IsEmpty());
}

TEST(Config, TheDefaultFileIsTheSystemsOrElseThatOfTheProgramsPrefix) {
  const Tree tree;
  const std::string program = tree.write("prefix/bin/verbscope", "");
  const std::string system_file = tree.path("etc/verbscope.yaml");
  EXPECT_EQ(find_default_config(system_file, program), "");

  const std::string prefix_file = tree.write("prefix/etc/verbscope/verbscope.yaml", "");
  tree.link("link", program);
  EXPECT_EQ(find_default_config(system_file, tree.path("link")), std::filesystem::canonical(prefix_file));

  tree.write("etc/verbscope.yaml", "");
  EXPECT_EQ(find_default_config(system_file, program), system_file);
}

TEST(Config, AFaultGetsItsLineAndItsFix) {
  const std::map<std::string, std::pair<std::string, std::string>> faults{
      {"web:\n  listen: :80", {"my.yaml:2:", "the keys here are config, details, listen_address"}},
      {"\nsample:\n  interval: 15", {"my.yaml:3:", "such as 15s"}},
      {"owners:\n  max: [1]", {"my.yaml:2:", "a single value"}},
      {"owners:\n  max:", {"my.yaml:2:", "has no value"}},
      {"log:\n  level: info\n  level: warn", {"my.yaml:3:", "set twice"}},
      {"limits:\n  - uar: -5", {"my.yaml:2:", "whole number"}},
      {"limits:\n  uar: 5", {"my.yaml:1:", "is a list"}},
      {"devices:\n  include: [^mlx.*]", {"my.yaml:2:", "not a regular expression"}},
      {"devices:\n  include: *mlx", {"my.yaml:2:", "quote a value"}},
      {"web:\n  config:\n", {"my.yaml:2:", "cut short"}},
      {"log: {}\n---\nweb: {}", {"my.yaml:3:", "first YAML document"}},
      {"just words", {"my.yaml:1:", "key: value"}},
  };
  for (const auto& [text, wanted] : faults)
    EXPECT_THAT(refusal(text), AllOf(HasSubstr(wanted.first), HasSubstr(wanted.second)));
}

TEST(Config, AWebConfigThatIsCommentedOutIsNoCut) {
  for (const char* text : {"web:\n  config:\n    # file: web.yaml\n", "web:\n  config:\n  details: true\n"})
    EXPECT_TRUE(parse_config(text, "my.yaml")) << text;
}

TEST(Config, WhatIsEndlessOrBottomlessIsRefused) {
  EXPECT_THAT(error_of(load_config("/dev/zero")), HasSubstr("the limit is 1 MiB"));
  EXPECT_THAT(refusal(std::string(100'000, '[')), StartsWith("malformed: my.yaml:1:"));
  EXPECT_THAT(refusal(","), StartsWith("malformed: my.yaml:1:"));
  EXPECT_THAT(refusal("web: &a {details: *a}"), StartsWith("malformed: my.yaml:1:"));
}

TEST(Config, TheListenAddressIsOneOrAList) {
  const auto addresses = [](const std::string& value) {
    return value_of(parse_config("web: {listen_address: " + value + "}", "my.yaml")).listen_addresses;
  };
  EXPECT_THAT(addresses("'localhost:80'"), ElementsAre(ListenAddress{"127.0.0.1", 80}));
  EXPECT_THAT(
      addresses("[81, '[FD00:0::01]:82', '[::ffff:10.0.0.1]:83']"),
      ElementsAre(ListenAddress{"0.0.0.0", 81}, ListenAddress{"fd00::1", 82}, ListenAddress{"10.0.0.1", 83}));
}

TEST(Config, AnAddressThatTheServerCannotServeIsRefusedWithTheReason) {
  EXPECT_THAT(error_of(parse_listen_address("https://:14791")), HasSubstr("--web.config.file"));
  EXPECT_THAT(error_of(parse_listen_address("[fe80::1%eth0]:80")), HasSubstr("zone"));
  for (const char* text : {"", ":65536", ":80s", "node-1:80", "::1:80", "[::1]", "[10.0.0.1]:80", ":80,:81"})
    EXPECT_THAT(error_of(parse_listen_address(text)), HasSubstr("[IPV6]:PORT")) << text;
}

}  // namespace
}  // namespace verbscope
