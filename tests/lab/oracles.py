"""What is true in the guest, from sources other than the agent."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Collection
from typing import Any

from tests.lab.acts import AS_NOBODY
from tests.lab.harness import Guest, Metrics, Process, Server, hog

MIB = 1 << 20
RDMA_NAMES = {
    "context": "ctx",
    "pd": "pd",
    "cq": "cq",
    "qp": "qp",
    "srq": "srq",
    "mr": "mr",
    "cm_id": "cm_id",
}


def whole_pages(guest: Guest, size: int) -> int:
    return -(-size // guest.page_bytes) * guest.page_bytes


def rdma_summary(guest: Guest, wrapper: str = "") -> dict[str, dict[str, int]]:
    """`rdma resource` by device, under the agent's names for resources. Linux 5.10 counts no SRQs."""
    rows = json.loads(guest.run(f"{wrapper} rdma -j resource show"))
    return {
        row["ifname"]: {ours: row[theirs] for ours, theirs in RDMA_NAMES.items() if theirs in row}
        for row in rows
    }


def rdma_rows(guest: Guest, resource: str, device: str, wrapper: str = "") -> list[dict[str, Any]]:
    rows = json.loads(guest.run(f"{wrapper} rdma -j resource show {RDMA_NAMES[resource]}"))
    return [row for row in rows if row.get("ifname") == device]


def rdma_by_comm(guest: Guest, device: str, wrapper: str = "") -> dict[str, dict[str, int]]:
    """What `rdma resource` says that processes hold, by resource and then by name."""
    held = {}
    for resource in RDMA_NAMES:
        # Not from the rows' "comm", which `rdma` overwrites for an SRQ that has QPs.
        pids = [row["pid"] for row in rdma_rows(guest, resource, device, wrapper) if "pid" in row]
        held[resource] = dict(Counter(guest.read(f"/proc/{pid}/comm").strip() for pid in pids))
    return held


def verbs_limits(guest: Guest, device: str) -> dict[str, int]:
    found = re.findall(r"\bmax_(pd|cq|qp|srq|mr):\s+(\d+)", guest.run(f"ibv_devinfo -v -d {device}"))
    return {resource: int(limit) for resource, limit in found}


def pinned_bytes(guest: Guest, pid: int) -> int:
    return Process(guest, pid).memory_bytes("VmPin")


def mapped_bytes(guest: Guest, pid: int) -> int:
    """What a process has mapped from uverbs nodes. On Soft-RoCE those are its queues."""
    lines = [line for line in guest.read(f"/proc/{pid}/maps").splitlines() if "/uverbs" in line]
    spans = [line.split()[0].split("-") for line in lines]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def growth(before: dict[str, int], after: dict[str, int]) -> dict[str, int]:
    """The lines of a ledger that changed, and by how much."""
    return {
        name: value - before.get(name, 0) for name, value in after.items() if value != before.get(name, 0)
    }


def queue_bytes(guest: Guest, grown: dict[str, int], queue: str) -> int:
    """The memory of queues of one size that a ledger gained, each in whole pages."""
    count = grown[f"{queue}s"]
    return count * whole_pages(guest, grown[f"{queue}_bytes"] // count)


def queue_figures(metrics: Metrics, **owner: str) -> dict[str, float]:
    """An owner's queues under the ledger's names, with the SRQs' bytes among the QPs'. 0 has no series."""
    used = metrics.by("resource", "owner_used", **owner)
    sizes = metrics.by("queue", "owner_buffer_bytes", **owner)
    counts = {f"{queue}s": used[queue] for queue in ("qp", "cq", "srq") if queue in used}
    return counts | {f"{queue}_bytes": size for queue, size in sizes.items()}


def ledger_figures(gained: dict[str, int], owners: int = 1) -> dict[str, float]:
    """The same from what a ledger gained, for one of so many like owners."""
    figures = {name: gained.get(name, 0) for name in ("qps", "cqs", "srqs", "qp_bytes", "cq_bytes")}
    figures["qp_bytes"] += gained.get("srq_bytes", 0)
    return {name: value / owners for name, value in figures.items() if value}


def assert_right_or_absent(got: dict[str, float], truth: dict[str, float], present: Collection[str]) -> None:
    """Counts must be exact, and bytes within 2%."""
    assert set(present) <= set(got) <= set(truth), (got, truth)
    for name, value in got.items():
        assert abs(value - truth[name]) <= (0.02 * truth[name] if name.endswith("bytes") else 0), (
            name,
            got,
            truth,
        )


def firmware_commands(grown: dict[str, int], prefix: str = "") -> dict[str, int]:
    return {name: count for name, count in grown.items() if name.startswith(f"command.{prefix}")}


def assert_parts_add_up(metrics: Metrics) -> None:
    """Holds even while processes come and go. Where they do not, `assert_attributed` says more."""
    assert metrics.select("device_used")
    if metrics.total("device_used", resource="context"):
        assert metrics.total("owner_used", resource="context", scope="process"), "no holder is named"
    for figure in ("used", "buffer_bytes", "registered_bytes"):
        for labels, whole in metrics.select(f"device_{figure}"):
            assert metrics.total(f"owner_{figure}", **labels) == whole, (figure, labels)


def assert_attributed(metrics: Metrics, unknown: Collection[tuple[str, str]] = ()) -> None:
    """The parts add up, and only these pairs of a device and a resource have a part with no owner.

    `unknown` is the remainder, so the sums alone would hold even if everything went to it.
    """
    assert_parts_add_up(metrics)
    ownerless = metrics.select("owner_used", scope="unknown")
    assert {(labels["device"], labels["resource"]) for labels, value in ownerless if value} == set(unknown)


def assert_clean_exposition(text: str) -> None:
    check = subprocess.run(["promtool", "check", "metrics"], input=text.encode(), capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")
    # promtool lets duplicates pass, and Prometheus drops them silently.
    identities = [(name, *sorted(labels.items())) for name, labels, _ in Metrics(text).series]
    assert len(identities) == len(set(identities))


def bpf_descriptors(guest: Guest, pid: int) -> int:
    """The BPF programs, maps and links that a process holds. Its other descriptors come and go meanwhile."""
    return guest.run(f"test -d /proc/{pid}; readlink /proc/{pid}/fd/* || true").count("anon_inode:bpf")


def assert_works_without_bpf(server: Server, reason: str) -> None:
    """The missing BPF is no fault, it is logged once, and `why` gives the reason. The guest has rxe0."""
    guest = server.process.guest
    hog(guest, "-n healthy -q 7")
    metrics = server.wait_for("owner_used", 7, resource="qp", comm="healthy")
    assert bpf_descriptors(guest, server.process.pid) == 0
    assert metrics.get("failures_dropped_total") is None
    assert metrics.by("cause", "collector_problems", collector="failures") == {"unavailable": 1}
    assert metrics.get("collector_success", collector="failures") == 1
    assert metrics.by("cause", "collector_problems", collector="objects") == {"unavailable": 1}
    assert metrics.get("collector_success", collector="objects") == 1
    for collector in ("failures", "objects"):
        start = f'msg="The {collector} collector '
        lines = [line for line in server.log().splitlines() if start in line and reason in line]
        assert ["level=info" in line for line in lines] == [True], server.log()

    answer = guest.attempt(f"{AS_NOBODY} verbscope why")
    assert answer.status == 3, answer
    assert reason in answer.stdout
