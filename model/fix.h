// What to do about a finding.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace verbscope {

// What an ordinary user is told in place of a fix that takes privileges.
struct UserFix {
  std::string own;      // What is theirs to do. Empty if nothing is.
  std::string request;  // One line to pass on to an administrator.

  bool operator==(const UserFix&) const = default;
};

// The three parts read as one sentence: {"Run", "modprobe ib_uverbs", ", or set the limits by hand."}.
// Only `command` is ever shown as something to paste. Outside text enters any part only as a shell_word().
struct Fix {
  std::string text;
  std::string command;
  std::string remark;
  std::optional<UserFix> for_user;  // Empty if anybody can make the whole fix.

  bool operator==(const Fix&) const = default;

  // With the command between backticks.
  std::string sentence() const;
};

inline Fix privileged(Fix fix, UserFix for_user) {
  fix.for_user = std::move(for_user);
  return fix;
}

// `text` as one word for a shell: unchanged if it is plain, and else in single quotes.
std::string shell_word(std::string_view text);
std::string shell_quoted(std::string_view text);

}  // namespace verbscope
