"""The workload dashboard: one pod, set of pods, batch job or service, across nodes.

It is often opened after the workload has died, so its first screen covers the whole time range.
"""

import common
from board import Line, Section, dashboard, hidden_list, many_or_all, menu, sized
from columns import LIMITS, NODE
from common import OMNI_PATH, OWN_LIMITS, UAR
from panels import Figure, Label, graph, stat, table
from queries import NOTEWORTHY, fullness, fullness_in_step, harmful, relabel, unintended
from scales import BYTES, COUNT, FAULTS, FULLNESS, MOMENT, Json, Scale

# The labels that can name a workload, in the order of the menu.
KINDS = {
    "pod_name": "Pod",
    "slurm_job_id": "Slurm job",
    "batch_job_id": "Other batch job",
    "unit": "systemd unit",
    "comm": "Program or kernel module",
    "pod_uid": "Pod by UID",
    "scope": "Scope",
}
IN_NAMESPACE = 'pod_namespace=~"$namespace"'
# With nothing to choose, $workload is empty, and would alone match every series that lacks the label.
OWNER = f'{IN_NAMESPACE}, $kind=~"$workload", $kind!=""'
ITS_NODES = 'instance=~"$nodes"'
ITS_DEVICES = f'{ITS_NODES}, device=~"$devices"'
PROCESSES = f"verbscope_owner_processes{{{OWNER}}}"
FAILURES = f"verbscope_owner_recent_failures{{{OWNER}}}"
OWN_RATIOS = f"verbscope_owner_wall_ratio{{{OWNER}}}"


def _used(resource: str) -> str:
    return f'verbscope_owner_used{{{OWNER}, resource="{resource}"}}'


def _on_its_devices(ratios: str) -> str:
    # A job that dies at once is in no sample. Only its failure says which device was full.
    refused = f'verbscope_owner_recent_failures{{{OWNER}, wall=~"uar|device"}}'
    return f"{ratios} and on (instance, device) ({_used('context')} or {refused})"


def _most(query: str, step: str = "30s") -> str:
    return f"max_over_time(({query})[$__range:{step}])"


def _summary() -> list[Line]:
    present = f"{PROCESSES} or {FAILURES}"
    failed = f"sum({_most(harmful(OWNER))})"
    recorded = f"0 * count(last_over_time(verbscope_failures_dropped_total{{{ITS_NODES}}}[$__range]))"
    devices = _on_its_devices(unintended(fullness(ITS_DEVICES), ITS_DEVICES))
    # A node that has gone silent says nothing of whether the workload has ended.
    ended = f"0 * count(verbscope_collector_success{{{ITS_NODES}}})"
    stats = [
        stat(
            "Processes now",
            "Its processes that have an RDMA device open.",
            Scale("locale", words={0: "none"}),
            f"sum({PROCESSES}) or {ended}",
        ),
        stat(
            "Failed calls",
            "Its RDMA calls that failed in the time range because something ran out, and the connections "
            "that it died of. "
            "Failures that go on for more than 15 minutes are undercounted.",
            FAULTS,
            f"{failed} or {recorded}",
        ),
        stat(
            "Fullest device",
            f"The highest use, by anyone, of a device that it had open or was refused by. {OMNI_PATH}",
            FULLNESS,
            _most(f"max({devices})", "1m"),
        ),
        stat(
            "Fullest own limit",
            f"How near it came in the time range to a limit of its own: {OWN_LIMITS}.",
            FULLNESS,
            f"max(max_over_time({OWN_RATIOS}[$__range]))",
        ),
        stat(
            "Nodes",
            "Nodes on which it used RDMA in the time range.",
            COUNT,
            f"count({_most(f'group by (instance) ({present})')})",
        ),
        stat(
            "Most queue pairs",
            "The most QPs that it held at once in the time range, on all nodes together.",
            COUNT,
            _most(f"sum({_used('qp')})"),
        ),
    ]
    steps = "On its node, `verbscope why --job ID` or `--pod NAMESPACE/NAME` gives the call and the fix."
    return [stats, [common.next_steps(steps)]]


def _naming_the_holder(rows: str) -> str:
    """Where another may hold the limit, the step to take names the one that held the most at the time."""
    key = "instance, device, resource, cause"
    seen = f"last_over_time(verbscope_owner_failure_holder{{{OWNER}}}[$__range])"
    largest = f"topk by ({key}) (1, max by ({key}, holder) ({relabel(seen, 'cause', '$1', 'wall', '(.*)')}))"
    holders = f"group by ({key}, holder) ({largest}) or on ({key}) group by ({key}) ({rows})"
    joined = f"{rows} * on ({key}) group_left (holder) ({holders})"
    return relabel(joined, "step", "$1 held the most", "holder", "(.+)")


def _failures() -> Json:
    # timestamp() gives seconds, and Grafana wants milliseconds.
    seen = common.failures_by("instance", f"timestamp({FAILURES})", "min")
    return table(
        "Why its calls failed",
        "Its failed calls and work requests in the time range, also after it has ended. "
        f"A job that is refused mostly dies of it. {UAR}",
        Figure(
            "First seen", MOMENT, _naming_the_holder(f"1000 * min_over_time(({seen})[$__range:30s])"), 165
        ),
        Figure("Calls", COUNT, _naming_the_holder(_most(common.failures_by("instance", FAILURES))), 70),
        NODE,
        *common.FAILURE_COLUMNS,
        ascending=True,
        empty=common.NO_FAILURE,
    )


