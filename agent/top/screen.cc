#include "agent/top/screen.h"

#include <fmt/chrono.h>

#include "agent/render/status_view.h"
#include "agent/render/terminal.h"
#include "agent/top/tables.h"
#include "analysis/causes/causes.h"
#include "analysis/history/summary.h"
#include "analysis/wording.h"

namespace verbscope {
namespace {

using Lines = std::vector<ScreenLine>;

constexpr std::string_view kKeysLine =
    "q quit   Up/Down move   Enter open   s sort   r reverse   d device   ? help";

void add_section(Lines& screen, const Lines& section, size_t empty_lines) {
  if (section.empty()) return;
  screen.resize(screen.size() + empty_lines);
  screen.insert(screen.end(), section.begin(), section.end());
}

Lines paragraph_lines(std::string_view text, size_t columns, Tone tone = Tone::Plain) {
  Lines lines;
  for (std::string& line : wrap(text, columns)) lines.push_back({std::move(line), tone});
  return lines;
}

std::string origin_text(const Frame& frame, double now) {
  const std::string age = duration_text(now - frame.report.holders_read_at.value_or(frame.report.taken_at));
  if (frame.origin == Origin::Replay) return fmt::format("a saved moment, {} old", age);
  if (frame.origin == Origin::Agent) return fmt::format("the agent's figures, {} old", age);
  return frame.lacks_privilege ? "only what your user may read" : fmt::format("sampled {} ago", age);
}

std::string title_of(const Frame& frame, const Filter& filter, double now) {
  return fmt::format("verbscope top on {}{}: {}", frame.report.host.name,
                     filter.picks_a_part() ? ", for " + filter_text(filter) : "", origin_text(frame, now));
}

// The worst finding about the present. Failures have a section of their own.
Lines headline_of(const Selection& selection, size_t columns) {
  constexpr size_t kMostLines = 2;
  for (const Finding& finding :
       selection.matches_nothing() ? std::vector<Finding>() : findings_of(selection)) {
    if (finding.id == FindingId::FailedCall || finding.severity == Severity::Info) continue;
    Lines lines = paragraph_lines(finding.text, columns, tone_of(finding.severity));
    if (lines.size() <= kMostLines) return lines;
    lines[kMostLines - 1].text += " " + lines[kMostLines].text;  // So that it shows as cut short.
    lines.resize(kMostLines);
    return lines;
  }
  if (std::ranges::any_of(selection.failures,
                          [](const Event& it) { return severity_of(it) != Severity::Info; }))
    return paragraph_lines("Calls have failed; `verbscope why` has the causes and fixes.", columns,
                           Tone::Warning);
  const Verdict verdict = verdict_without_trouble(selection);
  return paragraph_lines(verdict.text, columns, verdict.tone);
}

// Shorter than what `why` says, and with the errno last, so that a narrow screen still shows the limit.
std::string failure_line(const Event& failure, double time) {
  const std::string& code = failure.error.empty() ? failure.status : failure.error;
  const std::string subject = !failure.call.empty()          ? failure.call
                              : failure.is_of_a_connection() ? "a connection"
                                                             : "an allocation";
  return fmt::format("{:%H:%M:%S} {}: {} failed{} ({}{})", fmt::localtime(static_cast<time_t>(time)),
                     failure.owner.describe(), subject, failure.device.empty() ? "" : " on " + failure.device,
                     short_cause_text(failure), code.empty() ? "" : ", " + code);
}

Lines failure_lines(const Selection& selection, size_t most) {
  if (selection.report.devices.empty()) return {};
  const auto& recorder = selection.report.recent.recorder;
  const std::vector<FailureGroup> groups = group_failures(selection.failures);
  if (groups.empty()) {
    return {{!recorder                     ? "Failed calls are not shown, because no agent is recording them."
             : recorder->why_blind.empty() ? "No call was seen to fail in the last 15 minutes."
                                           : "Failed calls cannot be seen: " + recorder->why_blind + "."}};
  }
  Lines lines{{.text = fmt::format("Failures of the last 15 minutes ({})", groups.size()),
               .emphasis = Emphasis::Heading}};
  for (const FailureGroup& group : std::span(groups).first(std::min(groups.size(), most))) {
    const Event& failure = *group.first;
    lines.push_back({failure_line(failure, group.last_time), tone_of(severity_of(failure))});
  }
  return lines;
}

// The cursor stays on its row when the order changes. If that row has gone, the cursor is on the first.
size_t cursor_in(const std::vector<OwnerRow>& rows, const TopChoices& choices) {
  const OwnerRow* row = find_by(rows, &OwnerRow::id, choices.cursor);
  return row == nullptr ? 0 : static_cast<size_t>(row - rows.data());
}

Lines owner_lines(const Selection& selection, TopChoices& choices, ScreenSize size) {
  if (selection.devices.empty() || size.lines < 2) return {};
  const std::vector<OwnerRow> rows = owner_rows(selection, choices);
  if (rows.empty())
    return {{fmt::format("No process is seen to use {}.",
                         choices.device.empty() ? "an RDMA device" : choices.device)}};

  const size_t room = std::min(size.lines - 1, rows.size());
  const size_t cursor = cursor_in(rows, choices);
  choices.first_row =
      std::clamp<size_t>(std::min(choices.first_row, rows.size() - room), minus(cursor + 1, room), cursor);
  std::vector<std::vector<std::string>> cells;
  for (const OwnerRow& row : std::span(rows).subspan(choices.first_row, room)) cells.push_back(row.cells);
  std::vector<Column> columns = owner_columns(choices);
  if (room < rows.size()) columns.front().heading += fmt::format(" ({} of {})", cursor + 1, rows.size());
  const std::vector<std::string> texts = lay_out(columns, cells, size.columns);

  Lines lines{{.text = texts.front(), .emphasis = Emphasis::Heading}};
  for (size_t index = choices.first_row; index < choices.first_row + room; ++index)
    lines.push_back(
        {texts[lines.size()], rows[index].tone, index == cursor ? Emphasis::Cursor : Emphasis::None});
  return lines;
}

Lines help_lines(size_t columns) {
  Lines lines{{"Up, Down, PgUp, PgDn, Home, End   Move through the owners"},
              {"Enter, Right, Left                Open an owner to its processes, or close it"},
              {"s, S and r                        Sort by the next or last column; reverse"},
              {"d                                 Show the owners of one device, or of all"},
              {"? and q                           Leave this help; quit"},
              {}};
  const std::string_view columns_meaning =
      "Fullest is the device's nearest limit, and Opens left how many more processes with one QP fit on it. "
      "An owner is a job, a pod, a service or a program, and Own limit is the nearest of the limits that "
      "only it has. Buffers is the memory of QPs and CQs. A ? is a figure that is not known. "
      "A context is one open of a device. A UAR is a doorbell page; each context takes one or more, and an "
      "adapter has a fixed number. `verbscope status` has the fixes.";
  std::ranges::move(paragraph_lines(columns_meaning, columns), std::back_inserter(lines));
  return lines;
}

void move_cursor(TopKey key, const std::vector<OwnerRow>& rows, TopChoices& choices) {
  constexpr size_t kRowsOfAPage = 10;
  const size_t step = key == TopKey::Up || key == TopKey::Down           ? 1
                      : key == TopKey::PageUp || key == TopKey::PageDown ? kRowsOfAPage
                                                                         : rows.size();
  const bool goes_up = key == TopKey::Up || key == TopKey::PageUp || key == TopKey::Home;
  const size_t cursor = cursor_in(rows, choices);
  choices.cursor = rows[goes_up ? minus(cursor, step) : std::min(cursor + step, rows.size() - 1)].id;
}

void open_or_close(TopKey key, const Owner& owner, TopChoices& choices) {
  choices.cursor = RowId{owner};
  if (key == TopKey::Open || (key == TopKey::Toggle && !choices.opened.contains(owner))) {
    choices.opened.insert(owner);
  } else {
    choices.opened.erase(owner);
  }
}

// After the last device comes the sum of all. A device that nobody uses has no owners to show.
std::string device_after(const std::string& name, const Selection& selection) {
  bool has_passed = name.empty();
  for (const DeviceReport* device : selection.devices) {
    if (has_passed && !is_idle(*device, selection.report)) return device->name;
    has_passed |= device->name == name;
  }
  return {};
}

}  // namespace

Lines screen_lines(const Frame& frame, TopChoices& choices, ScreenSize size, double now) {
  const Selection selection = selection_of(frame.report, choices.filter);
  Lines screen{{.text = title_of(frame, choices.filter, now), .emphasis = Emphasis::Heading}};
  constexpr size_t kKeysLines = 1;
  constexpr size_t kLinesToSpareAGap = 18;
  const size_t gap = size.lines >= kLinesToSpareAGap ? 1 : 0;
  if (choices.shows_help) {
    add_section(screen, help_lines(size.columns), gap);
  } else {
    add_section(screen, headline_of(selection, size.columns), 0);
    add_section(
        screen,
        device_lines(selection, frame.throughput, {size.columns, std::max<size_t>(size.lines / 3, 3)}), gap);
    const Lines failures = failure_lines(selection, std::max<size_t>(size.lines / 8, 1));
    const size_t room = minus(size.lines, screen.size() + gap + failures.size() + gap + kKeysLines);
    add_section(screen, owner_lines(selection, choices, {size.columns, room}), gap);
    add_section(screen, failures, gap);
  }
  screen.resize(minus(size.lines, kKeysLines));
  if (size.lines > 0) screen.push_back({std::string(kKeysLine)});
  for (ScreenLine& line : screen) line.text = cut_to(line.text, size.columns);
  return screen;
}

void apply_key(TopKey key, const Frame& frame, TopChoices& choices) {
  constexpr size_t kSortKeys = static_cast<size_t>(SortKey::Name) + 1;
  const Selection selection = selection_of(frame.report, choices.filter);
  if (key == TopKey::Help) {
    choices.shows_help = !choices.shows_help;
  } else if (key == TopKey::NextSort || key == TopKey::PreviousSort) {
    const size_t step = key == TopKey::NextSort ? 1 : kSortKeys - 1;
    choices.sort = static_cast<SortKey>((static_cast<size_t>(choices.sort) + step) % kSortKeys);
  } else if (key == TopKey::Reverse) {
    choices.is_reversed = !choices.is_reversed;
  } else if (key == TopKey::NextDevice) {
    choices.device = device_after(choices.device, selection);
  } else if (const std::vector<OwnerRow> rows = owner_rows(selection, choices); rows.empty()) {
    return;
  } else if (key == TopKey::Toggle || key == TopKey::Open || key == TopKey::Close) {
    open_or_close(key, rows[cursor_in(rows, choices)].id.owner, choices);
  } else {
    move_cursor(key, rows, choices);
  }
}

}  // namespace verbscope
