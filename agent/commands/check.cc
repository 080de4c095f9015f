// `verbscope check`
#include "agent/commands/check.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "agent/node/current_state.h"
#include "analysis/findings/device_event_text.h"
#include "analysis/findings/findings.h"
#include "analysis/usage/owner.h"
#include "analysis/wording.h"
#include "base/files.h"
#include "base/text.h"
#include "collectors/procfs/process.h"

namespace verbscope {
namespace {

// The node's slurmd and slurmstepd processes.
//
// Each step of a job has a slurmstepd, which enters the job's cgroup before it starts a task and leaves
// when all tasks have gone (cgroup_p_step_create and cgroup_p_step_destroy in Slurm's src/plugins/cgroup).
// So a job that is running, suspended or being killed has a slurmstepd in its cgroup, and any other job has
// ended.
struct SlurmDaemons {
  std::set<Pid> pids;
  std::set<std::string> jobs;
  std::set<std::vector<std::string>> cgroups;
};

Result<SlurmDaemons> find_slurm_daemons(const std::string& procfs) {
  const auto pids = list_pids(procfs);
  if (!pids) return fail(pids.error());
  SlurmDaemons daemons;
  for (const Pid pid : *pids) {
    const auto name = read_attribute(process_folder(procfs, pid) + "/comm");
    if (!name && name.error().kind != ErrorKind::Absent) return fail(name.error());
    if (!name || (*name != "slurmd" && *name != "slurmstepd")) continue;
    const auto cgroups = read_file(process_folder(procfs, pid) + "/cgroup");
    if (!cgroups && cgroups.error().kind != ErrorKind::Absent) return fail(cgroups.error());
    if (!cgroups) continue;
    Process daemon;
    parse_cgroups(*cgroups, daemon);
    daemons.pids.insert(pid);
    daemons.jobs.insert(owner_of(daemon, {}).slurm_job_id);
    daemons.cgroups.insert(daemon.cgroups);
  }
  return daemons;
}

// Prologs and epilogs stay in the cgroup of Slurm's daemons. So do jobs, where Slurm makes them no cgroups.
bool may_be_run_by_slurm(ProcessReading reading, const SlurmDaemons& daemons, const std::string& procfs) {
  if (daemons.cgroups.contains(reading.process.cgroups)) return true;
  // Pids are used again, so parents that are read one after another could form a circle.
  for (std::set<Pid> seen; seen.insert(reading.parent).second;) {
    if (daemons.pids.contains(reading.parent)) return true;
    if (reading.parent <= 1) return false;
    const auto stat = read_file(process_folder(procfs, reading.parent) + "/stat");
    if (!stat || !parse_stat(*stat, reading)) break;
  }
  return true;
}

// A job can have a daemon start processes outside its cgroup, and as any user, as sshd and Docker do. It need
// have no slurmstepd on the node for that, so only the scheduler can rule it out.
bool may_be_of_running_job(const ProcessReport& process, const SlurmDaemons& daemons, bool has_no_jobs) {
  const Owner& owner = process.owner;
  // A missing slurmstepd says nothing where not even slurmd can be seen, as from another PID namespace.
  if (!owner.slurm_job_id.empty()) return daemons.pids.empty() || daemons.jobs.contains(owner.slurm_job_id);
  if (!owner.batch_job_id.empty() || !owner.pod_uid.empty() || process.facts.cgroups.empty()) return true;
  return !has_no_jobs;
}

std::string fullness_text(const SharedLimit& limit) {
  return fmt::format("{} has {} in use ({})", limit.device->name, share_of_device_text(*limit.use),
                     percent_text(limit.use->ratio()));
}

// The names of the devices that have a limit in that state, less `except`.
std::vector<std::string> devices_that_are(Health health, const NodeHealth& node,
                                          const DeviceReport* except = nullptr) {
  std::set<std::string> names;
  for (const SharedLimit& limit : node.limits) {
    if (limit.health == health && limit.device != except) names.insert(limit.device->name);
  }
  return {names.begin(), names.end()};
}

std::string trouble_text(const NodeHealth& node, const Report& report) {
  const SharedLimit& worst = node.limits.front();
  std::string text = is_being_refused(worst) ? fmt::format("{} has lately refused {} below its known limit",
                                                           worst.device->name, subject_of(*worst.use))
                                             : fullness_text(worst);
  if (const auto& leftover = worst.largest_leftover) {
    text += fmt::format("; {} holds {} and {}", leftover->owner.describe(),
                        amount_text(*worst.use, leftover->used),
                        leftover->owner.job_id().empty() ? "is in no running job" : "has ended");
  } else if (const OwnerReport* largest = largest_holder(*worst.use, report)) {
    text += fmt::format("; {} holds {}", largest->owner.describe(),
                        amount_text(*worst.use, held_by(*largest, *worst.use)));
  }
  if (worst.may_be_outdated) text += ". That is from the last sample of the agent, and may have changed";
  const auto others = devices_that_are(node.health, node, worst.device);
  return others.empty() ? text + "." : fmt::format("{}. Likewise: {}.", text, list_text(others, 4));
}

std::string faults_text(const NodeHealth& node) {
  const DeviceEvent& first = *node.faults.front();
  std::set<std::string> others;
  for (const DeviceEvent* fault : node.faults) {
    if (fault->device != first.device) others.insert(fault->device);
  }
  std::string text = what_happened(first);
  if (node.health != Health::Critical)
    text += " That is from the last sample of the agent, and may have changed.";
  return others.empty() ? text
                        : fmt::format("{} Likewise: {}.", text, list_text({others.begin(), others.end()}, 4));
}

std::string unknown_text(const NodeHealth& node) {
  const auto devices = devices_that_are(Health::Unknown, node);
  return fmt::format("{} could not be read{}. Run verbscope status for the fix.",
                     devices.empty() ? "The RDMA devices" : "Some limits of " + list_text(devices, 4),
                     node.problem == nullptr ? "" : ": " + node.problem->message);
}

std::string fine_text(const NodeHealth& node, const Report& report) {
  if (report.devices.empty())
    return report.all_devices_excluded ? "Every RDMA device is excluded in the settings."
                                       : "No RDMA device was found.";
  std::string text = "No known limit of the RDMA devices is near.";
  if (const SharedLimit* fullest = find_by(node.limits, &SharedLimit::health, Health::Ok))
    text += fmt::format(" At the nearest, {}.", fullness_text(*fullest));
  if (const auto unknown = devices_that_are(Health::Unknown, node); !unknown.empty())
    text += fmt::format(" Some limits of {} are not known.", list_text(unknown, 4));
  return text;
}

// `check` runs before every job, so without an agent it reads only the devices' totals and their contexts,
// PDs and CQs. Listing QPs costs a firmware command for each, and listing MRs holds a lock that jobs take.
Invocation for_totals_only(Invocation invocation) {
  SamplerOptions& options = invocation.settings.sampler;
  for (const Collector costly :
       {Collector::Objects, Collector::Ports, Collector::Counters, Collector::QpStates})
    options.collectors.erase(costly);
  options.never_listed = {Resource::Qp, Resource::Srq, Resource::CmId};
  // The kernel keeps no total of the registered bytes.
  const auto limits_bytes = [](const LimitRule& rule) { return rule.registered_bytes.has_value(); };
  if (std::ranges::none_of(invocation.settings.policy.limits, limits_bytes))
    options.never_listed.insert(Resource::Mr);
  return invocation;
}

class CheckCommand final : public Command {
  CommandHelp help() const override {
    return {.name = "check",
            .summary = "Print one line and an exit code, for NHC, Nagios or a prolog",
            .example = "check --pass-fail",
            .details =
                "Only limits that all users of a device share count, so one user's own limit never drains a "
                "node. With --leftovers, neither does a running job. It exits with 0 if all is well, 1 if a "
                "limit is near, 2 if one is all but reached, an adapter has vanished or its firmware has "
                "stopped, and 3 if it cannot tell."};
  }

