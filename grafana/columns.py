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
}
LIMIT = Label("wall", "Limit", 175, {limit: name for limit, (name, _) in LIMITS.items()})

# The same by the label `cause`. One of a later release shows as it is.
CAUSES = LIMITS | {
    "gid_index": ("Wrong GID index", "Set the index that verbscope why gives"),
    "peer_gid": ("Peer's GID is unusable", "Set the GID index on the peer"),
    "no_route": ("No route to the peer", "Check the port's routes"),
    "peer_unreachable": ("Peer is unreachable", "Check the peer's port and address"),
    "link_down": ("Own link was down", "Check the cable and the switch port"),
    "mtu": ("MTU is too large", "Use one MTU at both ends"),
    "retries_exceeded": ("Peer went silent", "Look at the peer's node first"),
    "receiver_not_ready": ("Peer was not ready", "Have the peer post its receives"),
    "remote_error": ("Refused by the peer", "Check the remote key and length"),
    "local_error": ("Bad work request", "Check the local key and length"),
    "rejected": ("Peer rejected it", "Check that the peer listens"),
    "address_in_use": ("Port is taken", "Use another port of rdma_cm"),
    "device_removed": ("Device was removed", "Read dmesg on the node"),
    "firmware_fault": ("Firmware stopped", "Drain the node"),
    "gpu_memory": ("GPU memory", "Check nvidia-peermem and BAR1"),
    "no_device": ("It got no device", "Give it device files and a provider"),
    "none": ("Not known", "Run verbscope why on the node"),
}
CAUSE = Label("cause", "Cause", 175, {cause: name for cause, (name, _) in CAUSES.items()})
NEXT_STEP = Label("step", "What to do", 280, {cause: step for cause, (_, step) in CAUSES.items()})
