#include <nlohmann/json.hpp>

#include "agent/fleet/answer_reader.h"
#include "agent/render/whole_job.h"
#include "base/text.h"
#include "tests/fuzz/input.h"

// Each line is one node's answer. Whatever is read must get through the search for the first fault and both
// outputs.
void verbscope::fuzz(std::string_view input) {
  std::vector<NodeAnswer> answers;
  for (const std::string_view line : split(input, '\n')) {
    answers.push_back(read_answer(HttpReply{200, std::string(line), 1000, 1001}, true));
    if (answers.back().node.empty()) answers.back().node = "node";
  }
  const WholeJob job("job 1", 1000, std::move(answers));
  require(!contains(whole_job_text(job, "1", {}), "\x1b"));
  std::string json;
  write_whole_job_json(job, "1", [&json](std::string_view piece) { json += piece; });
  require(nlohmann::json::accept(json));
}
