"""Panels that more than one dashboard has. A `scope` is a list of label matchers."""

from dataclasses import replace

from columns import BASIS, CAUSE, CAUSES, DEVICE, LIMIT, NEXT_STEP, RESOURCE, WORKLOAD
from panels import Figure, Label, graph, note, stat, table
from queries import (
    NOTEWORTHY,
    OWNER_LABELS,
    agents,
    firing,
    harmful,
    lost_ports,
    named,
    opens_left,
    peak_or_use,
    relabel,
    unintended,
    with_cause,
    zero_if_recording,
)
from scales import COUNT, FAULTS, FULLNESS, OPENS_LEFT, SEVERITY, Json

UAR = "A UAR is a doorbell page of the adapter; each open of an mlx4 or mlx5 device takes at least one."
OMNI_PATH = "Omni-Path's contexts are left out, because a job that fills the node takes them all by design."
OWN_LIMITS = "its rdma cgroup, locked memory (ulimit -l), open files and memory mappings"
PINNED = (
    "It is not all the host's: GPU memory that is registered through a peer-memory module counts too, "
    "once for each registration."
)
NO_FAILURE = "No failed call is on record"

_RESOURCE_KEY = "job, instance, device, resource"


def next_steps(first: str) -> Json:
    return note(f"{first} Each alert has a section in the runbook, `/usr/share/doc/verbscope/alerts.md`.")


def alerts_stat(scope: str) -> Json:
    serious = firing(f'{scope}, severity!="info"')
    return stat(
        "Firing alerts",
        "Warnings and critical alerts of verbscope's rules. "
        "It stays 0 if this Prometheus does not have the rules.",
        FAULTS,
        f"count(group without (severity) ({serious})) or 0 * count({agents(scope)})",
    )


def failures_stat(scope: str) -> Json:
    return stat(
        "Failed calls",
        "RDMA calls that failed in the last 15 minutes because something ran out, and connections whose "
        "process died of their failure. Unknown where the agent cannot load its BPF program.",
        FAULTS,
        f"sum({harmful(scope)}) or {zero_if_recording(scope)}",
    )


def fullest_stat(ratios: str) -> Json:
    return stat(
        "Fullest limit",
        f"The highest use of any limit of any device in the last five minutes. {OMNI_PATH}",
        FULLNESS,
        f"max({ratios})",
    )


def opens_stat(scope: str) -> Json:
    return stat(
        "Opens left",
        f"How many more times the tightest device can be opened now. {OMNI_PATH}",
        OPENS_LEFT,
        f"min({unintended(opens_left(scope), scope)})",
    )


def ports_stat(scope: str) -> Json:
    return stat(
        "Ports lost",
        "Ports that are down, and were active at the start of the time range or have a firing alert. "
        "Unused ports do not count, and a VF's only by its alert.",
        FAULTS,
        f"count({lost_ports(scope)}) or 0 * count(verbscope_port_active{{{scope}}})",
    )


def collectors_stat(scope: str) -> Json:
    return stat(
        "Read errors",
        "Sources (collectors) that an agent cannot read. Their figures are missing, not zero.",
        FAULTS,
        f"sum(1 - verbscope_collector_success{{{scope}}})",
    )


def alerts_table(scope: str, *where: Label) -> Json:
    ranked = " or ".join(
        f"{rank} * " + firing(f'{scope}, severity="{severity}"') for rank, severity in SEVERITY.words.items()
    )
    # Of a warning and a critical alert on one thing, only the critical one gets a row.
    worst = (
        f"max by (alertname, instance, device, owner) ({named(f'topk(50, {ranked} or 2 * {firing(scope)})')})"
    )
    return table(
        "Alerts",
        "Up to 50 firing alerts, the most severe first. The runbook has a section for each, under Verbscope "
        "and the name shown here.",
        Figure("Severity", SEVERITY, relabel(worst, "alertname", "$1", "alertname", "Verbscope(.*)"), 95),
        Label("alertname", "Alert"),
        *where,
        DEVICE,
        Label("owner", "Workload", 180),
        empty="No alert is firing",
    )


def failures_by(labels: str, failures: str, operator: str = "sum") -> str:
    """Groups failed calls for a table that ends with FAILURE_COLUMNS."""
    failures = relabel(with_cause(failures), "step", "$1", "cause", "(.*)")
    return f"{operator} by ({labels}, device, resource, errno, cause, step) ({failures})"


FAILURE_COLUMNS = (
    DEVICE,
    replace(RESOURCE, title="Asked for"),
    Label("errno", "Error", 90),
    CAUSE,
    NEXT_STEP,
)


