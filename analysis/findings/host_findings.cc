// Findings on the host: what the agent could not read, and drivers that flood the kernel's log.

#include <fmt/format.h>

#include "analysis/findings/findings.h"

namespace verbscope {

namespace {

constexpr double kFloodLinesPerSecond = 10;

// The command gets pasted into a root shell, and a replayed snapshot can hold any name. This keeps a name
// from leading to another file, or being read as a further order.
bool is_kernel_identifier(std::string_view name) {
  return shell_word(name) == name && name.find_first_of("./:") == std::string_view::npos;
}

Fix fix_of(const Remedy& remedy) {
  return {std::string(remedy.text), std::string(remedy.command), std::string(remedy.remark)};
}

Fix debug_switch_fix(const DebugSwitch& debug_switch) {
  const auto& [module, parameter] = debug_switch;
  if (!is_kernel_identifier(module) || !is_kernel_identifier(parameter))
    return {"Turn it off, and take it out of /etc/modprobe.d."};
  if (debug_switch.is_dynamic_debug())
    return {"Turn it off:", fmt::format("echo 'module {} -p' > /proc/dynamic_debug/control", module), "."};
  return {"Turn it off:", fmt::format("echo 0 > /sys/module/{}/parameters/{}", module, parameter),
          ". Then take it out of /etc/modprobe.d."};
}

// Where the agent only holds back, there is nothing to ask for.
Fix finding_fix(const Problem& problem) {
  if (problem.kind == ErrorKind::Budget || problem.kind == ErrorKind::Deferred) return problem_fix(problem);
  return privileged(problem_fix(problem),
                    {.request = fmt::format("See what verbscope's {} collector lacks on this node.",
                                            name_of(problem.collector))});
}

void add_problems(Findings& findings, const Selection& selection) {
  for (const Problem& problem : selection.problems) {
    findings.push_back({.id = FindingId::SourceUnreadable,
                        .severity = is_fault(problem.kind) ? Severity::Warning : Severity::Info,
                        .device = problem.device,
                        .text = problem_text(problem),
                        .fix = finding_fix(problem),
                        .brief = fmt::format("the {} collector{}", name_of(problem.collector),
                                             problem.subject.empty() ? "" : " (" + problem.subject + ")")});
  }
}

void add_logging(Findings& findings, const Report& report) {
  for (const DebugSwitch& on : report.debug_switches) {
    findings.push_back(
        {.id = FindingId::DebugEnabled,
         .text =
             fmt::format("The debug switch {} of {} is on. It can flood the kernel log and cap throughput.",
                         on.parameter, on.module),
         .fix =
             privileged(debug_switch_fix(on), {.request = "Turn off that debug switch of the RDMA driver."}),
         .brief = fmt::format("{} of {}", on.parameter, on.module)});
  }
  for (const LogRate& rate : report.log_rates) {
    if (rate.lines_per_second < kFloodLinesPerSecond) continue;
    findings.push_back({.id = FindingId::LogFlood,
                        .text = fmt::format("The module {} floods the kernel log with {:.0f} lines a second.",
                                            rate.module, rate.lines_per_second),
                        .fix = privileged({"Look for the cause:", "dmesg | tail",
                                           ". Turn off any debug switch of that module."},
                                          {.request = "Find why that module floods the kernel log."}),
                        .brief = rate.module});
  }
}

}  // namespace

void add_host_findings(Findings& findings, const Selection& selection) {
  add_logging(findings, selection.report);
  add_problems(findings, selection);
}

std::string problem_text(const Problem& problem) {
  const std::string place = problem.subject.empty() ? "" : " (" + problem.subject + ")";
  return fmt::format(
      "The {} collector could not read everything{}: {}. As a result, figures on {} may be missing.",
      name_of(problem.collector), place, problem.message, info_of(problem.collector).gives);
}

Fix problem_fix(const Problem& problem) {
  const CollectorInfo& collector = info_of(problem.collector);
  switch (problem.kind) {
    case ErrorKind::Denied:
      return fix_of(collector.if_denied);
    case ErrorKind::Absent:
    case ErrorKind::Unavailable:
      return fix_of(collector.if_absent);
    case ErrorKind::Malformed:
      return fix_of(collector.if_malformed);
    case ErrorKind::Stuck:
      return {"Look in `dmesg` for a hung adapter or task. The read is tried again once it returns."};
    case ErrorKind::Budget:
      return {
          "None is needed: the agent holds back to spare the jobs. Where time or firmware commands ran out, "
          "`sample.budget` or `sample.firmware_commands` allows more."};
    case ErrorKind::Deferred:
      if (problem.collector == Collector::Failures || problem.collector == Collector::Objects)
        return {"None is needed: it takes a moment."};
      return {
          "None is needed: they are read once there is room. `limits` in the config file can give them "
          "sooner."};
    case ErrorKind::Io:
      return {"Look in `dmesg`. If it lasts, report it with the file from `verbscope snapshot FILE`."};
  }
  return {};
}

}  // namespace verbscope
