// A failed connection points at its peer, and the peers are followed to a node that has a reason of its own:
//
//   node1 lost node2, node2 lost node3, and node3 met its limit on locked memory. It began on node3,
//   whichever of the three has the oldest time.
//
// Times only rule out what lies far apart, with one exception. A launcher ends all ranks once one has failed,
// so a rank's end is a fault only if it came before the failures, by more than the clocks may be wrong.
#include "analysis/job/first_fault.h"

#include <deque>
#include <map>

#include "analysis/job/peers.h"

namespace verbscope {
namespace {

// A rank may first send to a dead peer minutes later, and PyTorch waits ten before it gives up.
constexpr double kLongestEchoSeconds = 15 * 60;
// A launcher has ended a job's ranks within this time, and an adapter has given up on a lost link.
constexpr double kTeardownSeconds = 120;
// What follows within this time follows at once, as a launcher's first signals do.
constexpr double kAtOnceSeconds = 10;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// The peer was there and said no, so the network works.
bool was_answered(const ToldFailure& failure) {
  return is_one_of(failure.cause, {"receiver_not_ready", "remote_error", "rejected", "peer_gid"});
}

bool went_unanswered(const ToldFailure& failure) {
  return is_one_of(failure.cause, {"retries_exceeded", "peer_unreachable"});
}

bool points_at_peer(const ToldFailure& failure) {
  return was_answered(failure) || went_unanswered(failure) ||
         (failure.cause.empty() && failure.is_of_a_connection);
}

bool breaks_connections(const ToldDeviceEvent& event) {
  return is_one_of(event.change, {name_of(DeviceChange::LinkDown), name_of(DeviceChange::Removed),
                                  name_of(DeviceChange::FirmwareFault)});
}

bool is_killed_unasked(const ProcessEnd& end) {
  return end.signal == uint64_t{SIGKILL} && !end.was_told_to_stop;
}

// Of ends at one time, the lowest is the likeliest to have set off the others.
int rank_of(const ProcessEnd& end) {
  if (end.died_by_itself()) return 0;
  if (end.is_failure()) return 1;
  return is_killed_unasked(end) ? 2 : 3;
}

bool is_surely_before(const NodeAnswer& node, double time, const NodeAnswer& other, double other_time) {
  return time + (&node == &other ? 0 : node.clock_error + other.clock_error) < other_time;
}

bool may_follow(const ToldFailure& echo, double from, double until, double reach = kLongestEchoSeconds) {
  return from <= echo.last_time + kTeardownSeconds && until >= echo.time - reach;
}

// A launcher that finds no device, and a call that nothing explains, are often got past.
bool may_end_a_job(const NodeAnswer& node, const ToldFailure& failure) {
  const auto follows = [&](const LikeEnds& ends) {
    return ends.how.is_failure() && ends.last_time >= failure.time &&
           ends.time <= failure.last_time + kTeardownSeconds;
  };
  return (!failure.cause.empty() && failure.cause != "no_device") || std::ranges::any_of(node.ends, follows);
}

// It may have befallen the job before this one, or this one if no sample saw it.
bool may_be_of_another_job(const ToldDeviceEvent& event) { return event.until && !event.job_was_using_it; }

struct NodeEnds {
  const NodeAnswer* node = nullptr;
  const LikeEnds* ends = nullptr;
};

// Ends that are no success, on any nodes, soon after the first: the death of one job step.
struct Teardown {
  std::vector<NodeEnds> ends;            // The oldest first.
  Fault* fault = nullptr;                // That set it off, or else
  const ToldFailure* follows = nullptr;  // a failed connection that came before it.
};

// A crash is no part of an older teardown, such as that of the step before, unless its node had a failure to
// abort on.
bool begins_anew(const NodeEnds& next, const Teardown& teardown) {
  const double time = next.ends->time;
  const double since_first = time - teardown.ends.front().ends->time;
  const auto came_just_before = [&](const ToldFailure& failure) {
    return failure.time <= time && failure.last_time >= time - kTeardownSeconds;
  };
  return since_first > kTeardownSeconds || (since_first > kAtOnceSeconds && next.ends->how.died_by_itself() &&
                                            std::ranges::none_of(next.node->failures, came_just_before));
}

class Tracer {
 public:
  explicit Tracer(std::span<const NodeAnswer> nodes) : nodes_(nodes), finder_(nodes) {}

