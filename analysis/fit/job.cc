#include "analysis/fit/job.h"

#include "analysis/usage/owner.h"
#include "analysis/usage/owner_table.h"

namespace verbscope {
namespace {

uint64_t weight_of_process(const ProcessReport* process) {
  uint64_t weight = 0;
  for (const auto& [device, share] : process->shares) {
    const auto untracked = static_cast<uint64_t>(share.untracked.qps.value_or(0));
    weight +=
        weight_of(share.usage) + (share.usage.used[Resource::Qp] ? 0 : share.verbs_queues.qps + untracked);
  }
  return weight;
}

Demand demand_of_rank(const Job& job, Count qps) {
  constexpr std::array kOwnFigures{&Demand::pinned_bytes, &Demand::open_files, &Demand::mappings};
  const auto ranks = static_cast<double>(job.ranks.size());
  Demand average;
  Demand largest;
  for (const ProcessReport* rank : job.ranks) {
    const Demand demand = demand_of_process({*rank, *job.report}, qps);
    for_each_figure(average, demand, [](Amount& sum, const Amount& part) {
      sum = sum && part ? Amount(*sum + *part) : std::nullopt;
    });
    for (const auto figure : kOwnFigures)
      largest.*figure =
          largest.*figure && demand.*figure ? std::max(largest.*figure, demand.*figure) : std::nullopt;
  }
  for_each_figure(average, {}, [ranks](Amount& sum, const Amount& /*none*/) {
    if (sum) *sum /= ranks;
  });
  for (const auto figure : kOwnFigures) average.*figure = largest.*figure;
  return average;
}

Count qps_in(const Demand& demand) {
  double qps = 0;
  for (const auto& [name, device] : demand.devices) {
    if (!device.objects[Resource::Qp]) return std::nullopt;
    qps += *device.objects[Resource::Qp];
  }
  return round_up(qps);
}

}  // namespace

bool JobSelector::picks(const ProcessReport& process) const {
  return std::ranges::count(pids, process.facts.pid) != 0 ||
         std::ranges::any_of(jobs, [&](const std::string& job) { return is_of_job(process.owner, job); }) ||
         std::ranges::any_of(pods, [&](const std::string& pod) { return is_of_pod(process.owner, pod); });
}

std::set<Owner> owners_picked(const Report& report, const std::function<bool(const ProcessReport&)>& picks) {
  std::set<Owner> owners;
  for (const ProcessReport& process : report.processes) {
    if (picks(process)) owners.insert(process.owner);
  }
  return owners;
}

std::optional<Job> job_of(const Report& report, const std::set<Owner>& owners) {
  std::map<std::string_view, std::pair<uint64_t, Job>> programs;  // Each with its weight.
  for (const ProcessReport& process : report.processes) {
    if (!owners.contains(process.owner)) continue;
    auto& [weight, job] = programs[process.facts.comm];
    weight += weight_of_process(&process);
    job.ranks.push_back(&process);
  }
  if (programs.empty()) return std::nullopt;
  Job job = std::ranges::max_element(programs, {}, [](const auto& named) {
              return named.second.first;
            })->second.second;
  job.report = &report;
  std::ranges::stable_sort(job.ranks, std::greater(), weight_of_process);
  return job;
}

RankDemand::RankDemand(const FitBasis& basis, Count qps)
    : basis_(basis), of_job_(basis.past != nullptr ? basis.past->demand : demand_of_rank(basis.job, qps)) {
  if (!basis.smaller) return;
  of_smaller_ = demand_of_rank(*basis.smaller, std::nullopt);
  of_smaller_with_more_qps_ = demand_of_rank(*basis.smaller, qps_in(of_job_));
}

// Each figure of a rank is taken to grow in a straight line with the number of ranks, as it does when each
// talks to every other: 3 QPs at 2 ranks and 5 at 4 are 9 at 8. One that shrank is taken to stay as it is.
Demand RankDemand::among(uint64_t processes, bool with_uars) const {
  Demand line = of_job_;
  if (!basis_.smaller) return line;
  const auto size_of = [](const Job& job) { return static_cast<double>(job.ranks.size()); };
  const double steps = (static_cast<double>(processes) - size_of(basis_.job)) /
                       (size_of(basis_.job) - size_of(*basis_.smaller));
  for_each_figure(line, of_smaller_, [steps](Amount& figure, const Amount& before) {
    const double least = std::min(figure.value_or(0), before.value_or(0));
    figure = figure && before ? Amount(std::max(*figure + steps * (*figure - least), least)) : std::nullopt;
  });
  if (with_uars) bend_uars(line, steps);
  return line;
}

// The UARs of verbs QPs do not grow in a line: on mlx5 the second QP takes none, the fifth to the tenth one
// each, and the rest none. So the driver's own rule gives what the QPs take, and only what that leaves
// unexplained is extrapolated. The UARs of DEVX QPs have no such rule.
void RankDemand::bend_uars(Demand& line, double steps) const {
  const auto has_untracked_qps = [](const auto& named) { return named.second.untracked.qps != 0.0F; };
  if (std::ranges::any_of(basis_.job.largest().shares, has_untracked_qps) || !qps_in(line)) return;
  const auto [known, is_new] = of_job_by_qps_.try_emplace(qps_in(line));
  if (is_new) known->second = demand_of_rank(basis_.job, known->first);
  const Demand& by_rule = known->second;
  for (auto& [name, device] : line.devices) {
    const LimitUse uars{.kind = LimitKind::Uar, .device = name, .resource = Resource::Uar};
    const Amount ruled = need_at(uars, by_rule);
    const Amount seen = need_at(uars, of_job_);
    const Amount expected = need_at(uars, of_smaller_with_more_qps_);
    if (ruled && seen && expected)
      device.objects[Resource::Uar] = *ruled + std::max(steps * (*seen - *expected), 0.0);
  }
}

}  // namespace verbscope
