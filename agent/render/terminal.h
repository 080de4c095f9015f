// Laying text out in 80 columns.
//
// Names come from jobs and users, and can hold any words. So that none can pose as a fix, "Fix:" and commands
// start within the left margin, where no wrapped line and no table row does.
#pragma once

#include <string>
#include <string_view>

#include "agent/render/status_view.h"

namespace verbscope {

class Terminal {
 public:
  static constexpr size_t kColumns = 80;
  static constexpr size_t kMargin = 4;

  explicit Terminal(bool colour) : colour_(colour) {}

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
  void fix(const Fix& fix, size_t indent);

  // Ends the text with a sentence on each unfamiliar term in it.
  void explain_terms();

  std::string text() && { return std::move(text_); }

 private:
  bool colour_;
  std::string text_;
};

size_t width_of(std::string_view text);

// If `text` is wider than `columns`, its start and a "~".
std::string cut_to(std::string_view text, size_t columns);

// Lines of at most `columns`, broken between words where that can be done.
std::vector<std::string> wrap(std::string_view text, size_t columns);

// Whether standard output is a terminal whose user wants colour.
bool wants_colour();

}  // namespace verbscope
