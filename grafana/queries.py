"""PromQL that more than one dashboard uses. A `scope` is a list of label matchers."""

# The labels that can name a workload, from the least telling to the most. One pod may run several jobs.
OWNER_KINDS = ("scope", "comm", "unit", "pod_uid", "pod_name", "batch_job_id", "slurm_job_id")
# What `named` adds: the text for a person, and the three variables of the workload dashboard.
OWNER_LABELS = "owner, kind, workload, namespace"
# A ratio under this is noise in a table.
NOTEWORTHY = 0.01
# The default of the alerts' staleSeconds.
STALE_SECONDS = 120


def relabel(query: str, target: str, value: str, source: str = "", pattern: str = "") -> str:
    """Sets the label `target` on the series whose `source` matches, or without a source on all."""
    return f'label_replace({query}, "{target}", "{value}", "{source}", "{pattern}")'


def named(query: str) -> str:
    """Adds OWNER_LABELS. `owner` reads "job 4200", "pod ml/train-0" or "storage.service"."""
    for kind in OWNER_KINDS:
        query = relabel(query, "key", f"{kind}:$1", kind, "(.+)")
    query = f'label_join({query}, "owner", "/", "pod_namespace", "key")'
    for step in (
        ("kind", "$1", "key", "(.*?):.*"),
        ("workload", "$1", "key", ".*?:(.*)"),
        ("namespace", "All"),
        ("namespace", "$1", "pod_namespace", "(.+)"),
        ("owner", "$1", "key", "(?:(?:scope|comm|unit|pod_uid):(.*))?"),
        ("owner", "job $1", "key", "[a-z]*_job_id:(.*)"),
        ("owner", "pod $1/$2", "owner", "([^/]*)/pod_name:(.*)"),
    ):
        query = relabel(query, *step)
    return query


def peak_or_use(scope: str) -> str:
    """The five-minute peak of the resources that have one, and the present use of the others."""
    return f"(verbscope_device_used_peak{{{scope}}} or verbscope_device_used{{{scope}}})"


def peak_in_step(scope: str) -> str:
    """For a graph. Over days a step outgrows the peak's five minutes, and would skip bursts."""
    return f"max_over_time(verbscope_device_used_peak{{{scope}}}[$__rate_interval])"


def fullness(scope: str) -> str:
    """Use against the limit, for each device and resource."""
    return f"{peak_or_use(scope)} / verbscope_device_limit{{{scope}}}"


def fullness_in_step(scope: str) -> str:
    return f"({peak_in_step(scope)} or verbscope_device_used{{{scope}}}) / verbscope_device_limit{{{scope}}}"


def unintended(query: str, scope: str) -> str:
    """Leaves out the contexts of Omni-Path and TrueScale: a job that fills the node takes them all."""
    contexts = relabel(f'verbscope_device_info{{{scope}, driver=~"hfi1|qib"}}', "resource", "context")
    return f"({query} unless on (job, instance, device, resource) {contexts})"


def opens_left(scope: str) -> str:
    return f'verbscope_device_headroom{{{scope}, resource="context"}}'


def ran_out(scope: str) -> str:
    """Failed calls that a limit or the errno explains. Healthy programs also probe with bad arguments."""
    failures = "verbscope_owner_recent_failures"
    errnos = "ENOMEM|EAGAIN|ENOSPC|EMFILE|ENFILE|"
    return (
        f'({failures}{{{scope}, wall!=""}} or {failures}{{{scope}, cause="", status="", errno=~"{errnos}"}})'
    )


def harmful(scope: str) -> str:
    """The failures that raise an alert: of something that ran out, or of a connection whose process died."""
    return f"({ran_out(scope)} or verbscope_owner_fatal_connection_failures{{{scope}}})"


def noteworthy(scope: str) -> str:
    """All failures but calls with a bad argument, and the notes on jobs that got no device."""
    failures = "verbscope_owner_recent_failures"
    explained = f'{failures}{{{scope}, cause!="", cause!="no_device"}}'
    return f'({ran_out(scope)} or {explained} or {failures}{{{scope}, status!=""}})'


def with_cause(failures: str) -> str:
    """Gives each a `cause`. An agent of 0.2.0 has only `wall`."""
    failures = f'label_join({failures}, "cause", " ", "cause", "wall")'
    return relabel(relabel(failures, "cause", "$1", "cause", " ?([^ ]*).*"), "cause", "none", "cause", "")


def zero_if_recording(scope: str) -> str:
    """No failure is known to be none only where an agent sees calls fail."""
    return f"0 * count(verbscope_failures_dropped_total{{{scope}}})"


def firing(scope: str) -> str:
    return f'ALERTS{{{scope}, alertname=~"Verbscope.*", alertstate="firing"}}'


def agents(scope: str) -> str:
    """Prometheus's targets that are agents: by their job's name, or because they answered as one lately."""
    answered = f"last_over_time(verbscope_build_info{{{scope}}}[1h])"
    return f'(up{{{scope}, job=~".*verbscope.*"}} or up{{{scope}}} and on (job, instance) {answered})'


def reporting(scope: str) -> str:
    """The agents that answer with fresh figures."""
    fresh = f"verbscope_sample_age_seconds{{{scope}}} <= {STALE_SECONDS}"
    return f"({fresh} and on (job, instance) verbscope_collector_success{{{scope}}})"


def silent(scope: str) -> str:
    return f"({agents(scope)} unless on (job, instance) {reporting(scope)})"


def lost_ports(scope: str) -> str:
    """Ports that are down and should not be. One that was never cabled, or an idle VF's, is left out."""
    active = f"verbscope_port_active{{{scope}}}"
    alert = f'ALERTS{{{scope}, alertname="VerbscopePortDown", alertstate="firing"}}'
    # A VF or an SF goes down whenever a pod hands it back, so only the alert can speak for one.
    virtual = f'verbscope_device_info{{{scope}, function=~"vf|sf"}}'
    # One moment, because max_over_time would read every sample of every port in the fleet.
    was_active = f"{active} offset $__range == 1 unless on (job, instance, device) {virtual}"
    return f"({active} == 0 and on (job, instance, device, port) ({was_active} or {alert}))"