def failures_table(failures: str, *where: Label) -> Json:
    counts = failures_by(f"instance, {OWNER_LABELS}", named(failures))
    return table(
        "Calls that failed in the last 15 minutes",
        "The workload is the one that was refused; at a device's limit, another may hold the most. "
        f"{UAR} On the node, `verbscope why` gives the call, the figures and the exact fix.",
        Figure("Calls", COUNT, counts, 80),
        *where,
        WORKLOAD,
        *FAILURE_COLUMNS,
        empty=NO_FAILURE,
    )


def failures_graph(failures: str) -> Json:
    by_cause = f"sum by (cause) ({with_cause(failures)})"
    for cause, (name, _) in CAUSES.items():
        by_cause = relabel(by_cause, "cause", name, "cause", cause)
    return graph(
        "Failures by cause",
        "Failed calls and work requests, also those that a program survived. Each counts for 15 minutes.",
        COUNT,
        {"{{cause}}": by_cause},
        stacked=True,
        step="1m",
        empty=NO_FAILURE,
    )


def ports_graph(scope: str, legend: str, most: int = 20) -> Json:
    """It reads only series that exist while something is wrong, and so costs little on a large fleet."""
    troubles = [
        f"verbscope_device_recent_events{{{scope}}}",
        relabel(f"verbscope_port_outage{{{scope}}}", "change", "down"),
        relabel(f"verbscope_device_fault{{{scope}}}", "change", "out of order"),
    ]
    query = " or ".join(f"max by (instance, device, port, change) ({trouble})" for trouble in troubles)
    words = {
        "link_down": "lost link",
        "device_removed": "removed",
        "firmware_fault": "firmware fault",
        "transport_errors": "errors",
    }
    for change, word in words.items():
        query = relabel(query, "change", word, "change", change)
    query = relabel(query, "port", "/$1", "port", "(.+)")
    return graph(
        "Ports and adapters over time",
        "A port that is down, or an adapter that is out of order, shows for as long as that lasts. "
        "Each loss of a link, removal, firmware fault and rise of the error counters counts for 15 minutes.",
        COUNT,
        {legend + "{{device}}{{port}} {{change}}": f"topk({most}, {query})"},
        stacked=True,
        step="1m",
        empty="No trouble is on record",
    )


def _as_label(name: str, figures: str, *kept: str) -> str:
    """Moves each figure into the label `name`, and leaves 1 as the value."""
    return f'count_values by ({", ".join([_RESOURCE_KEY, *kept])}) ("{name}", {figures})'


def device_limits_table(title: str, description: str, ratios: str, scope: str, *where: Label) -> Json:
    """The rows of `ratios`, each with its figures, its limit's basis and its largest holder.

    It is one query, with the other columns as labels. Several would each choose differently among equally
    full devices.
    """
    limit = f"verbscope_device_limit{{{scope}}}"
    owners = named(f"verbscope_owner_used{{{scope}}}")
    largest = f"topk by ({_RESOURCE_KEY}) (1, sum by ({_RESOURCE_KEY}, {OWNER_LABELS}) ({owners}))"
    details = {
        "peak": _as_label("peak", peak_or_use(scope)),
        "now": _as_label("now", f"verbscope_device_used{{{scope}}}"),
        "limit": _as_label("limit", limit),
        "basis": f"verbscope_device_limit_info{{{scope}}}",
        f"held, {OWNER_LABELS}": _as_label("held", largest, OWNER_LABELS),
    }
    # A row stays though a detail is missing, such as the holder of a peak that is over.
    filler = f"group by ({_RESOURCE_KEY}) ({limit})"
    query = f"({ratios})"
    for labels, detail in details.items():
        query += f" * on ({_RESOURCE_KEY}) group_left ({labels}) ({detail} or on ({_RESOURCE_KEY}) {filler})"
    return table(
        title,
        f"{description} Fullness goes by the peak of the last five minutes, "
        "so a burst that is over still shows. "
        f"{UAR} A limit that is derived from the size of the PCI BAR is an upper bound on mlx5.",
        Figure("Full at peak", FULLNESS, f'label_join({query}, "use", " of ", "peak", "limit")', 150),
        *where,
        DEVICE,
        RESOURCE,
        Label("use", "Peak, 5 min", 150),
        Label("now", "Now", 80),
        BASIS,
        replace(WORKLOAD, title="Largest holder now"),
        Label("held", "It holds", 80),
        empty=f"No known limit is {NOTEWORTHY:.0%} full",
    )


def own_limits_table(title: str, description: str, scope: str, most: int, *where: Label) -> Json:
    ratios = named(f"topk({most}, verbscope_owner_wall_ratio{{{scope}}} >= {NOTEWORTHY})")
    return table(
        title,
        f"{description} A workload's own limits are {OWN_LIMITS}. Each figure is for its tightest process.",
        Figure("Full", FULLNESS, f"max by (instance, {OWNER_LABELS}, wall, device) ({ratios})", 150),
        *where,
        WORKLOAD,
        LIMIT,
        DEVICE,
        empty=f"No known limit is {NOTEWORTHY:.0%} full",
    )
