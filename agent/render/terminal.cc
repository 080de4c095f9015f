#include "agent/render/terminal.h"

#include <fmt/core.h>
#include <unistd.h>
#include <utf8proc.h>

#include <array>
#include <functional>
#include <numeric>

#include "base/environment.h"
#include "base/text.h"

namespace verbscope {
namespace {

constexpr size_t kGap = 2;
constexpr std::string_view kFixIndent = "  ";

struct Character {
  size_t bytes = 1;
  size_t columns = 1;
};

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto bytes =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (bytes <= 0) return {};  // A terminal shows a bad byte as one mark.
  return {static_cast<size_t>(bytes), static_cast<size_t>(utf8proc_charwidth(code))};
}

// Removes and returns as many whole characters as fit.
std::string_view take_columns(std::string_view& text, size_t columns) {
  const std::string_view whole = text;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.columns > columns) break;
    columns -= next.columns;
    text.remove_prefix(next.bytes);
  }
  return whole.substr(0, whole.size() - text.size());
}

// Removes and returns a word, or as much of it as fits. A size such as "8 MiB" counts as one word.
std::string_view take_phrase(std::string_view& text, size_t columns) {
  text = trim(text);
  const auto word_end = [&](size_t from) { return std::min(text.find(' ', from), text.size()); };
  size_t end = word_end(0);
  const bool unit_follows = end + 2 < text.size() && text.substr(end + 2).starts_with("iB");
  if (unit_follows) end = word_end(end + 1);
  auto phrase = text.substr(0, end);
  const auto taken = take_columns(phrase, columns);
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view colour_code_of(Tone tone) {
  switch (tone) {
    case Tone::Plain:
      return "39";
    case Tone::Good:
      return "32";
    case Tone::Warning:
      return "33";
    case Tone::Critical:
      return "31";
  }
  return {};
}

// The first row is the heading, and has every column.
std::vector<size_t> widest_cells(const Rows& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  return widths;
}

// Keeps all columns, for text that is printed once. The first column gives way, and then the widest.
std::vector<size_t> narrow_to_fit(const Rows& rows) {
  std::vector<size_t> widths = widest_cells(rows);
  const size_t room = Terminal::kColumns - Terminal::kMargin - kGap * (widths.size() - 1);
  for (size_t& width : widths) width = std::min(width, room);
  const auto excess = [&] { return minus(std::reduce(widths.begin(), widths.end()), room); };
  widths[0] = std::max<size_t>(minus(widths[0], excess()), width_of(rows.front().front()));
  while (excess() > 0) {
    size_t& widest = *std::ranges::max_element(widths);
    --widest;
  }
  return widths;
}

// For a screen of any width. A column that is left out gets the width 0.
std::vector<size_t> leave_out_to_fit(const std::vector<Column>& columns, const std::vector<size_t>& wanted,
                                     size_t screen_columns) {
  constexpr size_t kLeastForNames = 24;
  constexpr size_t kMostForOthers = 40;
  std::vector<size_t> by_rank(columns.size() - 1);
  std::iota(by_rank.begin(), by_rank.end(), 1);
  std::ranges::stable_sort(by_rank, {}, [&](size_t index) { return columns[index].rank; });

  std::vector<size_t> widths(columns.size());
  widths[0] = std::min({wanted[0], kLeastForNames, screen_columns});
  size_t left = screen_columns - widths[0];
  for (const size_t index : by_rank) {
    const size_t width = std::min(wanted[index], kMostForOthers);
    if (width + kGap > left) break;
    widths[index] = width;
    if (width > 0) left -= width + kGap;
  }
  widths[0] = std::min(wanted[0], widths[0] + left);
  return widths;
}

// Text is at the left of its column, and figures are at the right.
std::string row_text(const std::vector<std::string>& cells, const std::vector<size_t>& widths,
                     const std::function<bool(size_t column)>& holds_text) {
  std::string text;
  for (size_t column = 0; column < cells.size(); ++column) {
    if (widths[column] == 0) continue;
    const std::string cell = cut_to(cells[column], widths[column]);
    const std::string blanks(widths[column] - width_of(cell), ' ');
    text.append(column == 0 ? 0 : kGap, ' ').append(holds_text(column) ? cell + blanks : blanks + cell);
  }
  return text;
}

}  // namespace

