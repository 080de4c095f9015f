"""4,000 processes that each use 16 devices must fit well within the memory that the chart allows."""

import json
import re
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.cli.node import SNAPSHOT
from tests.lab.harness import wait_until

PROCESSES = 4000
DEVICES = 16
PODS = 8
QPS_EACH = 5
MOST_SERVER_BYTES = 64 << 20
WITHIN_MOST_BYTES = ("prlimit", f"--data={128 << 20}")


def enlarged(snapshot):
    """The lab's snapshot with its one user of mlx5 multiplied, and with every raw count filled in."""
    device, process = snapshot["devices"][1], snapshot["processes"][1]
    holding, use = device["inventory"]["holdings"][0], process["nodes"][1]
    pids = range(100_000, 100_000 + PROCESSES)
    names = [f"mlx5_{number}" for number in range(DEVICES)]
    uids = [f"0f6c1a52-7d3e-4b8a-9c41-{pod:012x}" for pod in range(PODS)]
    paths = [f"/kubepods/burstable/pod{uid}/{pod:064x}" for pod, uid in enumerate(uids)]

    device["identity"] |= {"bar_bytes": [128 << 20], "firmware": "VERSION"}
    device["inventory"]["holdings"] = [
        holding | {"context": pid, "pid": pid, "thread": pid, "pd_users": QPS_EACH, "cq_users": 2 * QPS_EACH}
        for pid in pids
    ]
    device["firmware"]["queues"] = [
        {"pid": pid, "thread": pid, "qps": QPS_EACH, "qp_bytes": 696_320, "created_ticks": 123_456_789}
        for pid in pids
    ]
    queues = device["firmware"]["listed"] = {"cq": 4 + PROCESSES, "qp": 3 + QPS_EACH * PROCESSES}
    device["now"] = device["peak"] = {
        "doorbell_pages": 4 * PROCESSES,
        "firmware": queues | {"uar": 2 + 4 * PROCESSES},
        "tracked": queues | {"cm_id": 0, "context": PROCESSES, "mr": 0, "pd": 3 + PROCESSES, "srq": 2},
    }
    process |= {
        "may_lock_all": True,
        "pinned_bytes": 704_512 * DEVICES,
        "nodes": [use | {"device": name} for name in names],
    }
    places = [{"cgroups": [path], "rdma_cgroup": path, "memory_cgroup": path} for path in paths]
    quotas = [{"device": name, "handles": {"used": PROCESSES // PODS, "limit": PROCESSES}} for name in names]
    return snapshot | {
        "devices": [device | {"name": name} for name in names],
        "processes": [process | places[pid % PODS] | {"pid": pid} for pid in pids],
        "cgroups": [{"path": path, "rdma": quotas} for path in paths],
        "pods": [{"uid": uid, "name": f"trainer-{pod}", "namespace": "ml"} for pod, uid in enumerate(uids)],
    }


def add_census(snapshot):
    """With a census, the firmware is asked for no queue."""
    queues = {"source": "census", "qp_bytes": 696_320, "cq_bytes": 4096, "srq_bytes": 0}
    queues |= {"devx_umems": 1, "devx_umem_bytes": 4096}
    device = snapshot["devices"][0]  # The others share its lists.
    device["firmware"]["queues"].clear()
    for holding in device["inventory"]["holdings"]:
        holding["queues"] = queues
        holding["held"] = holding["held"] | {"uar": 4}


@pytest.fixture(scope="module", params=["debugfs", "census"])
def large_snapshot(request):
    snapshot = enlarged(json.loads(SNAPSHOT.read_text()))
    if request.param == "census":
        add_census(snapshot)
    return json.dumps(snapshot, separators=(",", ":"))


def save(node, text):
    (node.folder / "draft.json").write_text(text)
    (node.folder / "draft.json").replace(node.folder / "large.json")


def fetch(url):
    with urlopen(url, timeout=60) as response:
        return response.read().decode()


def peak_resident_bytes(pid):
    [kib] = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kib) * 1024


def test_it_is_served_over_many_reloads(node, large_snapshot, record_property):
    server = node.start("serve --replay large.json --web.listen-address 127.0.0.1:0")
    node.wait_for_log("Waiting for")
    [address] = re.findall(r"listening on (127\.0\.0\.1:\d+)", node.log())
    for version in range(6):
        save(node, large_snapshot.replace("VERSION", f"v{version}"))
        label = f'firmware="v{version}"'
        wait_until(lambda label=label: label in fetch(f"http://{address}/metrics"), "the next snapshot")
        assert "pod ml/trainer-0" in fetch(f"http://{address}/")

    metrics = fetch(f"http://{address}/metrics")
    assert 'verbscope_device_used{device="mlx5_15",resource="qp"} 20003\n' in metrics
    assert 'verbscope_device_buffer_bytes{device="mlx5_15",queue="qp"} 2785280000\n' in metrics
    record_property("mib", peak_resident_bytes(server.pid) >> 20)
    assert peak_resident_bytes(server.pid) < MOST_SERVER_BYTES


def test_status_lists_every_process(node, large_snapshot):
    save(node, large_snapshot)
    result = node.run("status --json --replay large.json", WITHIN_MOST_BYTES)
    assert result.returncode == 0, result.stderr
    processes = json.loads(result.stdout)["processes"]
    assert len(processes) == PROCESSES
    assert processes[-1]["devices"]["mlx5_15"]["used"]["qp"] == QPS_EACH


def test_it_is_saved_whole(node, large_snapshot):
    save(node, large_snapshot)
    result = node.run("snapshot copy.json --replay large.json", WITHIN_MOST_BYTES)
    assert result.returncode == 0, result.stderr
    copy, original = json.loads((node.folder / "copy.json").read_text()), json.loads(large_snapshot)
    assert copy["processes"][-1] == original["processes"][-1]
    assert copy["devices"][-1]["inventory"] == original["devices"][-1]["inventory"]


@pytest.mark.parametrize("repeated", ["", "[", '{"name":"a"},', '"text'])
def test_endless_input_is_refused_in_bounded_memory(node, repeated):
    script = 'line=$1; shift; { echo \'{"devices":[\'; yes "$line"; } | "$@"'
    result = node.run("status --replay /dev/stdin", ["sh", "-c", script, "sh", repeated, *WITHIN_MOST_BYTES])
    assert result.returncode == 2
    assert "is too large: the limit is 128 MiB" in result.stderr
