#include "agent/fleet/targets.h"

#include <fmt/core.h>

#include <future>

#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

std::vector<std::string> addresses_in_test_zone(const std::string& name) {
  if (name == "agents") return {"192.0.2.2", "192.0.2.1", "192.0.2.1", "2001:db8::1", "2001:db8::2"};
  if (name == "agents6") return {"2001:db8::1", "2001:db8::2"};
  if (name == "dual") return {"192.0.2.1", "2001:db8::1"};
  return {};
}

// Each as "NODE HOST ADDRESS PORT".
std::vector<std::string> described_targets(std::string_view list,
                                           const NameService& names = {addresses_in_test_zone,
                                                                       std::chrono::minutes(1)}) {
  std::vector<std::string> lines;
  for (const Target& target : value_of(targets_in(list, names)))
    lines.push_back(
        fmt::format("{} {} {} {}", target.node, target.host, target.address, target.port.value_or(0)));
  return lines;
}

TEST(Targets, TakeNamesAddressesAndPorts) {
  EXPECT_THAT(described_targets("n[1-2]:80,c001,192.0.2.9:81,[::1]:82,[::2],2001:db8::3"),
              ElementsAre("n1 n1  80", "n2 n2  80", "c001 c001  0", " 192.0.2.9  81", " ::1  82", " ::2  0",
                          " 2001:db8::3  0"));
}

TEST(Targets, LeaveTheNamesOfAgentsOnOneHostToThem) {
  EXPECT_THAT(described_targets("n:[1-2]"), ElementsAre(" n  1", " n  2"));
}

TEST(Targets, AreOneForEachAddressOfAServiceButNotOfAHostWithBothFamilies) {
  EXPECT_THAT(described_targets("agents:80"), ElementsAre(" agents 192.0.2.1 80", " agents 192.0.2.2 80"));
  EXPECT_THAT(described_targets("agents6"), ElementsAre(" agents6 2001:db8::1 0", " agents6 2001:db8::2 0"));
  EXPECT_THAT(described_targets("dual"), ElementsAre("dual dual  0"));
}

TEST(Targets, RefuseWhatWouldChangeTheUrl) {
  for (const char* list :
       {"a/b", "user@host", "a?b", "a#b", "a%2f", "-a", ":80", "a:b:80", "[a:b]", "\xc3\xa9"})
    EXPECT_THAT(error_of(targets_in(list)), HasSubstr("is no host's name or address")) << list;
  for (const char* list : {"a:", "a:0", "a:65536", "http://a"})
    EXPECT_THAT(error_of(targets_in(list)), HasSubstr("has no port from 1 to 65535")) << list;
  EXPECT_THAT(error_of(targets_in(",")), HasSubstr("names no node"));
}

TEST(Targets, NeedNoLookupForRangesOrLongLists) {
  const NameService forbidden{[](const std::string& name) {
    ADD_FAILURE() << "looked up " << name;
    return std::vector<std::string>();
  }};
  std::string long_list;
  for (int i = 0; i < 100; ++i) long_list += fmt::format("n{},", i);
  EXPECT_THAT(described_targets("n[1-4]", forbidden), SizeIs(4));
  EXPECT_THAT(described_targets(long_list, forbidden), SizeIs(100));
}

TEST(Targets, DoNotWaitForANameServiceThatHangs) {
  std::promise<void> end_of_test;
  const NameService hanging{[ended = end_of_test.get_future().share()](const std::string&) {
                              ended.wait();
                              return std::vector<std::string>();
                            },
                            std::chrono::milliseconds(10)};
  EXPECT_THAT(described_targets("a,b", hanging), ElementsAre("a a  0", "b b  0"));
  EXPECT_THAT(error_of(targets_in("agents", hanging)),
              StartsWith("stuck: the name service did not answer for agents"));
}

TEST(Targets, FindAddressesWithTheSystemsResolver) {
  EXPECT_THAT(addresses_of_host("localhost"), Contains("127.0.0.1"));
}

}  // namespace
}  // namespace verbscope