  std::vector<Fault> faults() && {
    take_in_nodes();
    find_teardowns();
    settle_each([this](Trail& trail) { trace_to_peers(trail); });
    settle_each([this](Trail& trail) { trace_to_own_node(trail); });
    settle_each([this](Trail& trail) { trace_to_doubtful_event(trail); });
    settle_each([this](Trail& trail) { trace_to_early_exit(trail); });
    settle_each([this](Trail& trail) {
      if (was_answered(*trail.failure)) make_fault_of(trail, FaultKind::Failure);
    });
    settle_each([this](Trail& trail) {
      if (!are_both_ends_known(trail) && trail.follows == nullptr) make_fault_of(trail, FaultKind::Unknown);
    });
    // Two ends that have lost each other are both of the fault, so none is settled by another here.
    for (Trail& trail : trails_) {
      if (trail.fault == nullptr && trail.follows == nullptr) make_fault_of(trail, FaultKind::Fabric);
    }
    for (Trail& trail : trails_) {
      if (trail.fault != nullptr) continue;
      Fault* earlier = trail_of_.at(trail.follows)->fault;
      earlier != nullptr ? add_echo(trail, *earlier) : make_fault_of(trail, FaultKind::Unknown);
    }
    return {std::make_move_iterator(faults_.begin()), std::make_move_iterator(faults_.end())};
  }

 private:
  // A failure that points at its peers.
  struct Trail : NodeFailure {
    NodeSet peers;
    std::set<std::string> unknown_addresses;
    bool is_in_doubt = false;              // A peer ended at about its time, perhaps just before.
    const ToldFailure* follows = nullptr;  // Its peer was torn down after that one.
    Fault* fault = nullptr;
  };

  // A fault as it was on one node.
  struct Origin {
    Fault* fault = nullptr;
    double from = 0;
    double until = 0;

    // A link that is back harms nothing more, but a rank that was refused may hang for long before it is
    // missed.
    bool may_cause(const ToldFailure& failure) const {
      return may_follow(failure, from, until,
                        fault->kind == FaultKind::Device ? kTeardownSeconds : kLongestEchoSeconds);
    }
  };

  // The like one of about that time, if there is one.
  Fault& add_fault(Fault fault, const std::string& likeness) {
    std::vector<Fault*>& alike = by_likeness_[{fault.kind, likeness}];
    const auto near = std::ranges::find_if(
        alike, [&](const Fault* known) { return std::abs(known->time - fault.time) < kLongestEchoSeconds; });
    Fault& merged = near != alike.end() ? **near : *alike.emplace_back(&faults_.emplace_back(fault));
    merged.nodes.insert(fault.node);
    merged.is_harmless &= fault.is_harmless;
    if (fault.time < merged.time) {
      std::tie(merged.node, merged.time, merged.failure, merged.event, merged.ends) =
          std::tie(fault.node, fault.time, fault.failure, fault.event, fault.ends);
    }
    return merged;
  }

  static std::string likeness_of(const ToldFailure& failure) {
    return failure.cause.empty() ? failure.call + " " + failure.error : failure.cause;
  }

  void take_in_own_failure(const NodeAnswer& node, const ToldFailure& failure) {
    // A `link_down` failure and the loss of that link are one fault.
    for (const Origin& origin : origins_[&node]) {
      if (origin.fault->kind == FaultKind::Device && origin.fault->cause() == failure.cause &&
          origin.may_cause(failure)) {
        origin.fault->is_harmless = false;
        return origin.fault->failures.push_back({&node, &failure});
      }
    }
    const bool is_harmless = !may_end_a_job(node, failure);
    Fault& fault =
        add_fault({.node = &node, .time = failure.time, .failure = &failure, .is_harmless = is_harmless},
                  likeness_of(failure));
    fault.failures.push_back({&node, &failure});
    if (!is_harmless) origins_[&node].push_back({&fault, failure.time, failure.last_time});
  }

