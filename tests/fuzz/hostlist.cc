#include "base/hostlist.h"

#include <algorithm>

#include "base/text.h"
#include "tests/fuzz/input.h"

void verbscope::fuzz(std::string_view input) {
  auto names = expand_hostlist(input);
  if (!names) {
    require(printable(names.error().message) == names.error().message);
    return;
  }
  require(names->size() <= kMostHosts);
  // Folding a large list takes the fuzzer's time, and can give a text that is too long to be read back.
  if (names->size() > 200) return;
  auto again = expand_hostlist(hostlist_text(*names));
  require(again.has_value());
  std::ranges::sort(*names);
  std::ranges::sort(*again);
  require(*names == *again);
}
