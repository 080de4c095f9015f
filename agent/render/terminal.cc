#include "agent/render/terminal.h"

#include <fmt/core.h>
#include <unistd.h>
#include <utf8.h>

#include <cstdlib>
#include <numeric>

#include "collectors/base/text.h"

namespace verbscope {
namespace {

constexpr size_t kIndent = 2;
constexpr size_t kGap = 2;

// Too wide a guess only shortens a line.
size_t columns_of(uint32_t code) { return code >= 0x1100 && code != 0xfffd ? 2 : 1; }

// Removes and returns as many whole characters as fit.
std::string_view take_columns(std::string_view& text, size_t columns) {
  const char* end = text.data();
  for (const char* next = end; next < text.data() + text.size(); end = next) {
    const size_t width = columns_of(utf8::unchecked::next(next));
    if (width > columns) break;
    columns -= width;
  }
  const auto taken = text.substr(0, static_cast<size_t>(end - text.data()));
  text.remove_prefix(taken.size());
  return taken;
}

// A command between backticks stays on one line if it can, and so does a size with its unit.
std::string_view take_phrase(std::string_view& text, size_t columns) {
  text = trim(text);
  const size_t close = text.starts_with('`') ? text.find('`', 1) : std::string_view::npos;
  const auto word_end = [&](size_t from) { return std::min(text.find(' ', from), text.size()); };
  size_t end = word_end(close < columns - 2 ? close : 0);
  if (end + 2 < text.size() && text.substr(end + 2).starts_with("iB")) end = word_end(end + 1);
  auto word = text.substr(0, end);
  const auto taken = take_columns(word, columns);
  text.remove_prefix(taken.size());
  return taken;
}

// Follows the quoting of the commands that fixes give: single quotes, and backslashes outside them.
struct Quoting {
  bool quoted = false;
  bool escaped = false;

  void pass(char c) {
    if (std::exchange(escaped, false)) return;
    if (c == '\'') quoted = !quoted;
    escaped = c == '\\' && !quoted;
  }
};

// Removes and returns a command between backticks, if the text starts with one that is wider than `columns`.
std::string_view take_long_command(std::string_view& text, size_t columns) {
  text = trim(text);
  if (!text.starts_with('`')) return {};
  size_t close = 1;
  for (Quoting quoting; close < text.size() && (text[close] != '`' || quoting.quoted); ++close)
    quoting.pass(text[close]);
  const auto command = text.substr(1, close - 1);
  if (close == text.size() || width_of(command) + 3 < columns) return {};
  text.remove_prefix(std::min(text.find_first_not_of(".,", close + 1), text.size()));
  return command;
}

}  // namespace

size_t width_of(std::string_view text) {
  size_t width = 0;
  for (const char* next = text.data(); next < text.data() + text.size();)
    width += columns_of(utf8::unchecked::next(next));
  return width;
}

bool wants_colour() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one.
    return std::string_view(value == nullptr ? "" : value);
  };
  return isatty(STDOUT_FILENO) == 1 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

std::string Terminal::paint(std::string_view text, Tone tone) const {
  constexpr std::array kCodes{"", "32", "33", "31"};
  if (!colour_ || tone == Tone::Plain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(tone)), text);
}

std::string Terminal::bold(std::string_view text) const {
  return colour_ ? fmt::format("\x1b[1m{}\x1b[0m", text) : std::string(text);
}

void Terminal::heading(std::string_view title) { text_ += '\n' + bold(title) + '\n'; }

void Terminal::line(std::string_view text) {
  text_.append(text.substr(0, text.find_last_not_of(' ') + 1)).append("\n");
}

// At the margin and with the shell's line continuations, so that it works when pasted.
void Terminal::command(std::string_view text) {
  std::string current;
  for (Quoting quoting; !text.empty();) {
    if (width_of(current) >= kColumns - 5 && !quoting.escaped) {
      line(current + (quoting.quoted ? "'\\" : "\\"));
      current = quoting.quoted ? "'" : "";
    }
    for (const char c : take_columns(text, columns_of(utf8::unchecked::peek_next(text.data())))) {
      quoting.pass(c);
      current += c;
    }
  }
  line(current);
}

void Terminal::paragraph(std::string_view text, size_t indent, std::string_view lead, Tone tone) {
  const size_t columns = kColumns - indent;
  std::string start = lead.empty() ? std::string(indent, ' ') : std::string(lead);
  std::string current;
  const auto flush = [&] {
    line(std::exchange(start, std::string(indent, ' ')) + paint(std::exchange(current, {}), tone));
  };
  while (!trim(text).empty()) {
    if (const auto long_command = take_long_command(text, columns); !long_command.empty()) {
      flush();
      command(long_command);
      continue;
    }
    const auto phrase = take_phrase(text, columns);
    if (!current.empty() && width_of(current) + 1 + width_of(phrase) > columns) flush();
    current.append(current.empty() ? "" : " ").append(phrase);
  }
  if (!current.empty() || (!lead.empty() && start == lead)) flush();
}

// Where the table is too wide, a name that does not fit its column gets a line of its own.
void Terminal::table(const Table& table) {
  std::vector<size_t> widths(table.rows.front().size());
  for (const auto& row : table.rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  const auto excess = [&] {
    return minus(std::accumulate(widths.begin(), widths.end(), kIndent + kGap * (widths.size() - 1)),
                 kColumns);
  };
  widths[0] = std::max<size_t>(minus(widths[0], excess()), width_of(table.rows.front()[0]));
  while (excess() > 0) --*std::ranges::max_element(widths);

  for (const auto& row : table.rows) {
    std::string text(kIndent, ' ');
    for (size_t column = 0; column < row.size(); ++column) {
      std::string_view rest = row[column];
      std::string cell(take_columns(rest, widths[column]));
      if (!rest.empty() && column == 0) {
        paragraph(row[column], kIndent);
        cell.clear();
      } else if (!rest.empty()) {
        rest = row[column];
        cell = std::string(take_columns(rest, widths[column] - 1)) + "~";
      }
      const std::string blanks(widths[column] - width_of(cell), ' ');
      text += (column < table.text_columns ? cell + blanks : blanks + cell) + std::string(kGap, ' ');
    }
    line(text);
  }
  paragraph(table.footer, kIndent);
}

}  // namespace verbscope