  void take_in_nodes() {
    for (const NodeAnswer& node : nodes_) {
      for (const ToldDeviceEvent& event : node.device_events) {
        const bool is_of_its_device =
            event.job_was_using_it || find_by(node.failures, &ToldFailure::device, event.device) != nullptr;
        if (!breaks_connections(event) || !is_of_its_device) continue;
        const bool is_doubtful = may_be_of_another_job(event);
        // A link that came back in time has harmed nothing, so it takes a failure to make this count.
        Fault& fault = add_fault({.kind = FaultKind::Device,
                                  .node = &node,
                                  .time = event.since,
                                  .event = &event,
                                  .is_harmless = true},
                                 is_doubtful ? event.change + "?" : event.change);
        (is_doubtful ? doubtful_origins_ : origins_)[&node].push_back(
            {&fault, event.since, event.until.value_or(HUGE_VAL)});
      }
      for (const ToldFailure& failure : node.failures) {
        if (points_at_peer(failure)) {
          trails_.push_back({{&node, &failure}});
        } else {
          take_in_own_failure(node, failure);
        }
      }
    }
    std::ranges::stable_sort(trails_, {}, [](const Trail& trail) { return trail.failure->time; });
    for (Trail& trail : trails_) {
      trail_of_[trail.failure] = &trail;
      for (const Connection& connection : trail.failure->connections) {
        if (const NodeAnswer* peer = finder_.peer_of(*trail.node, connection)) {
          if (trail.peers.insert(peer).second) pointing_at_[peer].push_back(&trail);
        } else if (!connection.peer.empty()) {
          trail.unknown_addresses.insert(connection.peer);
        }
      }
    }
  }

  void find_teardowns() {
    std::vector<NodeEnds> all;
    for (const NodeAnswer& node : nodes_) {
      for (const LikeEnds& ends : node.ends) {
        if (!ends.how.is_success()) all.push_back({&node, &ends});
      }
    }
    std::ranges::stable_sort(all, {}, [](const NodeEnds& it) { return it.ends->time; });
    for (const NodeEnds& each : all) {
      if (teardowns_.empty() || begins_anew(each, teardowns_.back())) teardowns_.emplace_back();
      teardowns_.back().ends.push_back(each);
      teardown_of_[each.ends] = &teardowns_.back();
    }
    for (Teardown& teardown : teardowns_) explain(teardown);
  }

  // The fault that ended the first rank of a teardown. One on its own node explains even a crash, as a
  // library aborts when it is refused. One on another node explains only what a launcher does.
  Fault* origin_of(const NodeEnds& first) {
    const double time = first.ends->time;
    const Origin* elsewhere = nullptr;
    for (const auto& [node, origins] : origins_) {
      for (const Origin& origin : origins) {
        if (is_surely_before(*first.node, time, *node, origin.from) || origin.until < time - kTeardownSeconds)
          continue;
        if (node == first.node && (!first.ends->how.was_oom_killed || origin.fault->cause() == "memory"))
          return origin.fault;
        if (!origin.fault->is_harmless && (elsewhere == nullptr || origin.until > elsewhere->until))
          elsewhere = &origin;
      }
    }
    if (elsewhere == nullptr || first.ends->how.died_by_itself()) return nullptr;
    elsewhere->fault->is_suspect |=
        elsewhere->until < time - kAtOnceSeconds;  // The job may have got past it.
    return elsewhere->fault;
  }

