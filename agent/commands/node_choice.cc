#include "agent/commands/node_choice.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "agent/fleet/prometheus.h"
#include "agent/fleet/slurm.h"
#include "agent/render/terminal.h"
#include "agent/render/whole_job.h"
#include "analysis/job/peers.h"
#include "analysis/wording.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "config/keys.h"

namespace verbscope {
namespace {

using SlurmJobs = Result<std::vector<SlurmJob>>;

std::set<std::string> nodes_of(const std::vector<SlurmJob>& jobs) {
  std::set<std::string> nodes;
  for (const SlurmJob& job : jobs) nodes.insert(job.nodes.begin(), job.nodes.end());
  return nodes;
}

// The start keeps out an older job of the same id. Slurm's own credentials fail once two clocks are five
// minutes apart, so the controller's is no further than that from this one.
Filter narrowed_to(const std::vector<SlurmJob>& jobs, Filter filter) {
  constexpr double kMostSkewSeconds = 300;
  std::vector<std::string> ids;
  for (const SlurmJob& job : jobs) ids.insert(ids.end(), job.ids.begin(), job.ids.end());
  filter.job = fmt::format("{}", fmt::join(ids, ","));
  const double start = std::ranges::min_element(jobs, {}, &SlurmJob::start)->start;
  if (start > kMostSkewSeconds) filter.since = std::max(filter.since.value_or(0), start - kMostSkewSeconds);
  return filter;
}

JobTimes times_of(const std::vector<SlurmJob>& jobs) {
  JobTimes times;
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

// The nodes are those of `list`, or else Slurm's, or else those that Prometheus knows.
Result<WholeJob> ask_other_nodes(const Settings& settings, const Filter& typed, const std::string& list,
                                 const std::string& pod_namespace, const SlurmJobs& slurm, AnswerForm form) {
  const auto http = load_http_config(settings.http_config_file);
  if (!http) return bad_usage(http.error().message);
  const double asked_at = unix_time();
  const Filter filter = slurm ? narrowed_to(*slurm, typed) : typed;
  const PrometheusQuestion of_prometheus{filter, pod_namespace, settings, *http};

  Result<std::vector<Target>> targets;
  std::vector<std::string> doubts;
  const bool are_from_prometheus = list.empty() && !slurm;
  if (!list.empty()) {
    targets = targets_in(list);
    // One name may be that of a Service with one agent behind it.
    if (targets && targets->size() == 1) targets->front().node.clear();
  } else if (slurm) {
    targets = targets_of(*slurm, settings.http_timeout.value_or(std::chrono::seconds(10)));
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
  if (slurm && std::ranges::any_of(*slurm, &SlurmJob::lacks_earlier_runs))
    doubts.emplace_back(
        "It was requeued, and without accounting Slurm names only the nodes of its last run.");
  WholeJob job(pod_namespace.empty() ? filter_text(typed) : "the pods of " + printable(pod_namespace),
               asked_at, std::move(*answers), slurm ? times_of(*slurm) : JobTimes());
  job.doubts = std::move(doubts);
  if (slurm && !list.empty()) doubt_unasked_nodes(job, *slurm);
  if (!stood_in) job.remarks.push_back(stood_in.error().message + ".");
  if (are_from_prometheus) {
    job.remarks.emplace_back("These are the nodes on which Prometheus saw it use RDMA.");
    if (typed.pod.empty()) doubt_unknown_peers(job);
  }
  return job;
}

}  // namespace

void NodeChoice::add_flags(CLI::App& app, bool with_pods) {
  const auto parse_list = [](const std::string& text) -> Result<std::string> {
    if (trim(text).empty()) return bad_usage("write a list such as node[001-016]");
    return expand_hostlist(text).map([&](const auto& /*names*/) { return text; });
  };
  add_value(app, "--nodes", "LIST", nodes_, parse_list,
            "Ask these nodes' agents: node[001-016], or HOST:PORT");
  app.add_flag("--all-nodes", all_nodes_,
               "Ask all nodes that Slurm says the job had; the default where no agent has seen the job");
  app.add_flag("--raw-id", is_raw_id_, "Take the id as that of one job, and never as that of a whole array");
  if (!with_pods) return;
  const auto parse_namespace = [](const std::string& text) -> Result<std::string> {
    if (!is_host(std::string(trim(text)))) return bad_usage("write the name of one namespace, such as team");
    return std::string(trim(text));
  };
  add_value(app, "--namespace", "NAME", pod_namespace_, parse_namespace,
            "Ask about all its pods, on the nodes that --prometheus.url knows");
}

bool NodeChoice::names_other_nodes(const Invocation& invocation) const {
  return all_nodes_ || !nodes_.empty() || !pod_namespace_.empty() || invocation.names_prometheus;
}

Result<void> NodeChoice::validate(const Invocation& invocation, const Filter& filter) const {
  if (!names_other_nodes(invocation)) return {};
  const bool has_prometheus = !invocation.settings.prometheus_url.empty();
  if (!invocation.replay.empty()) return bad_usage("a snapshot is of one node; leave out --replay.");
  if (all_nodes_ && !nodes_.empty()) return bad_usage("give either --all-nodes or --nodes.");
  if (filter.uid || filter.pid)
    return bad_usage("other nodes tell of no users or pids; leave out --user and --pid.");
  const std::array subjects{!filter.job.empty(), !filter.pod.empty(), !pod_namespace_.empty()};
  if (std::ranges::count(subjects, true) != 1)
    return bad_usage(
        "other nodes answer only about a named workload; give one of --job, --pod and --namespace.");
  if (!pod_namespace_.empty() && (!has_prometheus || !nodes_.empty()))
    return bad_usage("only Prometheus knows a namespace's pods; give --prometheus.url, and no --nodes.");
  if (filter.job.empty() && nodes_.empty() && !has_prometheus)
    return bad_usage("Slurm does not know where a pod ran; give --nodes or --prometheus.url.");
  return {};
}

Result<std::variant<OwnNode, WholeJob>> NodeChoice::ask(const Invocation& invocation, const Filter& filter,
                                                        AnswerForm form) const {
  const Settings& settings = invocation.settings;
  const bool is_told_to = names_other_nodes(invocation);
  const bool may_answer_here = !is_told_to && has_trace_of_an_agent(settings);
  const bool has_prometheus = !settings.prometheus_url.empty();

  // A node's own answer must not wait long for a controller that is down.
  SlurmJobs slurm = fail(ErrorKind::Unavailable, "it was not asked");
  const bool asks_slurm = !filter.job.empty() && !(is_raw_id_ && (may_answer_here || !nodes_.empty()));
  if (asks_slurm) {
    const std::chrono::seconds patience(may_answer_here || !nodes_.empty() ? 3 : 20);
    slurm = find_slurm_jobs({filter.job, is_raw_id_, settings.http_timeout.value_or(patience)});
  }

  OwnNode own{.filter = slurm ? narrowed_to(*slurm, filter) : filter};
  if (!is_told_to) own.current = current_history(settings, own.filter);
  const bool is_known_here = !is_told_to && has_seen(own.current, own.filter);
  if (asks_slurm && !slurm && !is_known_here) {
    if (const auto accepted = refuse_names(filter.job, slurm.error(), settings); !accepted)
      return fail(accepted.error());
  }

  const bool can_ask_others = !filter.uid && !filter.pid && filter.job.empty() != filter.pod.empty();
  const bool knows_better_nodes = slurm ? !is_known_here : has_prometheus && !may_answer_here;
  const bool only_slurm_could_tell =
      asks_slurm && !slurm && nodes_.empty() && !has_prometheus &&
      (is_told_to || (!may_answer_here && slurm.error().kind == ErrorKind::Absent));
  if (only_slurm_could_tell)
    return fail(slurm.error().kind,
                slurm.error().message + "; --nodes or --prometheus.url can name the nodes.");
  if (is_told_to || (can_ask_others && knows_better_nodes)) {
    auto job = ask_other_nodes(settings, filter, nodes_, pod_namespace_, slurm, form);
    if (!job) return fail(job.error());
    return std::variant<OwnNode, WholeJob>(std::move(*job));
  }

  // It may have run only elsewhere, so its start must not earn it an all-clear here.
  if (slurm && !is_known_here) own.filter.since = filter.since;
  if (slurm && nodes_of(*slurm).size() > 1) {
    own.notes.push_back(fmt::format("This is only one node, and the job had {}. `--all-nodes` asks them all.",
                                    nodes_of(*slurm).size()));
  }
  if (asks_slurm && !slurm && !may_answer_here) {
    own.notes.push_back(
        fmt::format("No other node was asked: {}. `--nodes` or `--prometheus.url` can name them.",
                    printable(slurm.error().message)));
  }
  return std::variant<OwnNode, WholeJob>(std::move(own));
}

ExitCode complain_of_asking(const Error& error) {
  return complain(error, error.kind == ErrorKind::Malformed ? kBadUsage : kCannotTell);
}

ExitCode print_whole_job(const WholeJob& job, const std::optional<std::string>& id, bool as_json,
                         ExitCode code) {
  if (!as_json) return print(whole_job_text(job, id, wants_colour()), code, kCannotTell);
  std::string text;
  write_whole_job_json(job, id, [&text](std::string_view piece) { text += piece; });
  return print(text, code, kCannotTell);
}

}  // namespace verbscope
