// Tells the faults of a job from their echoes on its other nodes.
#pragma once

#include <set>
#include <span>

#include "analysis/job/node_answer.h"

namespace verbscope {

enum class FaultKind {
  Failure,     // A call or a work request failed for a reason that lies on its node, or in the program.
  Device,      // A link was lost, an adapter went away, or its firmware stopped.
  ProcessEnd,  // A rank was killed, crashed or exited.
  Fabric,      // Connections failed although both their ends were in order.
  Unknown,     // The trail leads to where nothing is known.
};
inline constexpr std::array kFaultKindNames{"failure", "device", "process_end", "fabric", "unknown"};
constexpr std::string_view name_of(FaultKind kind) { return kFaultKindNames.at(static_cast<size_t>(kind)); }

// These point into the answers.
using NodeSet = std::set<const NodeAnswer*>;

struct NodeFailure {
  const NodeAnswer* node = nullptr;
  const ToldFailure* failure = nullptr;
};

struct Echo : NodeFailure {
  bool is_direct = false;  // Its peer is one of the fault's nodes, and not one that had failed in turn.
};

// Like faults on several nodes are one.
struct Fault {
  FaultKind kind = FaultKind::Failure;
  const NodeAnswer* node = nullptr;  // The first of `nodes` by the time, of which the next four are.
  double time = 0;
  const ToldFailure* failure = nullptr;  // One of these three is set.
  const ToldDeviceEvent* event = nullptr;
  const LikeEnds* ends = nullptr;
  NodeSet nodes;
  std::vector<NodeFailure> failures;  // Those that are the fault itself.
  std::vector<Echo> echoes;

  // For the last two kinds, the other ends of the connections.
  NodeSet peers;
  std::set<std::string> unknown_addresses;

  bool is_suspect = false;   // Times speak for it, but no connection is known to lead there.
  bool is_harmless = false;  // As far as is known: nothing explains it, and nothing came of it.
  bool has_rival = false;    // Another fault of about that time does not follow from it, and may be older.

  bool is_sure() const { return !is_suspect && !is_harmless && !has_rival; }
  // When it is cancelled, mpirun sends SIGKILL to the ranks of its own node, and the others get SIGTERM.
  bool may_be_a_cancellation() const {
    return ends != nullptr && !ends->how.died_by_itself() && echoes.empty();
  }
  std::string cause() const;
};

// What the scheduler knows, by its own clock.
struct JobTimes {
  double last_run_start = 0;          // Of a job that was requeued.
  std::vector<double> cancellations;  // By a user, for the time limit, or for another job.
  bool knows_cancellations = false;
};

// Those of the job's last trouble come first, and among them the one where it began.
std::vector<Fault> find_faults(std::span<const NodeAnswer> nodes, const JobTimes& times = {});

}  // namespace verbscope