  void explain(Teardown& teardown) {
    const NodeEnds oldest = teardown.ends.front();
    const auto may_be_first = [&](const NodeEnds& it) {
      return !is_surely_before(*oldest.node, oldest.ends->time, *it.node, it.ends->time);
    };
    NodeEnds first = oldest;
    for (const NodeEnds& each : teardown.ends) {
      if (may_be_first(each) && rank_of(each.ends->how) < rank_of(first.ends->how)) first = each;
    }
    const double time = first.ends->time;

    teardown.fault = origin_of(first);
    if (teardown.fault != nullptr) return;
    for (const Trail& trail : trails_) {
      if (!is_surely_before(*trail.node, trail.failure->time, *first.node, time) ||
          trail.failure->last_time < time - kTeardownSeconds)
        continue;
      teardown.follows = trail.failure;
      return;
    }

    Fault& fault = faults_.emplace_back(
        Fault{.kind = FaultKind::ProcessEnd, .node = first.node, .time = time, .ends = first.ends});
    for (const NodeEnds& each : teardown.ends) {
      if (may_be_first(each) && each.ends->how.is_like(first.ends->how)) fault.nodes.insert(each.node);
    }
    // With no echo, an exit code is the program's own matter. SIGKILL on all nodes is a cancellation, which
    // takes a moment to reach them.
    constexpr double kCancellationSeconds = 1;
    const auto is_elsewhere = [&](const NodeEnds& it) { return it.node != first.node; };
    const auto is_killed_with_it = [&](const NodeEnds& it) {
      return is_elsewhere(it) && it.ends->how.is_like(first.ends->how) &&
             !is_surely_before(*first.node, time + kCancellationSeconds, *it.node, it.ends->time);
    };
    const bool stands_out = is_killed_unasked(first.ends->how) &&
                            std::ranges::any_of(teardown.ends, is_elsewhere) &&
                            std::ranges::none_of(teardown.ends, is_killed_with_it);
    fault.is_harmless = !first.ends->how.died_by_itself() && !stands_out;
    fault.is_suspect = true;
    teardown.fault = &fault;
  }

  // Settles what it can in the order of time, and after each, all that lead to it.
  void settle_each(const auto& settle) {
    std::deque<const Trail*> settled;
    for (Trail& trail : trails_) {
      if (trail.fault != nullptr) continue;
      settle(trail);
      if (trail.fault != nullptr) settled.push_back(&trail);
    }
    for (; !settled.empty(); settled.pop_front()) {
      const Trail& known = *settled.front();
      for (Trail* next : pointing_at_[known.node]) {
        if (next->fault != nullptr ||
            !may_follow(*next->failure, known.failure->time, known.failure->last_time))
          continue;
        add_echo(*next, *known.fault);
        settled.push_back(next);
      }
    }
  }

  static void add_echo(Trail& trail, Fault& fault) {
    const bool is_direct =
        std::ranges::any_of(trail.peers, [&](const NodeAnswer* peer) { return fault.nodes.contains(peer); });
    fault.echoes.push_back({trail, is_direct});
    fault.is_harmless = false;
    fault.is_suspect &= !is_direct;
    trail.fault = &fault;
  }

  void make_fault_of(Trail& trail, FaultKind kind) {
    Fault& fault =
        add_fault({.kind = kind, .node = trail.node, .time = trail.failure->time, .failure = trail.failure},
                  kind == FaultKind::Failure ? likeness_of(*trail.failure) : "");
    fault.failures.push_back(trail);
    fault.peers.insert(trail.peers.begin(), trail.peers.end());
    fault.unknown_addresses.insert(trail.unknown_addresses.begin(), trail.unknown_addresses.end());
    trail.fault = &fault;
  }

  static Fault* origin_among(const std::vector<Origin>& origins, const ToldFailure& echo) {
    const Origin* oldest = nullptr;
    for (const Origin& origin : origins) {
      if (origin.may_cause(echo) && (oldest == nullptr || origin.from < oldest->from)) oldest = &origin;
    }
    return oldest == nullptr ? nullptr : oldest->fault;
  }

