#include "agent/answer/why_answer.h"
#include "agent/metrics/exposition.h"
#include "agent/render/html.h"
#include "agent/render/json.h"
#include "agent/render/text.h"
#include "analysis/analyze.h"
#include "analysis/findings/fullness.h"
#include "analysis/history/history.h"
#include "analysis/history/watched.h"
#include "base/text.h"
#include "store/history_file.h"
#include "tests/fuzz/input.h"

// Whatever is read must survive being written again, and get through `why`, the analysis and every renderer.
void verbscope::fuzz(std::string_view input) {
  const StoredHistory stored = decode_history(input);
  const StoredHistory again = decode_history(encode_history(stored.history));
  require(again.unreadable_lines == 0 && again.history.events.size() == stored.history.events.size());

  for (const Filter& filter : {Filter(), Filter{.job = "42"}}) {
    const WhyAnswer answer = answer_from({stored, 1.7e9}, filter);
    why_json(answer);
    require(!contains(why_text(answer, {}), "\x1b"));
  }

  const Snapshot snapshot{.devices = {{.name = "mlx5_1", .identity = {.driver = "mlx5"}}},
                          .calls = CallWatch()};
  const Report report = analyze(snapshot, {}, stored.history);
  report_metrics(report);
  fullness_of(report);
  require(!contains(status_page(report, true), "<script"));
  require(!contains(status_text(selection_of(report), {}), "\x1b"));
  advance(continued(stored.history, again.history, 1.7e9), snapshot, report, {},
          {15, 3600, RecorderStatus()});
}