  void add_flags(CLI::App& app) override {
    app.add_flag(
        "--pass-fail", pass_or_fail_,
        "Exit with 1 if the node is critical and else with 0, for a checker that knows only those two");
    CLI::Option* leftovers =
        app.add_flag("--leftovers", only_leftovers_,
                     "Count a device as full only if processes that have outlived their job fill it");
    app.add_flag("--no-jobs", has_no_jobs_,
                 "With --leftovers: the scheduler has no job here, so processes outside of any job count too")
        ->needs(leftovers);
  }

  Result<void> validate(const Invocation& invocation) const override {
    if (only_leftovers_ && !invocation.replay.empty())
      return bad_usage(
          "a snapshot does not tell which jobs were running; leave out --replay or --leftovers.");
    return {};
  }

  ExitCode run(const Invocation& invocation) const override {
    const Invocation quick = for_totals_only(invocation);
    const auto current = current_state(quick);
    if (!current) return refuse_check(current.error(), pass_or_fail_);

    const Report& report = current->report;
    NodeHealth node = health_of(report);
    if (node.health == Health::Critical) {
      CriticalOnlyIf conditions{.is_of_now = current->is_of_now};
      if (only_leftovers_)
        conditions.leftovers = find_leftovers(report, quick.settings.sampler.paths.procfs, has_no_jobs_);
      node = health_of(report, conditions);
    }
    print(check_line(node, report));
    if (pass_or_fail_) return node.health == Health::Critical ? kFailure : kSuccess;
    return static_cast<ExitCode>(node.health);
  }

