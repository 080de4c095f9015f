"""The node dashboard: one node's devices, and who holds them."""

import common
import node_health
from board import Line, Section, dashboard, many_or_all, menu, sized
from columns import DEVICE, WORKLOAD
from common import OMNI_PATH, UAR
from node_health import DEVICES, NODE
from panels import DATASOURCE, Figure, Label, graph, stat, table
from queries import (
    NOTEWORTHY,
    OWNER_KINDS,
    OWNER_LABELS,
    firing,
    fullness,
    fullness_in_step,
    named,
    opens_left,
    peak_in_step,
    reporting,
    silent,
    unintended,
)
from scales import BYTES, COUNT, FAULTS, FULLNESS, Json, Scale

REFUSALS = f"round(increase(verbscope_device_refusals_total{{{DEVICES}}}[10m]))"


def _summary() -> list[Line]:
    stats = [
        stat(
            "Agent",
            "Silent if the agent is down or has no fresh figures. The graphs still show the past.",
            Scale("locale", FAULTS.colors, {0: "up", 1: "silent"}),
            f"group({silent(NODE)}) or 0 * group({reporting(NODE)})",
        ),
        common.alerts_stat(NODE),
        common.failures_stat(NODE),
        stat(
            "Refusals",
            "Allocations that the firmware refused for lack of room in the last ten minutes. "
            "Only mlx5 counts them.",
            FAULTS,
            f"sum({REFUSALS})",
        ),
        common.fullest_stat(unintended(fullness(DEVICES), DEVICES)),
        common.opens_stat(DEVICES),
        common.ports_stat(DEVICES),
        common.collectors_stat(NODE),
    ]
    steps = "On this node, `verbscope status` names the processes and `verbscope why` explains failures."
    return [stats, [common.next_steps(steps)]]


def _trouble() -> Section:
    limits = common.device_limits_table(
        "Use against limit",
        "Each resource that has a known limit and is at least 1% full. "
        "On Omni-Path, a job that fills the node takes every context by design.",
        f"{fullness(DEVICES)} >= {NOTEWORTHY}",
        DEVICES,
    )
    history = graph(
        "Fullest resource",
        f"For each device, the highest use of any known limit, bursts included. {OMNI_PATH}",
        FULLNESS,
        {"{{device}}": f"max by (device) ({unintended(fullness_in_step(DEVICES), DEVICES)})"},
    )
    failures = f"verbscope_owner_recent_failures{{{NODE}}}"
    return Section(
        "What is wrong now",
        [
            [common.alerts_table(NODE), history],
            [sized(limits, height=6)],
            [sized(common.failures_table(failures), height=6)],
            [common.failures_graph(failures), common.ports_graph(DEVICES, "")],
        ],
    )


def _holders() -> Json:
    def held(matchers: str) -> str:
        return f"sum by (device, {OWNER_LABELS}) ({named(f'verbscope_owner_used{{{matchers}}}')})"

    def column(title: str, resource: str) -> Figure:
        scope = f'{DEVICES}, resource="{resource}"'
        # An owner's zeros have no series. They are known to be zeros where the device has a figure.
        zeros = f"0 * {held(DEVICES)} and on (device) verbscope_device_used{{{scope}}}"
        # Elsewhere, NaN keeps the column and shows as a dash.
        return Figure(title, COUNT, f"{held(scope)} or {zeros} or NaN * {held(DEVICES)}", 100)

    return table(
        "Who holds the devices",
        f"A context is one open of a device, a QP a queue pair and an MR a memory region. {UAR} "
        "A kernel module shows by its name, and the rest of the kernel as kernel.",
        column("Contexts", "context"),
        column("UARs", "uar"),
        column("QPs", "qp"),
        column("MRs", "mr"),
        DEVICE,
        WORKLOAD,
    )


def _workloads() -> Section:
    users = table(
        "Users",
        "Whom each workload's processes run as. An agent in a container usually knows only the uid.",
        Label("user", "User"),
        WORKLOAD,
        rows=f"group by (user, {OWNER_LABELS}) ({named(f'verbscope_owner_info{{{NODE}}}')})",
        ascending=True,
    )
    limits = common.own_limits_table("Workloads' own limits", "Those that are at least 1% full.", NODE, 100)
    return Section(
        "Workloads: jobs, pods and services", [[sized(_holders(), width=16, height=8), users], [limits]]
    )


def _by_owner(series: str) -> str:
    # Summed first, so that Prometheus names a few series at each step, and not hundreds.
    few = f"sum by (pod_namespace, {', '.join(OWNER_KINDS)}) ({series})"
    return f"sum by (owner) ({named(few)})"


def _by_workload(title: str, description: str, scale: Scale, series: str) -> Json:
    # Colours go by a line's place. Every panel that has data lists all owners, so that each keeps its colour.
    # Grafana's colours by name would do that too, but often give two owners the same.
    everyone = _by_owner(f"last_over_time(verbscope_owner_used{{{NODE}}}[$__range] @ end())")
    has_data = f"count(last_over_time({series}[$__range] @ end()))"
    query = f"{_by_owner(series)} or NaN * {everyone} and on () {has_data}"
    return graph(f"{title} by workload", description, scale, {"{{owner}}": query}, stacked=True)


