// The owners' table of `top`: a row for each owner, and under an opened one a row for each of its processes.
#pragma once

#include "agent/top/columns.h"
#include "agent/top/frame.h"

namespace verbscope {

struct OwnerRow {
  RowId id;
  std::vector<std::string> cells;
  Tone tone = Tone::Plain;
};

// The column that the rows are sorted by is marked, and is the last to be left out.
std::vector<Column> owner_columns(const TopChoices& choices);

std::vector<OwnerRow> owner_rows(const Selection& selection, const TopChoices& choices);

}  // namespace verbscope
