#include "agent/commands/node_choice.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "agent/commands/filter_flags.h"
#include "agent/fleet/prometheus.h"
#include "agent/fleet/slurm.h"
#include "agent/render/whole_job.h"
#include "analysis/job/peers.h"
#include "analysis/wording.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "config/keys.h"

namespace verbscope {
namespace {

// Both are empty if Slurm was not asked.
struct SlurmAnswer {
  std::vector<SlurmJob> jobs;
  std::optional<Error> fault;
};

// Whether the nodes can be asked without Slurm, which then only tells what a name or an array stands for.
enum class SlurmRole { NamesTheNodes, ExplainsTheId };

SlurmAnswer ask_slurm(const Filter& filter, bool is_raw_id, SlurmRole role, const Settings& settings) {
  const bool is_optional = role == SlurmRole::ExplainsTheId;
  if (filter.job.empty() || (is_raw_id && is_optional)) return {};
  // An answer that can do without Slurm must not wait long for a controller that is down.
  const std::chrono::seconds patience(is_optional ? 3 : 20);
  auto jobs = find_slurm_jobs({filter.job, is_raw_id, settings.http_timeout.value_or(patience)});
  return jobs ? SlurmAnswer{.jobs = std::move(*jobs)} : SlurmAnswer{.fault = jobs.error()};
}

Unexpected nodes_unknown(const Error& of_slurm) {
  return fail(of_slurm.kind, of_slurm.message + "; --nodes or --prometheus.url can name the nodes.");
}

std::set<std::string> nodes_of(const std::vector<SlurmJob>& jobs) {
  std::set<std::string> nodes;
  for (const SlurmJob& job : jobs) nodes.insert(job.nodes.begin(), job.nodes.end());
  return nodes;
}

// The start keeps out an older job of the same id. Slurm's own credentials fail once two clocks are five
// minutes apart, so the controller's is no further than that from this one.
Filter narrowed_to(const std::vector<SlurmJob>& jobs, Filter filter) {
  constexpr double kMostSkewSeconds = 300;
  if (jobs.empty()) return filter;
  std::vector<std::string> ids;
  for (const SlurmJob& job : jobs) ids.insert(ids.end(), job.ids.begin(), job.ids.end());
  filter.job = fmt::format("{}", fmt::join(ids, ","));
  const double start = std::ranges::min_element(jobs, {}, &SlurmJob::start)->start;
  if (start > kMostSkewSeconds) filter.since = std::max(filter.since.value_or(0), start - kMostSkewSeconds);
  return filter;
}

JobTimes times_of(const std::vector<SlurmJob>& jobs) {
  JobTimes times{.knows_cancellations = !jobs.empty() && std::ranges::all_of(jobs, &SlurmJob::has_state)};
  if (jobs.size() == 1 && jobs[0].last_start > jobs[0].start) times.last_run_start = jobs[0].last_start;
  for (const SlurmJob& job : jobs)
    std::ranges::copy(job.cancellations, std::back_inserter(times.cancellations));
  return times;
}

// An older job of the same id does not count.
bool has_seen(const CurrentHistory& current, const Filter& filter) {
  const auto is_its_life = [&](const WorkloadHistory& workload) {
    return filter.matches(workload.owner) && workload.until.value_or(HUGE_VAL) >= filter.since.value_or(0);
  };
  const auto is_its_failure = [&](const Event& event) { return filter.matches(event); };
  return current.stored && (std::ranges::any_of(current.stored->history.workloads, is_its_life) ||
                            std::ranges::any_of(current.stored->history.events, is_its_failure));
}

// What only Slurm can make an id of must not be taken for a job that had no failure. The ids of all
// schedulers have a digit, unless the site has patterns of its own.
Result<void> refuse_names(const std::string& jobs, const Error& of_slurm, const Settings& settings) {
  if (!settings.policy.job_patterns.empty()) return {};
  for (const std::string_view job : split(jobs, ',')) {
    const size_t digit = job.find_first_of("0123456789");
    const bool may_be_an_id =
        digit == 0 || (digit != std::string_view::npos && of_slurm.kind == ErrorKind::Unavailable);
    if (may_be_an_id && !is_array_task(job)) continue;
    return bad_usage(bad_value_text(
        "the job", job,
        {.message = fmt::format(
             "that takes Slurm, but {}. Write the job's own id, which `sacct -o JobID,JobIDRaw` shows",
             of_slurm.message)}));
  }
  return {};
}

void doubt_unasked_nodes(WholeJob& job, const std::vector<SlurmJob>& jobs) {
  std::set<std::string> unasked = nodes_of(jobs);
  for (const NodeAnswer& node : job.nodes) {
    unasked.erase(node.node);
    unasked.erase(node.node.substr(0, node.node.find('.')));
  }
  if (unasked.empty()) return;
  job.doubts.push_back(
      fmt::format("Slurm says that it ran on {}, which no answer is from. `--all-nodes` asks them.",
                  hostlist_text({unasked.begin(), unasked.end()})));
}

// Prometheus knows only the nodes on which a scrape came while the job held something.
void doubt_unknown_peers(WholeJob& job) {
  const PeerFinder finder(job.nodes);
  std::set<std::string> unknown;
  for (const NodeAnswer& node : job.nodes) {
    for (const std::string& peer : node.peers) {
      if (!finder.is_known(peer)) unknown.insert(peer);
    }
  }
  if (unknown.empty()) return;
  job.doubts.push_back(
      fmt::format("It also connected to {}, which none of these nodes has, so it may have had more nodes.",
                  list_text({unknown.begin(), unknown.end()}, 4)));
}

bool is_for_one_node(const Filter& filter) { return filter.uid || filter.pid || !filter.devices.empty(); }

// What this node's answer has to say of those that were not asked.
std::vector<std::string> notes_on_other_nodes(const SlurmAnswer& slurm, SlurmRole role) {
  if (const size_t nodes = nodes_of(slurm.jobs).size(); nodes > 1)
    return {fmt::format("This is only one node, and the job had {}. `--all-nodes` asks them all.", nodes)};
  if (!slurm.fault || role != SlurmRole::NamesTheNodes) return {};
  return {fmt::format("No other node was asked: {}. `--nodes` or `--prometheus.url` can name them.",
                      printable(slurm.fault->message))};
}

// The nodes are those of `list`, or else Slurm's, or else those that Prometheus knows.
Result<NodesAnswer> ask_other_nodes(const Settings& settings, const Filter& typed, const std::string& list,
                                    const std::vector<SlurmJob>& jobs, AnswerForm form) {
  const auto http = load_http_config(settings.http_config_file);
  if (!http) return bad_usage(http.error().message);
  const double asked_at = unix_time();
  const Filter filter = narrowed_to(jobs, typed);
  const PrometheusQuestion of_prometheus{filter, settings, *http};

  Result<std::vector<Target>> targets;
  std::vector<std::string> doubts;
  const bool are_from_prometheus = list.empty() && jobs.empty();
  if (!list.empty()) {
    targets = targets_in(list);
    // One name may be that of a Service with one agent behind it.
    if (targets && targets->size() == 1) targets->front().node.clear();
  } else if (!jobs.empty()) {
    targets = targets_of(jobs, settings.http_timeout.value_or(std::chrono::seconds(10)));
  } else {
    targets = find_scraped_nodes(of_prometheus).map([&](ScrapedNodes scraped) {
      if (scraped.is_partial)
        doubts.emplace_back("Prometheus's answer was partial, so it may have had more nodes.");
      return std::move(scraped.targets);
    });
  }
  if (!targets) return fail(targets.error());

  auto answers = ask_nodes(*targets, filter, settings, *http, form);
  if (!answers) return fail(answers.error());
  const Result<void> stood_in = settings.prometheus_url.empty()
                                    ? Result<void>()
                                    : stand_in_for_silent_nodes(of_prometheus, *targets, *answers);
  if (std::ranges::any_of(jobs, &SlurmJob::lacks_earlier_runs))
    doubts.emplace_back(
        "It was requeued, and without accounting Slurm names only the nodes of its last run.");
  WholeJob job(filter_text(typed), asked_at, std::move(*answers), times_of(jobs));
  job.doubts = std::move(doubts);
  if (!list.empty()) doubt_unasked_nodes(job, jobs);
  if (!stood_in) job.remarks.push_back(stood_in.error().message + ".");
  if (are_from_prometheus) {
    job.remarks.emplace_back("These are the nodes on which Prometheus saw it use RDMA.");
    if (typed.pod.empty()) doubt_unknown_peers(job);
  }
  return NodesAnswer(std::move(job));
}

}  // namespace

void NodeChoice::add_flags(CLI::App& app) {
  const auto parse_list = [](const std::string& text) -> Result<std::string> {
    // To sbatch, -N is a number of nodes.
    if (trim(text).empty() || parse_number(text)) return bad_usage("write a list such as node[001-016]");
    return expand_hostlist(text).map([&](const auto& /*names*/) { return text; });
  };
  add_value(app, "-N,--nodes,--nodelist", "LIST", nodes_, parse_list,
            "Ask these nodes' agents: node[001-016], or HOST:PORT");
  app.add_flag("--all-nodes", all_nodes_,
               "Ask all nodes that Slurm says the job had; the default where no agent has seen the job");
  app.add_flag("--raw-id", is_raw_id_, "Take the id as that of one job, and never as that of a whole array");
}

// A namespace's pods are all over the cluster, so one node's agent answers for them only where Prometheus
// cannot.
bool NodeChoice::names_other_nodes(const Invocation& invocation, const Filter& filter) const {
  if (all_nodes_ || !nodes_.empty() || invocation.names_prometheus) return true;
  const Settings& settings = invocation.settings;
  return !filter.pod_namespace.empty() && invocation.replay.empty() &&
         (!settings.prometheus_url.empty() || !has_trace_of_an_agent(settings));
}

Result<void> NodeChoice::validate(const Invocation& invocation, const Filter& filter) const {
  if (!names_other_nodes(invocation, filter)) return {};
  const bool has_prometheus = !invocation.settings.prometheus_url.empty();
  if (!invocation.replay.empty()) return bad_usage("a snapshot is of one node; leave out --replay.");
  if (all_nodes_ && !nodes_.empty()) return bad_usage("give either --all-nodes or --nodes.");
  if (is_for_one_node(filter))
    return bad_usage("other nodes answer for a whole job or pod; leave out --user, --pid and --device.");
  const std::array subjects{!filter.job.empty(), !filter.pod.empty(), !filter.pod_namespace.empty()};
  if (std::ranges::count(subjects, true) != 1)
    return bad_usage(
        "other nodes answer only about a named workload; give one of --job, --pod and --namespace.");
  if (!filter.pod_namespace.empty() && (!has_prometheus || !nodes_.empty()))
    return bad_usage("only Prometheus knows a namespace's pods; give --prometheus.url, and no --nodes.");
  if (filter.job.empty() && nodes_.empty() && !has_prometheus)
    return bad_usage("Slurm does not know where a pod ran; give --nodes or --prometheus.url.");
  return {};
}

Result<NodesAnswer> NodeChoice::ask(const Invocation& invocation, const Filter& filter,
                                    AnswerForm form) const {
  return names_other_nodes(invocation, filter) ? ask_named_nodes(invocation.settings, filter, form)
                                               : ask_whoever_knows(invocation.settings, filter, form);
}

Result<NodesAnswer> NodeChoice::ask_named_nodes(const Settings& settings, const Filter& filter,
                                                AnswerForm form) const {
  const SlurmRole role = nodes_.empty() ? SlurmRole::NamesTheNodes : SlurmRole::ExplainsTheId;
  const SlurmAnswer slurm = ask_slurm(filter, is_raw_id_, role, settings);
  if (slurm.fault) {
    if (const auto accepted = refuse_names(filter.job, *slurm.fault, settings); !accepted)
      return fail(accepted.error());
    if (nodes_.empty() && settings.prometheus_url.empty()) return nodes_unknown(*slurm.fault);
  }
  return ask_other_nodes(settings, filter, nodes_, slurm.jobs, form);
}

// This node's agent answers if it has seen the job, or if nobody can name better nodes.
Result<NodesAnswer> NodeChoice::ask_whoever_knows(const Settings& settings, const Filter& filter,
                                                  AnswerForm form) const {
  const bool has_agent = has_trace_of_an_agent(settings);
  const SlurmRole role = has_agent ? SlurmRole::ExplainsTheId : SlurmRole::NamesTheNodes;
  const SlurmAnswer slurm = ask_slurm(filter, is_raw_id_, role, settings);
  OwnNode own{.filter = narrowed_to(slurm.jobs, filter), .notes = notes_on_other_nodes(slurm, role)};
  own.current = current_history(settings, own.filter);
  if (has_seen(own.current, own.filter)) return NodesAnswer(std::move(own));

  const bool prometheus_names_them = !has_agent && !settings.prometheus_url.empty();
  if (slurm.fault) {
    if (const auto accepted = refuse_names(filter.job, *slurm.fault, settings); !accepted)
      return fail(accepted.error());
    if (!has_agent && !prometheus_names_them && slurm.fault->kind == ErrorKind::Absent)
      return nodes_unknown(*slurm.fault);
  }
  const bool can_ask_others = !is_for_one_node(filter) && filter.job.empty() != filter.pod.empty();
  if (can_ask_others && (!slurm.jobs.empty() || prometheus_names_them))
    return ask_other_nodes(settings, filter, "", slurm.jobs, form);

  // It may have run only elsewhere, so its start must not earn it an all-clear here.
  own.filter.since = filter.since;
  return NodesAnswer(std::move(own));
}

ExitCode complain_of_asking(const Error& error) {
  return complain(error, error.kind == ErrorKind::Malformed ? kBadUsage : kCannotTell);
}

ExitCode print_whole_job(const WholeJob& job, const std::optional<std::string>& id, bool as_json, Style style,
                         ExitCode code) {
  if (!as_json) return print(whole_job_text(job, id, style), code, kCannotTell);
  std::string text;
  write_whole_job_json(job, id, [&text](std::string_view piece) { text += piece; });
  return print(text, code, kCannotTell);
}

}  // namespace verbscope