def _resource(resource: str, title: str, meaning: str) -> Line:
    scope = f'{DEVICES}, resource="{resource}"'
    highest = f"max_over_time(verbscope_device_used_peak{{{scope}}}[$__range] @ end())"
    return [
        graph(
            title,
            f"{meaning} The dotted peak is the most in five minutes. "
            "The dashed limit is drawn only if a tenth of it was in use.",
            COUNT,
            {
                "{{device}} peak": peak_in_step(scope),
                "{{device}}": f"verbscope_device_used{{{scope}}}",
                # A limit far above the use would flatten that against the axis.
                "{{device}} limit": f"verbscope_device_limit{{{scope}}} <= 10 * {highest}",
            },
        ),
        _by_workload(
            title,
            "Summed over the chosen devices. The parts add up to the devices' use.",
            COUNT,
            f"verbscope_owner_used{{{scope}}}",
        ),
    ]


def _objects() -> Section:
    return Section(
        "Use over time",
        [
            _resource("uar", "Doorbell pages (UARs)", UAR),
            _resource("qp", "Queue pairs", "QPs of every type, the kernel's included."),
            _resource("mr", "Memory regions", "MRs: ranges of memory that are registered with the device."),
        ],
    )


def _room() -> Section:
    opens = graph(
        "Opens left over time",
        "How many more contexts with one QP each would work. On mlx5 this is an estimate: the device may "
        "refuse a little sooner.",
        COUNT,
        {"{{device}}": f"min_over_time({opens_left(DEVICES)}[$__rate_interval])"},
        worst="min",
    )
    qps = graph(
        "Queue pairs left",
        "The device's QP limit less what is in use.",
        COUNT,
        {"{{device}}": f'verbscope_device_headroom{{{DEVICES}, resource="qp"}}'},
        worst="min",
    )
    contexts = _by_workload(
        "Contexts",
        "Opens of the chosen devices.",
        COUNT,
        f'verbscope_owner_used{{{DEVICES}, resource="context"}}',
    )
    idle = _by_workload(
        "Idle contexts",
        "Opens with no queue or memory region. Each still takes a doorbell page (UAR).",
        COUNT,
        f"verbscope_owner_idle_contexts{{{DEVICES}}}",
    )
    failed = f"round(increase(verbscope_device_failures_total{{{DEVICES}}}[10m]))"
    failures = graph(
        "Failed calls by device",
        "Creating calls that failed for any reason in the ten minutes before, a program's probing included.",
        COUNT,
        {"{{device}} {{resource}}": f"{failed} > 0"},
        stacked=True,
        empty=common.NO_FAILURE,
    )
    refused = graph(
        "Firmware refusals",
        "Allocations that the firmware refused for lack of room in the ten minutes before. "
        "Only mlx5 counts them.",
        COUNT,
        {"{{device}} {{resource}}": f"{REFUSALS} > 0"},
        stacked=True,
    )
    return Section(
        "Room, opens and failures", [[opens, qps], [contexts, idle], [failures, refused]], collapsed=True
    )


def _memory() -> Section:
    queues = graph(
        "Queue memory",
        "Host memory in the buffers of queue pairs (qp, with shared receive queues) "
        "and completion queues (cq).",
        BYTES,
        {"{{device}} {{queue}}": f"verbscope_device_buffer_bytes{{{DEVICES}}}"},
        stacked=True,
    )
    owners_queues = _by_workload(
        "Queue memory",
        "In an all-to-all job this grows with the square of the ranks.",
        BYTES,
        f"verbscope_owner_buffer_bytes{{{DEVICES}}}",
    )
    registered = _by_workload(
        "Registered memory",
        "Summed lengths of memory regions, GPU memory included.",
        BYTES,
        f"verbscope_owner_registered_bytes{{{DEVICES}}}",
    )
    firmware = graph(
        "Firmware memory",
        "Host memory that the driver has given to mlx5 firmware; no cgroup is charged for it. "
        "A PF's includes that for its VFs, so the lines do not add up.",
        BYTES,
        {"{{device}}": f"verbscope_device_firmware_memory_bytes{{{DEVICES}}}"},
    )
    pinned = _by_workload(
        "Pinned memory",
        f"What counts against the limits on locked memory, on all devices. {common.PINNED}",
        BYTES,
        f"verbscope_owner_pinned_bytes{{{NODE}}}",
    )
    smallest = f"min by ({OWNER_LABELS}) ({named(f'verbscope_owner_memlock_limit_bytes{{{NODE}}}')})"
    memlock = table(
        "Limits on locked memory",
        "The smallest ulimit -l among each workload's processes. One without such a limit has no row.",
        Figure("May lock", BYTES, smallest, 110),
        WORKLOAD,
        ascending=True,
    )
    return Section(
        "Memory", [[queues, owners_queues], [registered, firmware], [pinned, memlock]], collapsed=True
    )


def _alert_marks() -> Json:
    return {
        "name": "Mark alerts",
        "datasource": DATASOURCE,
        # Off at first, because an alert that lasts shades every graph.
        "enable": False,
        "iconColor": "red",
        "expr": firing(NODE),
        "step": "1m",
        "titleFormat": "{{alertname}}",
        "tagKeys": "severity,device",
    }


def build() -> Json:
    return dashboard(
        "node",
        "How full one node's RDMA devices are, who holds them, and what has failed.",
        variables=[
            menu("instance", "Node", "label_values(verbscope_build_info, instance)"),
            many_or_all("device", "Device", f"label_values(verbscope_device_info{{{NODE}}}, device)"),
        ],
        summary=_summary(),
        sections=[_trouble(), _workloads(), _objects(), _room(), _memory(), *node_health.sections()],
        annotations=[_alert_marks()],
    )
