"""The kernel changes under the BPF programs. Lockdown cannot be undone, so its test comes last."""

import pytest

from tests.lab.acts import picked
from tests.lab.oracles import assert_works_without_bpf, bpf_descriptors

pytestmark = pytest.mark.one_kernel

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


def test_under_lockdown_everything_else_works(guest, agent):
    guest.run("mount -t securityfs none /sys/kernel/security")
    guest.write("/sys/kernel/security/lockdown", "confidentiality")
    assert_works_without_bpf(agent.serve_with_defaults(), reason="lockdown")
