// Laying text out for a terminal, by default in 80 columns.
//
// Names come from jobs and users, and can hold any words. So that none can pose as a fix, "Fix:" and commands
// start within the left margin, where no wrapped line and no table row does.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/findings/findings.h"

namespace verbscope {

// How alarming a piece of output is. Each form of output has its own colour for each tone.
enum class Tone { Plain, Good, Warning, Critical };

constexpr Tone tone_of(Severity severity) {
  switch (severity) {
    case Severity::Critical:
      return Tone::Critical;
    case Severity::Warning:
      return Tone::Warning;
    case Severity::Info:
      return Tone::Plain;
  }
  return Tone::Plain;
}

// The tone of a limit that is filled to `ratio`.
inline Tone tone_of(double ratio, const Report& report) {
  return ratio < report.near ? Tone::Good : ratio < kCriticalRatio ? Tone::Warning : Tone::Critical;
}

using Rows = std::vector<std::vector<std::string>>;

// The first row is the heading.
struct Table {
  size_t text_columns = 0;  // The others hold figures.
  Rows rows;
  std::string footer;
};

struct Style {
  bool has_colour = false;
  bool is_for_user = false;  // The reader is an ordinary user, and is spared the fixes that take privileges.
};

class Terminal {
 public:
  static constexpr size_t kColumns = 80;
  static constexpr size_t kMargin = 4;
  static constexpr size_t kAfterLabel = 9;  // The least indent that leaves room for "Admin:".

  explicit Terminal(Style style = {}) : style_(style) {}

  std::string paint(std::string_view text, Tone tone) const;
  std::string bold(std::string_view text) const;

  void heading(std::string_view title);
  void line(std::string_view text);

  // `lead` stands before the first line, and may be painted; it takes `indent` columns, as blanks do on the
  // others. If `indent` is within the margin, `text` must start with the program's own words.
  void paragraph(std::string_view text, size_t indent = 0, std::string_view lead = {},
                 Tone tone = Tone::Plain);
  void table(const Table& table);

  // The command is on a line of its own, and is never wrapped, so that it works when pasted.
  void fix(const Fix& fix, size_t indent = kAfterLabel);

  std::string text() && { return std::move(text_); }

 private:
  Style style_;
  std::string text_;
};

size_t width_of(std::string_view text);

// If `text` is wider than `columns`, its start and a "~".
std::string cut_to(std::string_view text, size_t columns);

// Lines of at most `columns`, broken between words where that can be done.
std::vector<std::string> wrap(std::string_view text, size_t columns, size_t more_on_first_line = 0);

struct Column {
  std::string heading;
  int rank = 0;  // The higher, the sooner it is left out. The first column never is.
  bool holds_text = false;
};

// A table for a screen of any width: the heading, and then a line for each row. The columns that matter least
// are left out first, and names in the first column are cut short if they must be.
std::vector<std::string> lay_out(const std::vector<Column>& columns, Rows rows, size_t screen_columns);

// Whether standard output is a terminal whose user wants colour.
bool wants_colour();

}  // namespace verbscope