  // Before Linux 6.1 the rings of a job that hangs are read only when it is cancelled. The failure then has
  // the time of its own rank's end, however old it is.
  static bool was_found_at_cancellation(const Trail& trail) {
    return trail.failure->is_of_a_completion &&
           std::ranges::any_of(trail.node->ends, [&](const LikeEnds& ends) {
             return ends.how.was_told_to_stop && trail.failure->time >= ends.time - 1 &&
                    trail.failure->time <= ends.last_time + 1;
           });
  }

  // What set off the end of a rank on the peer, if that came before the failure.
  Fault* fault_behind_end(Trail& trail, const NodeAnswer& peer) {
    const ToldFailure& failure = *trail.failure;
    Fault* latest = nullptr;
    for (const LikeEnds& ends : peer.ends) {
      // If nothing ended there later, the job may have had no rank there since.
      const bool is_last = &ends == &peer.ends.back();
      if ((!is_last && ends.last_time < failure.time - kLongestEchoSeconds) ||
          is_surely_before(*trail.node, failure.time, peer, ends.time))
        continue;
      if (ends.how.is_success()) {
        trail.is_in_doubt |= is_last;
        continue;
      }
      const Teardown& teardown = *teardown_of_.at(&ends);
      if (!is_surely_before(peer, ends.time, *trail.node, failure.time) ||
          (ends.how.was_told_to_stop && was_found_at_cancellation(trail))) {
        trail.is_in_doubt |= teardown.follows == nullptr;
        continue;
      }
      latest = teardown.fault;
      if (teardown.follows != &failure) trail.follows = teardown.follows;
    }
    return latest;
  }

  // A rank's end that the faults of its own node do not explain is nearer to the failure than those.
  void trace_to_peers(Trail& trail) {
    Fault* found = nullptr;
    const auto standing_of = [&](const Fault* fault) {
      const auto is_its_node = [&](const NodeAnswer* peer) { return fault->nodes.contains(peer); };
      return std::pair(std::ranges::none_of(trail.peers, is_its_node), fault->time);
    };
    for (const NodeAnswer* peer : trail.peers) {
      Fault* fault = fault_behind_end(trail, *peer);
      Fault* own = origin_among(origins_[peer], *trail.failure);
      if (own != nullptr && (fault == nullptr || !fault->nodes.contains(peer))) fault = own;
      if (fault != nullptr && (found == nullptr || standing_of(fault) < standing_of(found))) found = fault;
    }
    if (found != nullptr) add_echo(trail, *found);
  }

  // When one rank of a node has failed, its peers leave, and the node's other ranks lose them.
  void trace_to_own_node(Trail& trail) {
    Fault* fault = origin_among(origins_[trail.node], *trail.failure);
    if (fault != nullptr && fault->time <= trail.failure->time) add_echo(trail, *fault);
  }

  void trace_to_doubtful_event(Trail& trail) {
    if (trail.follows != nullptr || was_answered(*trail.failure)) return;
    NodeSet ends = trail.peers;
    ends.insert(trail.node);
    for (const NodeAnswer* node : ends) {
      if (Fault* fault = origin_among(doubtful_origins_[node], *trail.failure))
        return add_echo(trail, *fault);
    }
  }

  // A rank that returns without MPI_Finalize ends well. But so did those of the job's step before this one.
  void trace_to_early_exit(Trail& trail) {
    for (const NodeAnswer* peer : trail.peers) {
      const LikeEnds* last = peer->ends.empty() ? nullptr : &peer->ends.back();
      if (last == nullptr || !last->how.is_success() || !went_unanswered(*trail.failure) ||
          !is_surely_before(*peer, last->time, *trail.node, trail.failure->time) ||
          last->last_time < trail.failure->time - kTeardownSeconds)
        continue;
      Fault& fault =
          add_fault({.kind = FaultKind::ProcessEnd, .node = peer, .time = last->time, .ends = last}, "");
      add_echo(trail, fault);
      fault.is_suspect = true;
      return;
    }
  }