  bool pass_or_fail_ = false;
  bool only_leftovers_ = false;
  bool has_no_jobs_ = false;
};

}  // namespace

std::set<Pid> find_leftovers(const Report& report, const std::string& procfs, bool has_no_jobs) {
  const auto daemons = find_slurm_daemons(procfs);
  if (!daemons) return {};
  std::set<Pid> leftovers;
  for (const ProcessReport& process : report.processes) {
    // `calibrate` ends by itself, whoever runs it.
    if (process.facts.comm == kOwnComm) continue;
    if (may_be_of_running_job(process, *daemons, has_no_jobs)) continue;
    // The process is read again after the daemons, because its job may have ended since the report.
    const auto now = read_process(procfs, process.facts.pid);
    const bool is_still_there = now && now->process.start_ticks == process.facts.start_ticks;
    if (is_still_there && !may_be_run_by_slurm(*now, *daemons, procfs)) leftovers.insert(process.facts.pid);
  }
  return leftovers;
}

std::string check_line(const NodeHealth& node, const Report& report) {
  if (!node.faults.empty()) return check_line(node.health, faults_text(node));
  return check_line(node.health, node.health == Health::Ok        ? fine_text(node, report)
                                 : node.health == Health::Unknown ? unknown_text(node)
                                                                  : trouble_text(node, report));
}

std::string check_line(Health health, std::string_view text) {
  constexpr std::array kWords{"OK", "WARNING", "CRITICAL", "UNKNOWN"};
  std::string line = fmt::format("{}: ", kWords.at(static_cast<size_t>(health)));
  for (const char c : text) {
    if (contains("'\"`", {&c, 1})) continue;
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    line += is_letter || contains("0123456789 _-.,:;/()%@=", {&c, 1}) ? c : '_';
  }
  return line + '\n';
}

ExitCode refuse_check(const Error& error, bool pass_or_fail) {
  print(check_line(Health::Unknown, error.message));
  return pass_or_fail ? kSuccess : kCannotTell;
}

std::unique_ptr<Command> check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace verbscope
