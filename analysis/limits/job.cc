#include "analysis/limits/job.h"

#include "analysis/attribution/owner_table.h"
#include "analysis/owner.h"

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
    for_each_figure(average, demand, [ranks](Amount& sum, const Amount& part) {
      sum = sum && part ? Amount(*sum + *part / ranks) : std::nullopt;
    });
    for (const auto figure : kOwnFigures)
      largest.*figure =
          largest.*figure && demand.*figure ? std::max(largest.*figure, demand.*figure) : std::nullopt;
  }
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

// The UARs of verbs QPs do not grow in a line: on mlx5 the second QP takes none, the fifth to the tenth one
// each, and the rest none. So the driver's own rule gives what the QPs take, and only what that leaves
// unexplained is extrapolated. The UARs of DEVX QPs have no such rule.
void bend_uars(Demand& line, const Job& smaller, const Job& larger, const Demand& at_larger, double steps) {
  const auto has_untracked_qps = [](const auto& named) { return named.second.untracked.qps != 0.0F; };
  if (std::ranges::any_of(larger.largest().shares, has_untracked_qps) || !qps_in(line)) return;
  const Demand by_rule = demand_of_rank(larger, qps_in(line));
  const Demand smaller_by_rule = demand_of_rank(smaller, qps_in(at_larger));
  for (auto& [name, device] : line.devices) {
    const LimitUse uars{.kind = LimitKind::Uar, .device = name, .resource = Resource::Uar};
    const Amount ruled = need_at(uars, by_rule);
    const Amount seen = need_at(uars, at_larger);
    const Amount expected = need_at(uars, smaller_by_rule);
    if (ruled && seen && expected)
      device.objects[Resource::Uar] = *ruled + std::max(steps * (*seen - *expected), 0.0);
  }
}

// Each figure of a rank is taken to grow in a straight line with the number of ranks, as it does when each
// talks to every other: 3 QPs at 2 ranks and 5 at 4 are 9 at 8. One that shrank is taken to stay as it is.
Demand extrapolate(const Job& smaller, const Job& larger, uint64_t processes) {
  const auto size_of = [](const Job& job) { return static_cast<double>(job.ranks.size()); };
  const double steps =
      (static_cast<double>(processes) - size_of(larger)) / (size_of(larger) - size_of(smaller));
  const Demand at_larger = demand_of_rank(larger, std::nullopt);
  Demand line = at_larger;
  for_each_figure(line, demand_of_rank(smaller, std::nullopt), [steps](Amount& figure, const Amount& before) {
    const double least = std::min(figure.value_or(0), before.value_or(0));
    figure = figure && before ? Amount(std::max(*figure + steps * (*figure - least), least)) : std::nullopt;
  });
  bend_uars(line, smaller, larger, at_larger, steps);
  return line;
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

Demand demand_of_each(const FitBasis& basis, uint64_t processes, Count qps) {
  return basis.smaller ? extrapolate(*basis.smaller, basis.job, processes) : demand_of_rank(basis.job, qps);
}

}  // namespace verbscope