def _history() -> Line:
    ratios = _on_its_devices(unintended(fullness_in_step(ITS_DEVICES), ITS_DEVICES))
    own = f"max by (wall) (max_over_time({OWN_RATIOS}[$__rate_interval]))"
    for limit, (name, _) in LIMITS.items():
        own = relabel(own, "wall", name, "wall", limit)
    return [
        graph(
            "Its devices over time",
            "The fullest resource, by anyone's use, of the devices that it had open, and for 15 minutes of "
            f"one that refused it for being full. {OMNI_PATH}",
            FULLNESS,
            {"{{instance}}": f"max by (instance) ({ratios})"},
            step="1m",
        ),
        graph(
            "Its own limits over time",
            f"These are {OWN_LIMITS}, each on the node where it is tightest.",
            FULLNESS,
            {"{{wall}}": own},
        ),
    ]


def _by_node(title: str, description: str, scale: Scale, series: str) -> Json:
    return graph(title, description, scale, {"{{instance}}": f"sum by (instance) ({series})"})


def _objects() -> Section:
    per_process = graph(
        "Contexts in one process",
        "The most opens that one of its processes has of one device.",
        COUNT,
        {"most": f"max(verbscope_owner_contexts_per_process{{{OWNER}}})"},
    )
    seen = f"last_over_time(verbscope_owner_info{{{OWNER}}}[$__range])"
    users = table(
        "Users",
        "Whom its processes ran as in the time range, and on how many nodes. "
        "An agent in a container usually knows only the uid.",
        Figure("Nodes", COUNT, f"count by (user) (group by (user, instance) ({seen}))"),
        Label("user", "User"),
    )
    lines = [
        [
            _by_node("Contexts", "Its opens of devices.", COUNT, _used("context")),
            _by_node("Doorbell pages (UARs)", UAR, COUNT, _used("uar")),
        ],
        [
            _by_node("Queue pairs", "Its QPs.", COUNT, _used("qp")),
            _by_node("Memory regions", "Its MRs.", COUNT, _used("mr")),
        ],
        [per_process, users],
    ]
    return Section("What it held, by node", lines)


def _now() -> Section:
    devices = common.device_limits_table(
        "The devices that it shares",
        "How full the devices that it has open are, by anyone's use.",
        f"topk(50, {_on_its_devices(f'{fullness(ITS_DEVICES)} >= {NOTEWORTHY}')})",
        ITS_DEVICES,
        NODE,
    )
    own = common.own_limits_table("Its own limits", "Those that are at least 1% full.", OWNER, 50, NODE)
    return Section("Its limits now", [[devices], [own]], collapsed=True)


def _memory() -> Section:
    meanings = {
        "buffer": ("Queue memory", "Host memory in the buffers of its queue pairs and completion queues."),
        "registered": ("Registered memory", "Summed lengths of its memory regions."),
        "pinned": ("Pinned memory", f"What counts against its limits on locked memory. {common.PINNED}"),
    }
    graphs = [
        _by_node(title, description, BYTES, f"verbscope_owner_{name}_bytes{{{OWNER}}}")
        for name, (title, description) in meanings.items()
    ]
    return Section("Memory, by node", [graphs[:2], graphs[2:]], collapsed=True)


def _kinds() -> Json:
    """The kinds that run now come first, so that a Slurm cluster opens on its jobs.

    The others stay in the menu, because the only job of a kind may have died.
    """
    ranked = []
    for place, (kind, title) in enumerate(KINDS.items()):
        running = f'group(verbscope_owner_processes{{{kind}!=""}})'
        rank = f"{place} * {running} or vector({len(KINDS) + place})"
        ranked.append(relabel(rank, "option", f"{kind}={title}"))
    query = f"query_result(sort({' or '.join(ranked)}))"
    return menu("kind", "Kind", query, regex='/option="(?<value>[a-z_]+)=(?<text>[^"]+)"/', sort=0)


def _values(label: str, scope: str, metrics: str) -> str:
    return f'label_values({{__name__=~"verbscope_owner_({metrics})", {scope}}}, {label})'


def build() -> Json:
    # A job that died at once has only failures, and a kernel module has no process.
    anything = "processes|used|recent_failures"
    return dashboard(
        "workload",
        "Why one pod, set of pods, batch job or service failed, and what it holds across nodes.",
        variables=[
            _kinds(),
            many_or_all(
                "namespace", "Namespace", _values("pod_namespace", 'scope!=""', "processes|recent_failures")
            ),
            menu(
                "workload", "Workload", _values("$kind", f'{IN_NAMESPACE}, $kind!=""', anything), multi=True
            ),
            hidden_list("nodes", _values("instance", OWNER, anything)),
            hidden_list("devices", _values("device", OWNER, anything)),
        ],
        summary=[
            *_summary(),
            [sized(_failures(), height=5)],
            _history(),
            [common.failures_graph(FAILURES), common.ports_graph(ITS_DEVICES, "{{instance}} ")],
        ],
        sections=[_objects(), _now(), _memory()],
    )
