#include "base/hostlist.h"

#include <fmt/core.h>

#include <random>
#include <set>

#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

std::vector<std::string> hosts_in(std::string_view list) { return value_of(expand_hostlist(list)); }

TEST(Hostlist, KeepsPaddingAndOrderAndDropsRepeats) {
  EXPECT_THAT(hosts_in("n[009-011,7],login1 n010\n,n[9-10]"),
              ElementsAre("n009", "n010", "n011", "n7", "login1", "n9", "n10"));
  EXPECT_THAT(hosts_in(" ,"), IsEmpty());
}

TEST(Hostlist, MultipliesSeveralBrackets) {
  EXPECT_THAT(hosts_in("r[0-1]_b[08-09].x"), ElementsAre("r0_b08.x", "r0_b09.x", "r1_b08.x", "r1_b09.x"));
  EXPECT_THAT(hosts_in("rack[0-63]_blade[00-41]"), SizeIs(64 * 42));
}

TEST(Hostlist, LeavesAddressesAlone) {
  EXPECT_THAT(
      hosts_in("[::1]:14791,2001:db8::7,127.0.0.1:[15000-15001],[::1]:[1-2]"),
      ElementsAre("[::1]:14791", "2001:db8::7", "127.0.0.1:15000", "127.0.0.1:15001", "[::1]:1", "[::1]:2"));
}

TEST(Hostlist, SaysWhatIsWrong) {
  EXPECT_THAT(error_of(expand_hostlist("n[1-3")), HasSubstr("malformed: \"n[1-3\" has a [ with no ]"));
  EXPECT_THAT(error_of(expand_hostlist("n[[1]]")), HasSubstr("has a [ with no ]"));
  EXPECT_THAT(error_of(expand_hostlist("n1]")), HasSubstr("has a ] with no ["));
  EXPECT_THAT(error_of(expand_hostlist("n[]")), HasSubstr("holds no number"));
  EXPECT_THAT(error_of(expand_hostlist("n[3-1]")), HasSubstr("\"3-1\" runs backwards"));
  for (const char* list : {"n[a-c]", "n[1-]", "n[-1]", "n[1-2-3]", "n[0-18446744073709551615]"})
    EXPECT_THAT(error_of(expand_hostlist(list)), HasSubstr("is no range of numbers")) << list;
  EXPECT_THAT(error_of(expand_hostlist("\x1b[2J")), HasSubstr("\"\\x1b[2J\""));
}

TEST(Hostlist, RefusesWhatIsTooLargeBeforeExpandingIt) {
  EXPECT_THAT(hosts_in("n[1-16384]"), SizeIs(kMostHosts));
  for (const char* list :
       {"n[1-16384],m", "n[0-999999999999999999]", "n[0-65535][0-65535][0-65535][0-65535]"})
    EXPECT_THAT(error_of(expand_hostlist(list)), HasSubstr("names more than 16384 hosts")) << list;
  EXPECT_THAT(error_of(expand_hostlist(std::string(400, 'n') + "[1-9]")),
              HasSubstr("too long for a host's name"));
  EXPECT_THAT(error_of(expand_hostlist(std::string(2 << 20, ','))), HasSubstr("is longer than 1 MiB"));
}

TEST(Hostlist, FoldsNames) {
  for (const char* list : {"node[001-016,018]", "a,n[8-11],z1", "n[099-100]", "r2b[1-2],r10b[1-2]",
                           "n[1-3]:14791", "n[1-2].hpc2.example", "[::1],[::2]", "10.0.0.[1-9]", ""}) {
    auto names = hosts_in(list);
    std::ranges::reverse(names);
    EXPECT_EQ(hostlist_text(names), list);
  }
  EXPECT_EQ(hostlist_text({"n1", "n1"}), "n1");
}

TEST(Hostlist, GivesBackAnyNamesThatItFolded) {
  std::mt19937 random(23);
  constexpr std::array kWords{"", "n", "gpu-", ".x", ":"};
  for (int round = 0; round < 300; ++round) {
    std::vector<std::string> names(1 + random() % 60);
    for (std::string& name : names) {
      for (size_t parts = 1 + random() % 2; parts > 0; --parts) {
        name += kWords[random() % kWords.size()];
        const auto number = random() % 14;
        name += fmt::format("{:0{}}", number, 1 + random() % 3);
      }
    }
    const auto back = hosts_in(hostlist_text(names));
    ASSERT_EQ(std::set(back.begin(), back.end()), std::set(names.begin(), names.end()))
        << hostlist_text(names);
  }
}

}  // namespace
}  // namespace verbscope
