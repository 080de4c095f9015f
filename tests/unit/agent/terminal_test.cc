#include "agent/render/terminal.h"
#include "collectors/base/text.h"
#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

// The words of one command line, as a shell takes them.
std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words(1);
  bool quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (c == '\'') {
      quoted = !quoted;
    } else if (quoted || (c != '\\' && c != ' ' && c != '\n')) {
      words.back() += c;
    } else if (c == '\n') {
      break;
    } else if (c == ' ') {
      words.emplace_back();
    } else if (line.at(++at) != '\n') {
      words.back() += line[at];
    }
  }
  return words;
}

TEST(Terminal, ALongCommandFitsAndStillWorksWhenPasted) {
  for (size_t length = 50; length < 250; ++length) {
    const std::string folder = "/" + std::string(length, 'a');
    Terminal out(false);
    out.paragraph("Run `echo 'a b' > '" + folder + "/it'\\''s `世`/rdma.max'`. Then retry.", 5, "Fix: ");
    const std::string text = std::move(out).text();
    ASSERT_THAT(text, AllOf(StartsWith("Fix: Run\necho"), testing::EndsWith("\n     Then retry.\n")));
    ASSERT_THAT(words_of(text.substr(text.find("echo"))),
                ElementsAre("echo", "a b", ">", folder + "/it's `世`/rdma.max"));
    for (const auto line : split(text, '\n')) ASSERT_LE(width_of(line), 80U) << line;
  }
}

TEST(Terminal, AShortCommandStaysInItsSentenceAndOnOneLine) {
  Terminal out(false);
  out.paragraph(std::string(70, 'a') + " `ulimit -n 4096`, or not.");
  EXPECT_EQ(std::move(out).text(), std::string(70, 'a') + "\n`ulimit -n 4096`, or not.\n");
}

}  // namespace
}  // namespace verbscope
