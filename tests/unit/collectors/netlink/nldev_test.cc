#include "collectors/netlink/nldev.h"
#include <linux/netlink.h>
#include "tests/unit/support/checks.h"
#include "tests/unit/support/fake_nldev.h"

namespace verbscope {
namespace {

using Pages = FakeNldev::Pages;

class NetlinkTest : public testing::Test {
 protected:
  NetlinkTest() { kernel.open(1, 42, 3, 2); }

  Result<void> dump(Resource resource, Duration budget = std::chrono::minutes(1)) {
    ids.clear();
    return netlink.dump(0, resource, Budget(budget),
                        [&](const ObjectRow& row) { ids.push_back(row.id.value_or(0)); });
  }

  std::string dump_after(const std::function<void(Pages&)>& tamper) {
    kernel.tamper = [&](Resource, Pages& pages) { tamper(pages); };
    netlink = kernel.connect();
    return error_of(dump(Resource::Qp));
  }

  FakeNldev kernel;
  Netlink netlink = kernel.connect();
  std::vector<uint32_t> ids;
};

nlmsghdr& header_of(std::string& page) { return *reinterpret_cast<nlmsghdr*>(page.data()); }

TEST_F(NetlinkTest, UnknownAttributesAndKindsAreSkipped) {
  const Counts counts = value_of(netlink.summary(0));
  EXPECT_EQ(counts[Resource::Qp], 3U);
  EXPECT_EQ(counts[Resource::Srq], 0U);
  EXPECT_EQ(counts[Resource::Uar], std::nullopt);
  ASSERT_TRUE(dump(Resource::Qp));
  EXPECT_THAT(ids, ElementsAre(100, 101, 102));
}

TEST_F(NetlinkTest, AReplyCutAtAnyByteIsAnError) {
  for (size_t lost = 1; lost <= 64; ++lost) {
    EXPECT_THAT(dump_after([&](Pages& pages) { pages[1].resize(pages[1].size() - lost); }),
                "malformed: RDMA netlink sent a cut reply");
  }
}

TEST_F(NetlinkTest, ALengthThatWouldBeNegativeIsAnError) {
  EXPECT_THAT(dump_after([](Pages& pages) { header_of(pages[0]).nlmsg_len = 0x80000010; }),
              HasSubstr("cut reply"));
}

TEST_F(NetlinkTest, AnInterruptedDumpIsAnError) {
  EXPECT_THAT(dump_after([](Pages& pages) { header_of(pages[2]).nlmsg_flags |= NLM_F_DUMP_INTR; }),
              HasSubstr("interrupted"));
}

TEST_F(NetlinkTest, ADumpWithNoEndIsAnError) {
  EXPECT_THAT(dump_after([](Pages& pages) { pages.pop_back(); }), StartsWith("io: cannot receive"));
}

TEST_F(NetlinkTest, TheLastMessageCanCarryAnError) {
  EXPECT_THAT(dump_after([](Pages& pages) { pages.back() = closing_message(pages[0], NLMSG_DONE, EIO); }),
              StartsWith("io:"));
  EXPECT_THAT(dump_after([](Pages& pages) { pages = {closing_message(pages[0], NLMSG_ERROR, EINVAL)}; }),
              StartsWith("absent:"));
}

TEST_F(NetlinkTest, AnEmptyPageEndsADumpThatWouldGoOnForEver) {
  const auto empty_a_page = [](Pages& pages) {
    header_of(pages[1]).nlmsg_len = sizeof(nlmsghdr);
    pages[1].resize(sizeof(nlmsghdr));
  };
  EXPECT_THAT(dump_after(empty_a_page), HasSubstr("no progress"));
}

TEST_F(NetlinkTest, RepeatsAndRepliesToOtherRequestsAreNotCounted) {
  const auto add_noise = [](Pages& pages) {
    pages.insert(pages.begin() + 2, pages[1]);
    pages.push_front(pages.back());
    ++header_of(pages[0]).nlmsg_seq;
    pages.push_front(closing_message(pages[1], NLMSG_NOOP, 0));
  };
  EXPECT_EQ(dump_after(add_noise), "no error");
  EXPECT_THAT(ids, ElementsAre(100, 101, 102));
}

TEST_F(NetlinkTest, NothingIsAskedAfterADumpWasGivenUp) {
  dump_after([](Pages& pages) { pages[0].pop_back(); });
  EXPECT_THAT(error_of(dump(Resource::Mr)), HasSubstr("given up"));
  EXPECT_EQ(kernel.dumps[Resource::Mr], 0);
}

TEST_F(NetlinkTest, ASpentBudgetStartsNoDump) {
  EXPECT_THAT(error_of(dump(Resource::Mr, Duration::zero())), StartsWith("budget:"));
  EXPECT_EQ(kernel.dumps[Resource::Mr], 0);
}

}  // namespace
}  // namespace verbscope
