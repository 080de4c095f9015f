"""The fleet dashboard. Its queries span all nodes, so the detailed ones read only the fullest few."""

import common
from board import Line, Section, dashboard, hidden_list, many_or_all, sized, text_box
from columns import DEVICE, NODE, WORKLOAD
from common import OMNI_PATH
from panels import Figure, Label, graph, stat, table
from queries import (
    NOTEWORTHY,
    OWNER_LABELS,
    agents,
    fullness,
    fullness_in_step,
    harmful,
    lost_ports,
    named,
    noteworthy,
    opens_left,
    relabel,
    reporting,
    silent,
    unintended,
)
from scales import BYTES, COUNT, FAULTS, FULLNESS, OPENS_LEFT, Json

JOB = 'job=~"$job"'
FULLEST = f'{JOB}, instance=~"$fullest"'
ROWS = 20
LINES = 5


def _fullest_nodes() -> Json:
    """The nodes with the fullest devices, now and in the time range."""
    now = f"topk({ROWS}, max by (instance) ({unintended(fullness(JOB), JOB)}))"
    # A peak covers five minutes, so this step misses none.
    peaks = f"max_over_time(verbscope_device_used_peak{{{JOB}}}[$__range:5m])"
    ratios = unintended(f"{peaks} / verbscope_device_limit{{{JOB}}}", JOB)
    earlier = f"topk({LINES}, max by (instance) ({ratios}))"
    return hidden_list("fullest", f"query_result({now} or {earlier})", regex='/instance="([^"]+)"/')


def _summary() -> list[Line]:
    zero = f"0 * count({agents(JOB)})"
    stats = [
        stat(
            "Nodes up", "Nodes whose agent gives fresh figures.", COUNT, f"count({reporting(JOB)}) or {zero}"
        ),
        stat(
            "Silent nodes",
            "Nodes whose agent is down or has no fresh figures. "
            "The other figures here say nothing about them.",
            FAULTS,
            f"count({silent(JOB)}) or {zero}",
        ),
        common.alerts_stat(JOB),
        common.failures_stat(JOB),
        common.fullest_stat(unintended(fullness(FULLEST), FULLEST)),
        common.opens_stat(JOB),
        common.ports_stat(JOB),
        common.collectors_stat(JOB),
    ]
    steps = "Click a node or a workload. On the node, `verbscope status` and `verbscope why` give the fix."
    return [stats, [common.next_steps(steps)]]


def _node_problems() -> Json:
    where = f'label_join({lost_ports(JOB)}, "where", " port ", "device", "port")'
    problems = {
        "Silent: no fresh figures": silent(JOB),
        "Port lost": where,
        "Adapter out of order": relabel(f"verbscope_device_fault{{{JOB}}}", "where", "$1", "device", "(.*)"),
        "Collector failing": relabel(
            f"verbscope_collector_success{{{JOB}}} == 0", "where", "$1", "collector", "(.*)"
        ),
    }
    found = " or ".join(relabel(query, "problem", problem) for problem, query in problems.items())
    return table(
        "Nodes with a problem",
        "Silent agents, lost ports, adapters that have vanished or stopped, and failing collectors, "
        "up to 20 of each. They show here at once, before any alert fires.",
        NODE,
        Label("problem", "Problem", 190),
        Label("where", "Where"),
        rows=f"topk by (problem) ({ROWS}, group by (instance, problem, where) ({found}))",
        ascending=True,
        empty="No problem is known",
    )


def _trouble() -> Section:
    return Section(
        "What is wrong now",
        [
            [sized(common.alerts_table(JOB, NODE), width=14), _node_problems()],
            [sized(common.failures_table(f"topk({ROWS}, {noteworthy(JOB)})", NODE), height=6)],
        ],
    )


def _devices() -> Section:
    limits = common.device_limits_table(
        "Devices nearest a limit",
        f"The {ROWS} fullest resources in the fleet. {OMNI_PATH}",
        f"topk({ROWS}, {unintended(fullness(FULLEST), FULLEST)} >= {NOTEWORTHY})",
        FULLEST,
        NODE,
    )
    by_device = f"max by (instance, device) ({unintended(fullness_in_step(FULLEST), FULLEST)})"
    # Chosen once for the whole range; chosen at each step, the lines would come and go.
    highest = f"max_over_time(({by_device})[$__range:1m] @ end())"
    history = graph(
        "Fullest devices over time",
        f"The {LINES} devices that came nearest any limit in the time range. {OMNI_PATH}",
        FULLNESS,
        {"{{instance}} {{device}}": f"{by_device} and topk({LINES}, {highest} >= {NOTEWORTHY})"},
        step="1m",
    )
    opens = table(
        "Fewest opens left",
        f"The {ROWS} devices that can be opened the fewest more times now. {OMNI_PATH}",
        Figure("Opens left", OPENS_LEFT, f"bottomk({ROWS}, {unintended(opens_left(JOB), JOB)})", 110),
        NODE,
        DEVICE,
        ascending=True,
    )
    return Section(
        "Devices: limits that all their users share",
        [[sized(limits, height=8)], [sized(history, width=14), opens]],
    )


def _failures() -> Section:
    by_node = graph(
        "Failed calls over time",
        "The failures that raise an alert, by node. Each counts for 15 minutes.",
        COUNT,
        {"{{instance}}": f"topk({ROWS}, sum by (instance) ({harmful(JOB)}))"},
        stacked=True,
        step="1m",
        empty=common.NO_FAILURE,
    )
    addresses = table(
        "Find a peer's node",
        "The port that has the address which is typed into Peer, above. `verbscope why` gives a failed "
        "connection's peer. A LID is unique only within its subnet.",
        NODE,
        DEVICE,
        Label("port", "Port", 60),
        rows=f'group by (instance, device, port) (verbscope_port_address_info{{{JOB}, address="$peer"}})',
        ascending=True,
        empty="Type an address into Peer",
    )
    return Section(
        "Failures, ports and adapters",
        [
            [common.failures_graph(noteworthy(JOB)), common.ports_graph(JOB, "{{instance}} ")],
            [sized(by_node, width=14), addresses],
        ],
    )


def _workloads() -> Section:
    limits = common.own_limits_table(
        "Workloads nearest a limit of their own", f"The {ROWS} fullest in the fleet.", JOB, ROWS, NODE
    )
    pinned = f"sum by (instance, {OWNER_LABELS}) ({named(f'verbscope_owner_pinned_bytes{{{JOB}}}')})"
    memory = table(
        "Most pinned memory",
        f"The {ROWS} workloads that pin the most on one node, queues included. {common.PINNED}",
        Figure("Pinned", BYTES, f"topk({ROWS}, {pinned})", 110),
        NODE,
        WORKLOAD,
    )
    return Section("Workloads: jobs, pods and services", [[sized(limits, height=8)], [memory]])


def build() -> Json:
    return dashboard(
        "fleet",
        "What is wrong now, and which devices and workloads are nearest an RDMA limit.",
        variables=[
            many_or_all("job", "Scrape job", "label_values(verbscope_build_info, job)"),
            text_box("peer", "Peer"),
            _fullest_nodes(),
        ],
        summary=_summary(),
        sections=[_trouble(), _devices(), _failures(), _workloads()],
    )