size_t width_of(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const Character next = first_character(text);
    width += next.columns;
    text.remove_prefix(next.bytes);
  }
  return width;
}

std::string cut_to(std::string_view text, size_t columns) {
  if (width_of(text) <= columns) return std::string(text);
  return columns == 0 ? "" : std::string(take_columns(text, columns - 1)) + "~";
}

std::vector<std::string> wrap(std::string_view text, size_t columns, size_t more_on_first_line) {
  constexpr size_t kWidestCharacter = 2;
  std::vector<std::string> lines;
  while (!trim(text).empty()) {
    const auto phrase = take_phrase(text, std::max(columns, kWidestCharacter));
    const size_t room = columns + (lines.size() == 1 ? more_on_first_line : 0);
    if (lines.empty() || width_of(lines.back()) + 1 + width_of(phrase) > room) {
      lines.emplace_back(phrase);
    } else {
      lines.back().append(" ").append(phrase);
    }
  }
  return lines;
}

std::vector<std::string> lay_out(const std::vector<Column>& columns, Rows rows, size_t screen_columns) {
  rows.emplace(rows.begin());
  for (const Column& column : columns) rows.front().push_back(column.heading);
  const std::vector<size_t> widths = leave_out_to_fit(columns, widest_cells(rows), screen_columns);
  std::vector<std::string> lines;
  for (const auto& row : rows)
    lines.push_back(row_text(row, widths, [&](size_t index) { return columns[index].holds_text; }));
  return lines;
}

bool wants_colour() {
  return isatty(STDOUT_FILENO) == 1 && environment_variable("NO_COLOR").empty() &&
         environment_variable("TERM") != "dumb";
}

std::string Terminal::paint(std::string_view text, Tone tone) const {
  if (!style_.has_colour || tone == Tone::Plain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", colour_code_of(tone), text);
}

std::string Terminal::bold(std::string_view text) const {
  return style_.has_colour ? fmt::format("\x1b[1m{}\x1b[0m", text) : std::string(text);
}

void Terminal::heading(std::string_view title) { text_ += '\n' + bold(title) + '\n'; }

void Terminal::line(std::string_view text) {
  text_.append(text.substr(0, text.find_last_not_of(' ') + 1)).append("\n");
}

void Terminal::paragraph(std::string_view text, size_t indent, std::string_view lead, Tone tone) {
  const size_t later_indent = std::max(indent, kMargin);
  std::string start = lead.empty() ? std::string(indent, ' ') : std::string(lead);
  const std::vector<std::string> lines = wrap(text, kColumns - later_indent, later_indent - indent);
  if (lines.empty() && !lead.empty()) line(start);
  for (const std::string& each : lines) {
    line(start + paint(each, tone));
    start.assign(later_indent, ' ');
  }
}

void Terminal::fix(const Fix& fix, size_t indent) {
  const auto lead_with = [&](std::string_view label) {
    return fmt::format("{}{:{}}", kFixIndent, label, indent - kFixIndent.size());
  };
  const std::string lead = lead_with("Fix:");
  if (style_.is_for_user && fix.for_user) {
    if (!fix.for_user->own.empty()) paragraph(fix.for_user->own, indent, lead);
    return paragraph(fix.for_user->request, indent, lead_with("Admin:"));
  }
  if (fix.command.empty()) return paragraph(fix.sentence(), indent, lead);
  paragraph(fix.text, indent, lead);
  line(std::string(kFixIndent) + bold(fix.command));
  // The end of the line takes the place of the comma or full stop after the command.
  paragraph(fix.remark.substr(std::min(fix.remark.find_first_not_of(".,"), fix.remark.size())), indent);
}

// A name that does not fit the first column gets a line of its own. Other cells are cut short.
void Terminal::table(const Table& table) {
  const std::vector<size_t> widths = narrow_to_fit(table.rows);
  for (std::vector<std::string> row : table.rows) {
    if (width_of(row.front()) > widths.front()) paragraph(std::exchange(row.front(), ""), kMargin);
    line(std::string(kMargin, ' ') +
         row_text(row, widths, [&](size_t column) { return column < table.text_columns; }));
  }
  paragraph(table.footer, kMargin);
}

}  // namespace verbscope
