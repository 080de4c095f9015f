#include "agent/node/current_state.h"

#include <unistd.h>

#include "agent/node/pattern_warnings.h"
#include "agent/node/socket.h"
#include "analysis/analyze.h"
#include "store/snapshot_file.h"

namespace verbscope {

namespace {

CurrentState current_from(NodeState state, Origin origin, const Policy& policy) {
  state.next_in_seconds.reset();  // It is this command's copy, and gets no successor.
  Report report = analyze(state.snapshot, policy, state.recent);
  return {std::move(state), std::move(report), origin};
}

// Where processes are hidden, an ordinary user is given no more than the devices' maxima and their own
// failures.
bool is_whole(const Result<NodeState>& agents) {
  return agents && !(agents->recent.recorder && agents->recent.recorder->only_uid);
}

// What the agent knows, or has left behind, and a sample cannot read.
void start_from(Result<NodeState> agents, const Settings& settings, Node& node) {
  if (agents) {
    node.history = std::move(agents->recent);
    node.known_devices = std::move(agents->snapshot.devices);
  } else if (const std::string folder = state_folder_of(settings); !folder.empty()) {
    if (auto stored = load_history(folder, "")) node.history = std::move(stored->history);
  }
}

CurrentState sample_with(Node& node, const std::set<std::string>& other_cgroups = {}) {
  Sampled sampled = node.sample({.cgroups = other_cgroups});
  return {std::move(sampled.state), std::move(sampled.report), Origin::Host};
}

Result<CurrentState> from_best_origin(const Invocation& invocation,
                                      const std::set<std::string>& other_cgroups) {
  Settings settings = invocation.settings;
  if (!invocation.replay.empty()) {
    auto saved = load_snapshot(invocation.replay);
    if (saved) return current_from(std::move(*saved), Origin::Replay, settings.policy);
    if (saved.error().kind == ErrorKind::Absent)
      saved.error().message +=
          ". `verbscope snapshot FILE` saves one, and a running agent keeps the peak file.";
    return fail(saved.error());
  }

  const bool reads_itself = invocation.says_what_to_read || (geteuid() == 0 && !other_cgroups.empty());
  const double asked_at = unix_time();
  const Question question =
      settings.sampler.on(Collector::Ports) ? Question::StateWithPorts : Question::State;
  auto agents = ask_for_state(reads_itself ? Question::LatestState : question, settings);
  if (is_whole(agents) && !reads_itself) {
    CurrentState current = current_from(std::move(*agents), Origin::Agent, settings.policy);
    current.is_of_now = current.report.taken_at >= asked_at;
    return current;
  }

  // A command that runs once has no later sample to finish its work in, so it gets larger budgets.
  settings.sampler.budget *= 3;
  settings.sampler.firmware_commands *= 10;
  Node node(settings);
  start_from(std::move(agents), settings, node);
  return sample_with(node, other_cgroups);
}

}  // namespace

Result<CurrentState> current_state(const Invocation& invocation, const std::set<std::string>& other_cgroups) {
  auto current = from_best_origin(invocation, other_cgroups);
  if (current)
    PatternWarnings(invocation.settings, current->origin != Origin::Host)
        .update(current->state.snapshot.devices);
  return current;
}

CurrentState LiveState::read() {
  Settings settings = invocation_.settings;
  // Samples for users other than root come out of an allowance, which their `why` needs more. This way they
  // take at most one in an interval.
  const bool wants_sample = geteuid() == 0 && !invocation_.says_what_to_read;
  auto agents = ask_for_state(wants_sample ? Question::State : Question::LatestState, settings);
  if (is_whole(agents) && !invocation_.says_what_to_read) {
    node_.reset();
    return current_from(std::move(*agents), Origin::Agent, settings.policy);
  }

  // Beside an agent it takes that one's failures, so that the jobs' calls do not pass through two sets of
  // hooks.
  const bool has_agent = agents || agents.error().kind == ErrorKind::Stuck;
  const bool starts_anew = std::exchange(is_beside_agent_, has_agent) != has_agent || !node_;
  settings.sampler.keeps_running = !has_agent;
  if (starts_anew) node_.emplace(settings, stop_);
  if (starts_anew || has_agent) start_from(std::move(agents), settings, *node_);
  return sample_with(*node_);
}

bool drop_denials_of_ordinary_user(Report& report) {
  const auto is_denial = [](const Problem& problem) { return problem.kind == ErrorKind::Denied; };
  return geteuid() != 0 && std::erase_if(report.problems, is_denial) > 0;
}

}  // namespace verbscope
