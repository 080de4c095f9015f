"""The workload dashboard: one pod, set of pods, batch job or service, across nodes."""

from board import dashboard, label_variable, many_or_all
from panels import BYTES, COUNT, FULLNESS, Json, Scale, graph, stat, table
from queries import OWNER_KINDS, fullness

IN_NAMESPACE = 'pod_namespace=~"$namespace"'
OWNER = f'{IN_NAMESPACE}, $kind=~"$workload"'
ITS_NODES = 'instance=~"$nodes"'


def _used(resource: str) -> str:
    return f'verbscope_owner_used{{{OWNER}, resource="{resource}"}}'


def _totals() -> list[Json]:
    processes = f"verbscope_owner_processes{{{OWNER}}}"
    figures = [
        ("Nodes", "Nodes on which it uses RDMA.", COUNT, f"count(sum by (instance) ({processes}))"),
        ("Processes", "Its processes that have a device open.", COUNT, f"sum({processes})"),
        ("QPs", "Its queue pairs on all nodes.", COUNT, f"sum({_used('qp')})"),
        (
            "Nearest wall",
            "How full the tightest of its own limits is, on any node.",
            FULLNESS,
            f"max(verbscope_owner_wall_ratio{{{OWNER}}})",
        ),
    ]
    return [stat(*figure) for figure in figures]


def _walls() -> list[Json]:
    its_devices = f"and on (instance, device) {_used('context')}"
    return [
        table(
            "Its own walls",
            "Its rdma cgroup, memlock, file and mapping limits, for its tightest process.",
            FULLNESS,
            f"topk(50, max by (instance, wall, device) (verbscope_owner_wall_ratio{{{OWNER}}}))",
            columns=["instance", "wall", "device"],
            value="Full",
        ),
        table(
            "The devices that it shares",
            "How full the devices that it has open are, by anyone, recent peaks included.",
            FULLNESS,
            f"topk(50, {fullness(ITS_NODES)} {its_devices})",
            columns=["instance", "device", "resource"],
            value="Full",
        ),
        table(
            "Users",
            "Whom its processes run as, and on how many nodes. "
            "An agent in a container usually knows only the uid.",
            COUNT,
            f"count by (user) (count by (user, instance) (verbscope_owner_info{{{OWNER}}}))",
            columns=["user"],
            value="Nodes",
        ),
    ]


def _by_node(title: str, description: str, scale: Scale, series: str) -> Json:
    return graph(title, description, scale, {"{{instance}}": f"sum by (instance) ({series})"})


def _objects() -> list[Json]:
    return [
        _by_node("Contexts", "Its opens of devices, by node.", COUNT, _used("context")),
        _by_node("UARs", "Its doorbell pages on mlx4 and mlx5, by node.", COUNT, _used("uar")),
        _by_node("Queue pairs", "Its QPs, by node.", COUNT, _used("qp")),
        _by_node("Memory regions", "Its MRs, by node.", COUNT, _used("mr")),
    ]


def _memory() -> list[Json]:
    meanings = {
        "buffer": ("Queue memory", "Host memory in its QP and CQ buffers, by node."),
        "registered": ("Registered memory", "Summed lengths of its MRs, by node."),
        "pinned": ("Pinned memory", "What counts against its memlock limits, by node."),
    }
    return [
        _by_node(title, description, BYTES, f"verbscope_owner_{name}_bytes{{{OWNER}}}")
        for name, (title, description) in meanings.items()
    ]


def _history() -> list[Json]:
    return [
        graph(
            "Walls over time",
            "Each of its own limits, on the node where it is tightest.",
            FULLNESS,
            {"{{wall}}": f"max by (wall) (verbscope_owner_wall_ratio{{{OWNER}}})"},
        ),
        graph(
            "Contexts in one process",
            "The most contexts that one of its processes has on one device.",
            COUNT,
            {"most": f"max(verbscope_owner_contexts_per_process{{{OWNER}}})"},
        ),
    ]


def build() -> Json:
    first = "pod_name"
    kinds = [first, *(kind for kind in reversed(OWNER_KINDS) if kind != first)]
    kind = {
        "type": "custom",
        "name": "kind",
        "query": ",".join(kinds),
        "options": [{"text": kind, "value": kind} for kind in kinds],
        "current": {"text": first, "value": first},
    }
    return dashboard(
        "workload",
        "What one pod, set of pods, batch job or service holds across nodes.",
        [
            kind,
            many_or_all("namespace", "pod_namespace", "verbscope_owner_processes"),
            label_variable("workload", "$kind", f"verbscope_owner_processes{{{IN_NAMESPACE}}}", multi=True),
            # Hidden. Its "All" lists the workload's nodes, which spares a query the rest of the fleet.
            many_or_all("nodes", "instance", f"verbscope_owner_processes{{{OWNER}}}")
            | {"allValue": None, "hide": 2},
        ],
        [_totals(), _walls(), _objects(), _memory(), _history()],
    )
