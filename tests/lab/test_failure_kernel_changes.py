"""The kernel changes under the BPF programs. Lockdown cannot be undone, so its test comes last."""

import json

import pytest

from tests.lab.acts import picked, without
from tests.lab.harness import Agent
from tests.lab.oracles import assert_works_without_bpf, bpf_descriptors

pytestmark = pytest.mark.one_kernel

KERNEL_TYPES = "/sys/kernel/btf/vmlinux"
BPF_F_NO_COMMON_LRU = 2
MODULES = "rdma_ucm rdma_cm iw_cm ib_cm rdma_rxe mlx4_ib mlx5_ib ib_uverbs ib_core mlx4_core mlx5_core"
UNLOAD = f"rdma link delete rxe0; rmmod {MODULES}"
LOAD = """modprobe -a {} rdma_ucm rdma_rxe
    rdma link add rxe0 type rxe netdev eth0; chmod 666 /dev/infiniband/*"""


@pytest.fixture(scope="module")
def booted_guest(boot_guest):
    adapters = {"mlx4_0": "connectx3", "mlx5_0": "connectx6,umr=off"}
    with boot_guest(adapters) as guest, guest.one_cpu():
        guest.run("rdma link delete rxe1")
        yield guest


def test_the_programs_wait_for_a_device_and_outlast_a_reload(scene, guest, agent):
    guest.run(UNLOAD)
    server = agent.serve_with_defaults()
    assert server.scrape().select("device_info") == []
    assert bpf_descriptors(guest, server.process.pid) == 0

    # In the other order, the two adapters' device files change places.
    wanted = []
    for drivers in ("mlx4_ib mlx5_ib", "mlx5_ib mlx4_ib"):
        if wanted:
            guest.run(UNLOAD)
            assert "ib_core" not in guest.read("/proc/modules")
        guest.run(LOAD.format(drivers))
        server.wait_for_hooks()
        assert bpf_descriptors(guest, server.process.pid) > 0

        for device in ("mlx4_0", "mlx5_0", "rxe0"):
            got = scene.doomed_job(1, f"-d {device} -m 1", ulimit="-l 0")
            wanted.insert(0, (got.pid, device, got.failed, "memlock"))
        agent.wait_for_failures(f"--pid {got.pid}")
        assert [picked(failure, "pid", "device", "call", "wall") for failure in agent.failures()] == wanted


def hide_kernel_types(scene, *words):
    """The agent finds no type or function that has one of these in its name."""
    edits = " ".join(f"-e s/{word}/{word.upper()}/g" for word in words)
    scene.guest.run(
        f"LC_ALL=C sed {edits} {KERNEL_TYPES} >/var/tmp/btf; mount --bind /var/tmp/btf {KERNEL_TYPES}"
    )
    scene.afterwards(f"! mountpoint -q {KERNEL_TYPES} || umount {KERNEL_TYPES}")


def test_nothing_is_attached_where_detaching_can_crash_and_a_load_is_tried_again(scene, guest, agent):
    hide_kernel_types(scene, "bpf_tramp_image")
    server = agent.serve("--no-collector.objects", bpf=True)
    assert bpf_descriptors(guest, server.process.pid) == 0
    assert server.scrape().by("cause", "collector_problems", collector="failures") == {"unavailable": 1}
    status, answer = agent.why()
    assert (status, "5.10.28" in " ".join(answer["notes"])) == (3, True)

    guest.run(f"umount {KERNEL_TYPES}")
    server.wait_for_hooks()


def test_a_large_node_without_the_rdma_cgroup_or_cap_sys_admin(scene, guest, agent):
    hide_kernel_types(scene, "rdmacg", "rdma_cgroup")
    cpus = "/sys/devices/system/cpu/possible"
    guest.run(f"echo 0-511 >/var/tmp/cpus; mount --bind /var/tmp/cpus {cpus}")
    scene.afterwards(f"umount {cpus}")
    server = Agent(guest, f"{without('sys_admin')} verbscope").serve("--no-collector.objects", bpf=True)
    server.wait_for_hooks()
    got = scene.doomed_job(1, "-m 1", ulimit="-l 0")
    (failure,) = agent.wait_for_failures("--job 1")
    assert picked(failure, "pid", "wall") == (got.pid, "memlock")

    # No guest has that many CPUs. What loses entries there is an LRU map whose list all CPUs share,
    # unless it has room for the 128 that each of them reserves.
    maps = {row["name"]: row for row in json.loads(guest.run("bpftool --json map"))}
    lru_maps = {name: row["flags"] for name, row in maps.items() if row["type"].startswith("lru")}
    assert lru_maps == {
        "notes": BPF_F_NO_COMMON_LRU,
        "cm_writes": BPF_F_NO_COMMON_LRU,
        "setbacks": 0,
        "cm_ids": 0,
    }
    assert maps["setbacks"]["max_entries"] == maps["cm_ids"]["max_entries"] > 512 * 128
    assert maps["contexts"]["max_entries"] == maps["notes"]["max_entries"] == 512 * 32


def test_under_lockdown_everything_else_works(guest, agent):
    guest.run("mount -t securityfs none /sys/kernel/security")
    guest.write("/sys/kernel/security/lockdown", "confidentiality")
    assert_works_without_bpf(agent.serve_with_defaults(), reason="lockdown")
