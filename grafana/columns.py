"""The tables' columns, and the words that stand for the metrics' label values."""

from panels import Label

NODE = Label("instance", "Node", link="/d/verbscope-node?var-instance=${__value.raw:percentencode}")
DEVICE = Label("device", "Device", 110)
WORKLOAD = Label(
    "owner",
    "Workload",
    link="/d/verbscope-workload?var-kind=${__data.fields.kind}&var-namespace=${__data.fields.namespace}"
    "&var-workload=${__data.fields.workload:percentencode}",
    link_labels=("kind", "workload", "namespace"),
)

RESOURCE = Label(
    "resource",
    "Resource",
    175,
    {
        "context": "Contexts (opens)",
        "uar": "Doorbell pages (UARs)",
        "qp": "Queue pairs",
        "cq": "Completion queues",
        "srq": "Shared receive queues",
        "mr": "Memory regions",
        "pd": "Protection domains",
        "ah": "Address handles",
        "cm_id": "rdma_cm ids",
        "other": "Other",
    },
)

BASIS = Label(
    "basis",
    "The limit is",
    155,
    {
        "reported": "reported by device",
        "derived": "derived from BAR",
        "configured": "configured",
        "observed": "seen at a refusal",
    },
)

# By the label `wall`: each limit's name, and the first thing to do about it.
LIMITS = {
    "uar": ("Doorbell pages (UARs)", "Find the device's largest holder"),
    "device": ("The device's maximum", "Find the device's largest holder"),
    "cgroup_handles": ("Cgroup's opens", "Raise hca_handle in rdma.max"),
    "cgroup_objects": ("Cgroup's objects", "Raise hca_object in rdma.max"),
    "memlock": ("Locked memory", "Raise ulimit -l (LimitMEMLOCK)"),
    "open_files": ("Open files", "Raise ulimit -n (LimitNOFILE)"),
    "map_count": ("Memory mappings", "Raise vm.max_map_count"),
    "memory": ("Free memory", "Register less, or give it more memory"),
    "none": ("No known limit", "Run verbscope why on the node"),
}
LIMIT = Label("wall", "Limit", 175, {limit: name for limit, (name, _) in LIMITS.items()})
NEXT_STEP = Label("step", "What to do", 280, {limit: step for limit, (_, step) in LIMITS.items()})
