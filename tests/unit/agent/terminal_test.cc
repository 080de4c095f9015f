#include "agent/render/terminal.h"
#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

TEST(Terminal, ACommandIsWholeAndOnALineOfItsOwn) {
  const std::string command = "echo 'a  b' > '/" + std::string(200, 'a') + "/it'\\''s `世`/rdma.max'";
  Terminal out;
  out.fix({"Run", command, ". Then retry."}, 7);
  EXPECT_EQ(std::move(out).text(), "  Fix: Run\n  " + command + "\n       Then retry.\n");
}

TEST(Terminal, AnOrdinaryUserGetsTheirPartOfAFixAndALineToPassOn) {
  const auto text_for_user = [](const Fix& fix) {
    Terminal out({.is_for_user = true});
    out.fix(fix);
    return std::move(out).text();
  };
  EXPECT_EQ(text_for_user(privileged({"Run", "reboot"}, {"Wait.", "Reboot it."})),
            "  Fix:   Wait.\n  Admin: Reboot it.\n");
  EXPECT_EQ(text_for_user(privileged({"Run", "reboot"}, {.request = "Reboot it."})), "  Admin: Reboot it.\n");
  EXPECT_EQ(text_for_user({"Use less."}), "  Fix:   Use less.\n");
}

TEST(Terminal, BackticksInProseAreOnlyCharacters) {
  Terminal out;
  out.paragraph(std::string(70, 'a') + " `ulimit -n 4096`, or not.");
  EXPECT_EQ(std::move(out).text(), std::string(70, 'a') + " `ulimit\n    -n 4096`, or not.\n");
}

TEST(Terminal, ASizeStaysWithItsUnit) {
  Terminal out;
  out.paragraph(std::string(76, 'a') + " 12 MiB");
  EXPECT_THAT(std::move(out).text(), testing::EndsWith("\n    12 MiB\n"));
}

TEST(Terminal, WidthsAreUnicodes) {
  EXPECT_EQ(width_of("世界"), 4U);
  EXPECT_EQ(width_of("e\u0301"), 1U);  // With a combining accent.
  EXPECT_EQ(width_of("\u20ac"), 1U);   // The euro sign lies among wide characters.
}

}  // namespace
}  // namespace verbscope
