// A table for a screen of any width: the columns that matter least are left out first.
#pragma once

#include <string>
#include <vector>

namespace verbscope {

struct Column {
  std::string heading;
  int rank = 0;  // The higher, the sooner it is left out. The first column never is.
  bool holds_text = false;
};

// The heading, and then a line for each row. Names in the first column are cut short if they must be.
std::vector<std::string> lay_out(const std::vector<Column>& columns,
                                 const std::vector<std::vector<std::string>>& rows, size_t screen_columns);

}  // namespace verbscope
