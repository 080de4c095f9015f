"""The node dashboard: one node's devices, and who holds them."""

from board import dashboard, label_variable, many_or_all
from panels import BYTES, COUNT, FULLNESS, Json, Scale, graph, table
from queries import fullness, unintended_fullness, with_workload, with_workload_link

NODE = 'instance="$instance"'
DEVICES = f'{NODE}, device=~"$device"'


def _now() -> list[Json]:
    # A table of its own: a join would repeat the figures of an owner that has two users.
    users = f"verbscope_owner_info{{{NODE}}}"
    return [
        table(
            "Use against limit",
            "Each resource whose limit is known, recent peaks included. "
            "On Omni-Path, a job that fills the node takes every context by design.",
            FULLNESS,
            fullness(DEVICES),
            columns=["device", "resource"],
            value="Full",
        ),
        table(
            "Owners' own walls",
            "How full each limit of each workload is, for its tightest process.",
            FULLNESS,
            with_workload_link(f"verbscope_owner_wall_ratio{{{NODE}}}"),
            columns=["pod_namespace", "kind", "workload", "wall", "device"],
            value="Full",
        ),
        table(
            "Users",
            "Whom each workload's processes run as. An agent in a container usually knows only the uid.",
            COUNT,
            f"count by (pod_namespace, kind, workload, user) ({with_workload_link(users)})",
            columns=["user", "pod_namespace", "kind", "workload"],
            value=None,
            ascending=True,
        ),
    ]


def _room() -> list[Json]:
    return [
        graph(
            "Fullest resource",
            "For each device, the highest use of any known limit, recent peaks included. "
            "Omni-Path's contexts are left out.",
            FULLNESS,
            {"{{device}}": f"max by (device) ({unintended_fullness(DEVICES)})"},
        ),
        graph(
            "Opens left",
            "How many more contexts with one QP each would work. On mlx5 this is an estimate: "
            "the device may refuse a little sooner, and an idle one without write combining "
            "takes twice as many.",
            COUNT,
            {"{{device}}": f'verbscope_device_headroom{{{DEVICES}, resource="context"}}'},
        ),
        graph(
            "QPs left",
            "The device's QP limit less what is in use.",
            COUNT,
            {"{{device}}": f'verbscope_device_headroom{{{DEVICES}, resource="qp"}}'},
        ),
    ]


def _by_owner(title: str, description: str, scale: Scale, series: str) -> Json:
    query = f"sum by (pod_namespace, workload) ({with_workload(series)})"
    return graph(title, description, scale, {"{{pod_namespace}} {{workload}}": query}, stacked=True)


def _resource(resource: str, title: str, meaning: str) -> list[Json]:
    selector = f'{{{DEVICES}, resource="{resource}"}}'
    return [
        graph(
            title,
            f"{meaning} The peak is the most in five minutes, looked at every second.",
            COUNT,
            {
                "{{device}}": f"verbscope_device_used{selector}",
                "{{device}} peak": f"verbscope_device_used_peak{selector}",
                "{{device}} limit": f"verbscope_device_limit{selector}",
            },
        ),
        _by_owner(
            f"{title} by owner",
            "Summed over the chosen devices. The parts add up to the devices' use. "
            "A kernel module shows by its name, and the rest of the kernel as kernel.",
            COUNT,
            f"verbscope_owner_used{selector}",
        ),
    ]


def _memory() -> list[Json]:
    return [
        graph(
            "Queue memory",
            "Host memory in QP and CQ buffers, DEVX ones included. SRQs count as QPs. "
            "A figure that cannot be told is absent.",
            BYTES,
            {"{{device}} {{queue}}": f"verbscope_device_buffer_bytes{{{DEVICES}}}"},
            stacked=True,
        ),
        _by_owner(
            "Queue memory by owner",
            "In an all-to-all job this grows with the square of the ranks.",
            BYTES,
            f"verbscope_owner_buffer_bytes{{{DEVICES}}}",
        ),
        _by_owner(
            "Registered memory by owner",
            "Summed lengths of memory regions, GPU memory included.",
            BYTES,
            f"verbscope_owner_registered_bytes{{{DEVICES}}}",
        ),
        graph(
            "Firmware memory",
            "Host memory that the driver has given to mlx5 firmware; no cgroup is charged for it. "
            "A PF's includes that for its VFs, so the lines do not add up.",
            BYTES,
            {"{{device}}": f"verbscope_device_firmware_memory_bytes{{{DEVICES}}}"},
        ),
    ]


def _contexts() -> list[Json]:
    return [
        _by_owner(
            "Contexts by owner",
            "Opens of the chosen devices.",
            COUNT,
            f'verbscope_owner_used{{{DEVICES}, resource="context"}}',
        ),
        _by_owner(
            "Idle contexts by owner",
            "Contexts with no QP, CQ or MR. Each still takes a UAR.",
            COUNT,
            f"verbscope_owner_idle_contexts{{{DEVICES}}}",
        ),
        graph(
            "Firmware refusals",
            "Allocations that the firmware refuses for lack of room, by the second. Only mlx5 counts them.",
            Scale("ops"),
            {
                "{{device}} {{resource}}": (
                    f"rate(verbscope_device_refusals_total{{{DEVICES}}}[$__rate_interval])"
                )
            },
        ),
    ]


def _inventory() -> list[Json]:
    return [
        table(
            "Devices",
            "What the node's devices are.",
            COUNT,
            f"verbscope_device_info{{{DEVICES}}}",
            columns=["device", "driver", "model", "firmware", "function", "pci_address"],
            value=None,
            ascending=True,
        ),
        table(
            "Collectors",
            "1 if the agent could read the source. With 0, some figures above are missing.",
            COUNT,
            f"verbscope_collector_success{{{NODE}}}",
            columns=["collector"],
            value="Success",
            ascending=True,
        ),
    ]


def build() -> Json:
    return dashboard(
        "node",
        "How full one node's RDMA devices are, and who holds them.",
        [
            label_variable("instance", "instance", "verbscope_build_info"),
            many_or_all("device", "device", f"verbscope_device_info{{{NODE}}}"),
        ],
        [
            _now(),
            _room(),
            _resource("uar", "UARs", "Doorbell pages, which limit opens on mlx4 and mlx5."),
            _resource("qp", "QPs", "Queue pairs."),
            _resource("mr", "MRs", "Memory regions."),
            _contexts(),
            _memory(),
            _inventory(),
        ],
    )
