// What the answers of all of a job's nodes come to.
#pragma once

#include "analysis/job/first_fault.h"

namespace verbscope {

// Its faults point into its answers, so it is moved and never copied.
struct WholeJob {
  std::string subject;  // "job 4200"
  double asked_at;
  std::vector<NodeAnswer> nodes;
  std::vector<Fault> faults;
  std::vector<Fault> possible_cancellations;  // In place of `faults`, if nothing else went wrong.
  std::vector<std::string> doubts;            // Sentences on why these may not be all of its nodes.
  std::vector<std::string> remarks;

  WholeJob(std::string whose, double time, std::vector<NodeAnswer> answers, const JobTimes& times = {})
      : subject(std::move(whose)),
        asked_at(time),
        nodes(std::move(answers)),
        faults(find_faults(nodes, times)) {
    if (!times.knows_cancellations && std::ranges::all_of(faults, &Fault::may_be_a_cancellation))
      faults.swap(possible_cancellations);
  }
  WholeJob(const WholeJob&) = delete;
  WholeJob(WholeJob&&) = default;

  bool is_all_clear() const {
    const auto is_clear = [](const NodeAnswer& node) {
      return node.has_answered() && node.is_complete &&
             std::ranges::none_of(node.device_events, &ToldDeviceEvent::job_was_using_it);
    };
    return faults.empty() && possible_cancellations.empty() && doubts.empty() && !nodes.empty() &&
           std::ranges::all_of(nodes, is_clear);
  }
};

}  // namespace verbscope
