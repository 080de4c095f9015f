// What `why` and `job` share: which jobs the user means, and whether this node is asked or all of theirs.
#pragma once

#include <variant>

#include "agent/answer/why_answer.h"
#include "agent/commands/command.h"
#include "agent/fleet/ask_nodes.h"
#include "analysis/job/whole_job.h"

namespace verbscope {

struct OwnNode {
  Filter filter;  // With the ids by which the agent knows the jobs.
  CurrentHistory current;
  std::vector<std::string> notes;
};

using NodesAnswer = std::variant<OwnNode, WholeJob>;

class NodeChoice {
 public:
  void add_flags(CLI::App& app);
  Result<void> validate(const Invocation& invocation, const Filter& filter) const;

  // An error of the kind Malformed is one of usage.
  Result<NodesAnswer> ask(const Invocation& invocation, const Filter& filter, AnswerForm form) const;

 private:
  bool names_other_nodes(const Invocation& invocation, const Filter& filter) const;
  Result<NodesAnswer> ask_named_nodes(const Settings& settings, const Filter& filter, AnswerForm form) const;
  Result<NodesAnswer> ask_whoever_knows(const Settings& settings, const Filter& filter,
                                        AnswerForm form) const;

  std::string nodes_;
  bool all_nodes_ = false;
  bool is_raw_id_ = false;
};

inline ExitCode exit_code_of_answer(bool has_found, bool is_all_clear) {
  return has_found ? kSuccess : is_all_clear ? kFailure : kCannotTell;
}

ExitCode complain_of_asking(const Error& error);

// With `id` it is the answer of `job`.
ExitCode print_whole_job(const WholeJob& job, const std::optional<std::string>& id, bool as_json, Style style,
                         ExitCode code);

}  // namespace verbscope
