"""The fleet dashboard. Only one panel ranges over time, because every query here spans all nodes."""

from board import dashboard, many_or_all
from panels import BYTES, COUNT, FAULTS, FULLNESS, Json, graph, stat, table
from queries import unintended_fullness, with_workload_link

JOB = 'job=~"$job"'
NEAREST_OPEN_LIMIT = f"max({unintended_fullness(JOB, 'uar|context')})"


def _totals() -> list[Json]:
    return [
        stat(
            "Nodes",
            "Nodes whose agent answers.",
            COUNT,
            f"count(verbscope_build_info{{{JOB}}})",
        ),
        stat(
            "Devices",
            "RDMA devices on those nodes.",
            COUNT,
            f"count(verbscope_device_info{{{JOB}}})",
        ),
        stat(
            "Nearest the open limit",
            "The highest use of a UAR or context limit on any device, recent peaks included. "
            "Omni-Path's contexts are left out.",
            FULLNESS,
            NEAREST_OPEN_LIMIT,
        ),
        stat(
            "Refusals",
            "Allocations refused for lack of room in the last ten minutes. Only mlx5 counts them.",
            FAULTS,
            f"round(sum(increase(verbscope_device_refusals_total{{{JOB}}}[10m])))",
        ),
        stat(
            "Ports not active",
            "Ports that are down, unused ones included.",
            FAULTS,
            f"sum(1 - verbscope_port_active{{{JOB}}})",
        ),
        stat(
            "Failing collectors",
            "Sources that an agent cannot read. Their figures are missing, not zero.",
            FAULTS,
            f"sum(1 - verbscope_collector_success{{{JOB}}})",
        ),
    ]


def _nearest_limits() -> list[Json]:
    return [
        table(
            "Nearest a device limit",
            "The 20 fullest resources, recent peaks included. A limit that is unknown has no row, "
            "nor have Omni-Path's contexts.",
            FULLNESS,
            f"topk(20, {unintended_fullness(JOB)})",
            columns=["instance", "device", "resource"],
            value="Full",
        ),
        table(
            "Fewest opens left",
            "The 20 devices on which the fewest further contexts would work.",
            COUNT,
            f'bottomk(20, verbscope_device_headroom{{{JOB}, resource="context"}})',
            columns=["instance", "device"],
            value="Opens left",
            ascending=True,
        ),
    ]


def _owners() -> list[Json]:
    return [
        table(
            "Nearest a wall of their own",
            "The 20 workloads that are nearest an rdma cgroup, memlock, file or mapping limit.",
            FULLNESS,
            with_workload_link(f"topk(20, verbscope_owner_wall_ratio{{{JOB}}})"),
            columns=["instance", "pod_namespace", "kind", "workload", "wall", "device"],
            value="Full",
        ),
        table(
            "Most pinned memory",
            "The 20 workloads that pin the most host memory on one node, queues included.",
            BYTES,
            with_workload_link(f"topk(20, verbscope_owner_pinned_bytes{{{JOB}}})"),
            columns=["instance", "pod_namespace", "kind", "workload"],
            value="Pinned",
        ),
    ]


def _history() -> list[Json]:
    panel = graph(
        "Fullest device-open limit",
        "The device that was nearest its UAR or context limit. Omni-Path's contexts are left out.",
        FULLNESS,
        {"fullest": NEAREST_OPEN_LIMIT},
    )
    # A peak covers five minutes, so this step misses none.
    return [{**panel, "interval": "5m"}]


def build() -> Json:
    return dashboard(
        "fleet",
        "Which nodes, devices and workloads are nearest an RDMA limit.",
        [many_or_all("job", "job", "verbscope_build_info")],
        [_totals(), _nearest_limits(), _owners(), _history()],
    )