  static bool are_both_ends_known(const Trail& trail) {
    const bool has_other_node = trail.peers.size() > trail.peers.count(trail.node);
    return went_unanswered(*trail.failure) && has_other_node && trail.unknown_addresses.empty() &&
           !trail.is_in_doubt && trail.node->has_told_all() &&
           std::ranges::all_of(trail.peers, &NodeAnswer::has_told_all);
  }

  std::span<const NodeAnswer> nodes_;
  PeerFinder finder_;
  std::deque<Fault> faults_;  // These two are pointed into while they grow.
  std::deque<Teardown> teardowns_;
  std::vector<Trail> trails_;
  std::map<std::pair<FaultKind, std::string>, std::vector<Fault*>> by_likeness_;
  std::map<const NodeAnswer*, std::vector<Origin>> origins_;
  std::map<const NodeAnswer*, std::vector<Origin>> doubtful_origins_;  // Only for what nothing else explains.
  std::map<const NodeAnswer*, std::vector<Trail*>> pointing_at_;
  std::map<const ToldFailure*, Trail*> trail_of_;
  std::map<const LikeEnds*, const Teardown*> teardown_of_;
};

// A fault that is a reason in itself comes before a suspect, and that before the end of a trail.
int weight_of(const Fault& fault) {
  if (fault.is_harmless) return 4;
  if (fault.kind == FaultKind::Unknown) return 3;
  if (fault.kind == FaultKind::Fabric) return 2;
  return fault.ends != nullptr && fault.echoes.empty() ? 1 : 0;
}

double last_time_of(const Fault& fault) {
  double last = fault.time;
  for (const NodeFailure& each : fault.failures) last = std::max(last, each.failure->last_time);
  for (const Echo& each : fault.echoes) last = std::max(last, each.failure->last_time);
  return last;
}

}  // namespace

std::string Fault::cause() const {
  if (event != nullptr) return event->change;
  if (ends == nullptr) return failure->cause;
  const ProcessEnd& how = ends->how;
  if (how.was_oom_killed) return "out_of_memory";
  return how.has_crashed() ? "crashed" : how.signal ? "killed" : "exited";
}

std::vector<Fault> find_faults(std::span<const NodeAnswer> nodes, const JobTimes& times) {
  std::vector<Fault> faults = Tracer(nodes).faults();
  const auto is_of_a_cancellation = [&](const Fault& fault) {
    const auto set_it_off = [&](double time) {
      return fault.time >= time - kAtOnceSeconds && fault.time <= time + kTeardownSeconds;
    };
    return fault.may_be_a_cancellation() && std::ranges::any_of(times.cancellations, set_it_off);
  };
  std::erase_if(faults, [&](const Fault& fault) {
    return (fault.is_harmless && fault.failures.empty()) || is_of_a_cancellation(fault);
  });
  // The launcher may have ended that rank for a fault on a node of which not all is known.
  const bool is_all_known = std::ranges::all_of(nodes, &NodeAnswer::is_complete);
  for (Fault& fault : faults) {
    fault.is_suspect |= !is_all_known && fault.ends != nullptr && !fault.ends->how.died_by_itself();
    fault.is_suspect |= fault.event != nullptr && may_be_of_another_job(*fault.event);
  }

  // A job that was requeued, or that went on, has had trouble before.
  double end = 0;
  for (const Fault& fault : faults) end = std::max(end, fault.is_harmless ? 0 : last_time_of(fault));
  const auto standing_of = [&](const Fault& fault) {
    const bool is_of_earlier_trouble =
        last_time_of(fault) < std::max(end - kLongestEchoSeconds, times.last_run_start);
    return std::tuple(fault.is_harmless, is_of_earlier_trouble, weight_of(fault));
  };
  std::ranges::stable_sort(faults, {}, [&](const Fault& fault) {
    return std::tuple(standing_of(fault), fault.echoes.empty(), fault.time);
  });
  if (faults.size() > 1 && standing_of(faults[0]) == standing_of(faults[1]))
    faults[0].has_rival = faults[0].echoes.empty() == faults[1].echoes.empty();
  return faults;
}

}  // namespace verbscope
