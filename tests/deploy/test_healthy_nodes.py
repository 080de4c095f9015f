"""The rules, fed with what the agent says of healthy nodes. tests/lab/test_alerts.py adds a real MPI job."""

import json
from pathlib import Path

import pytest

from tests.cli.node import Node
from tests.lab.harness import Metrics
from tests.lab.harness.alerts import LONG_HOURS, assert_alerts

NO_DEBUGFS = "--no-collector.debugfs"


@pytest.fixture
def node(tmp_path: Path) -> Node:
    node = Node(tmp_path, [])
    node.write("proc/meminfo", "MemTotal: 528000000 kB\nMemAvailable: 500000000 kB")
    node.write("proc/sys/vm/max_map_count", 65530)
    node.write("sys/fs/cgroup/cgroup.controllers", "memory rdma")
    return node


@pytest.fixture
def sriov_node(node: Node) -> Node:
    """A working port, one that was never cabled, eight VFs that no pod has claimed, and Azure's MANA."""
    node.add_adapter("mlx5_0", "mlx5_core", "0000:0c:00.0", "15b3:101b", bar_mib=32)
    node.add_adapter("mlx5_1", "mlx5_core", "0000:29:00.0", "15b3:1021", bar_mib=32)
    node.set_port("mlx5_1", "1: DOWN", "2: Polling")
    for number in range(2, 10):
        node.add_adapter(f"mlx5_{number}", "mlx5_core", f"0000:0c:0{number}.1", "15b3:101c", bar_mib=1)
        node.set_port(f"mlx5_{number}", "1: DOWN", "5: LinkUp")
    node.add_adapter("mana_0", "mana", "7870:00:00.0", "1414:00ba", bar_mib=32)
    # Reading this file fails with EINVAL, as MANA's `rate` does.
    node.link("sys/class/infiniband/mana_0/ports/1/rate", "/sys/class/net/lo/speed")
    return node


@pytest.fixture
def omni_path_node(node: Node) -> Node:
    node.add_adapter("hfi1_0", "hfi1", "0000:18:00.0", "8086:24f0", bar_mib=64)
    node.write("sys/class/infiniband/hfi1_0/nctxts", 48)
    node.write("sys/class/infiniband/hfi1_0/nfreectxts", 48)
    return node


def fill_with_a_job(node: Node) -> None:
    """Slurm job 77 has 24 ranks, each with two of Omni-Path's 48 contexts."""
    node.write("sys/class/infiniband/hfi1_0/nfreectxts", 0)
    for pid in range(5_000_001, 5_000_025):
        node.write(f"proc/{pid}/status", f"Tgid:\t{pid}\nVmSize:\t 1000 kB\nVmPin:\t 0 kB\nCapEff:\t0")
        node.write(f"proc/{pid}/stat", f"{pid} (nbody) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 100 0 0")
        node.write(f"proc/{pid}/cgroup", "0::/system.slice/slurmstepd.scope/job_77/step_0/user/task_0")
        node.link(f"proc/{pid}/fd/7", "/dev/hfi1_0")
        node.link(f"proc/{pid}/fd/8", "/dev/hfi1_0")


def metrics_of(node: Node) -> Metrics:
    done = node.run(f"metrics {NO_DEBUGFS}")
    assert done.returncode == 0, done.stderr
    return Metrics(done.stdout)


def test_idle_vfs_an_uncabled_port_and_a_refused_file_fire_nothing(sriov_node):
    metrics = metrics_of(sriov_node)
    assert sorted(metrics.by("device", "port_active").values()) == [0] * 9 + [1] * 2
    assert metrics.get("port_rate_bytes_per_second", device="mana_0") is None
    assert_alerts([(metrics, LONG_HOURS)], wanted=[])
    findings = json.loads(sriov_node.run(f"status --json {NO_DEBUGFS}").stdout)["findings"]
    assert [(it["id"], it["severity"]) for it in findings if it["id"] != "small_bar"] == [
        ("source_unreadable", "info")
    ]


def test_a_job_that_fills_omni_path_fires_nothing(omni_path_node):
    idle = metrics_of(omni_path_node)
    fill_with_a_job(omni_path_node)
    full = metrics_of(omni_path_node)
    assert full.get("owner_used", resource="context", slurm_job_id="77") == 48
    assert full.get("device_headroom", resource="context") == 0
    assert_alerts([(idle, 1), (full, LONG_HOURS), (idle, 1)], wanted=[])


def test_the_same_check_fails_once_the_working_port_loses_its_cable(sriov_node):
    healthy = metrics_of(sriov_node)
    sriov_node.set_port("mlx5_0", "1: DOWN", "2: Polling")
    with pytest.raises(AssertionError, match=r'got: \{alertname="VerbscopePortDown"\} 1E\+00\s*$'):
        assert_alerts([(healthy, 1), (metrics_of(sriov_node), 1)], wanted=[])


def test_a_port_that_is_down_under_a_job_fires_although_it_was_never_seen_active(omni_path_node):
    fill_with_a_job(omni_path_node)
    omni_path_node.set_port("hfi1_0", "1: DOWN", "2: Polling")
    assert_alerts([(metrics_of(omni_path_node), 1)], wanted=["VerbscopePortDown"])
