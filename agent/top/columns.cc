#include "agent/top/columns.h"

#include <numeric>

#include "agent/render/terminal.h"

namespace verbscope {
namespace {

// 0 for a column that is left out.
std::vector<size_t> widths_that_fit(const std::vector<Column>& columns,
                                    const std::vector<std::vector<std::string>>& rows,
                                    size_t screen_columns) {
  constexpr size_t kLeastForNames = 24;
  constexpr size_t kMostForOthers = 40;
  constexpr size_t kBetween = 2;
  std::vector<size_t> wanted;
  for (const Column& column : columns) {
    size_t width = width_of(column.heading);
    for (const auto& row : rows) width = std::max(width, width_of(row[wanted.size()]));
    wanted.push_back(wanted.empty() ? width : std::min(width, kMostForOthers));
  }
  std::vector<size_t> by_rank(columns.size() - 1);
  std::iota(by_rank.begin(), by_rank.end(), 1);
  std::ranges::stable_sort(by_rank, {}, [&](size_t index) { return columns[index].rank; });

  std::vector<size_t> widths(columns.size());
  widths[0] = std::min({wanted[0], kLeastForNames, screen_columns});
  size_t left = screen_columns - widths[0];
  for (const size_t index : by_rank) {
    if (wanted[index] + kBetween > left) break;
    widths[index] = wanted[index] + kBetween;
    left -= widths[index];
  }
  widths[0] = std::min(wanted[0], widths[0] + left);
  return widths;
}

}  // namespace

std::vector<std::string> lay_out(const std::vector<Column>& columns,
                                 const std::vector<std::vector<std::string>>& rows, size_t screen_columns) {
  const std::vector<size_t> widths = widths_that_fit(columns, rows, screen_columns);
  const auto line_of = [&](const auto& cell_at) {
    std::string line;
    for (size_t index = 0; index < columns.size(); ++index) {
      if (widths[index] == 0) continue;
      const std::string gap = index == 0 ? "" : "  ";
      const std::string cell = cut_to(cell_at(index), widths[index] - gap.size());
      const std::string blanks(widths[index] - gap.size() - width_of(cell), ' ');
      line.append(gap).append(columns[index].holds_text ? cell + blanks : blanks + cell);
    }
    return line;
  };
  std::vector<std::string> lines{line_of([&](size_t index) { return columns[index].heading; })};
  for (const auto& row : rows) lines.push_back(line_of([&](size_t index) { return row[index]; }));
  return lines;
}

}  // namespace verbscope
