"""QP and CQ buffer bytes, against what the kernel pinned and what the firmware was given."""

import pytest

from tests.lab.harness import hog
from tests.lab.oracles import MIB, assert_attributed, growth, pinned_bytes, queue_bytes


def about(guest, size, contexts=1):
    return pytest.approx(size, rel=0.02, abs=2 * guest.page_bytes * contexts)


def qp_bytes_of(guest, flags, devices=("mlx5_0",)):
    """Starts a workload, and returns it with the QP memory that each adapter then has more."""
    before = {device: guest.ledger(device) for device in devices}
    workload = hog(guest, flags)
    return workload, {d: queue_bytes(guest, growth(before[d], guest.ledger(d)), "qp") for d in devices}


@pytest.fixture
def agent(either_agent):
    return either_agent


@pytest.fixture(autouse=True)
def kernel_has_its_own_qps(guest):
    """Newer kernels make a QP of their own for the first MR, which must not count as the workload's."""
    guest.run("hog -d mlx5_0 -m 1 -x")


@pytest.mark.core
@pytest.mark.parametrize("device", ["mlx4_0", "mlx4_2", "mlx5_0"])
def test_queue_bytes_are_what_the_kernel_pinned(guest, agent, device):
    loads = {  # name: contexts, flags, bytes of MRs
        "small": (1, "-q 1", 0),
        "many": (2, "-q 100", 0),
        "deep": (3, "-q 4 -D 2048 -C 4095 -m 2 -s 1048576", 6 * MIB),
    }
    wanted = {}
    for name, (contexts, flags, registered) in loads.items():
        before = guest.ledger(device)
        workload = hog(guest, f"-n {name} -d {device} -c {contexts} {flags}")
        cq_bytes = queue_bytes(guest, growth(before, guest.ledger(device)), "cq")
        wanted[name] = (pinned_bytes(guest, workload.pid), cq_bytes, registered, contexts)

    metrics = agent.metrics()
    for name, (pinned, cq_bytes, registered, contexts) in wanted.items():
        buffers = metrics.by("queue", "owner_buffer_bytes", device=device, comm=name)
        assert buffers["qp"] + buffers["cq"] == about(guest, pinned - registered, contexts), name
        assert buffers["cq"] == cq_bytes, name
        assert metrics.total("owner_registered_bytes", device=device, comm=name) == registered
        assert metrics.get("owner_pinned_bytes", comm=name) == pinned
    assert_attributed(metrics)


def test_one_process_on_two_devices(guest, agent):
    _, wanted = qp_bytes_of(guest, "-d mlx5_0 -q 4 -D 2048 + -d mlx5_2 -q 40", ("mlx5_0", "mlx5_2"))
    got = agent.metrics().by("device", "owner_buffer_bytes", queue="qp", comm="hog")
    assert got == {device: about(guest, size) for device, size in wanted.items()}


def test_many_unaligned_regions(guest, agent):
    # Each spans two pages, though its length would fit in one.
    _, wanted = qp_bytes_of(guest, f"-d mlx5_0 -q 10 -m 500 -s 100 -O {guest.page_bytes - 6}")
    metrics = agent.metrics()
    assert metrics.get("owner_buffer_bytes", queue="qp", comm="hog") == about(guest, wanted["mlx5_0"])
    assert metrics.get("owner_registered_bytes", comm="hog") == 50_000


@pytest.mark.parametrize("registered", [MIB, 64 * MIB], ids=["less-than-the-queues", "more"])
@pytest.mark.also_on("6.1")
def test_regions_that_pin_nothing(guest, agent, kernel, registered):
    guest.run("modprobe vgem")  # A driver for no hardware that has a GPU's device nodes.
    # Debian's 6.1 has no udmabuf, so there the regions are paged on demand.
    unpinned = "-u" if kernel == "6.1" else "-b"
    flags = f"-o /dev/dri/renderD128 -d mlx5_0 -q 8 -D 2048 -m 1 -s {registered} {unpinned}"
    workload, wanted = qp_bytes_of(guest, flags)
    assert pinned_bytes(guest, workload.pid) == about(guest, wanted["mlx5_0"])

    metrics = agent.metrics()
    assert metrics.get("owner_buffer_bytes", queue="qp", comm="hog") == about(guest, wanted["mlx5_0"])
    assert metrics.get("owner_registered_bytes", comm="hog") == registered

    # With no way to size the QPs, no figure is better than a wrong one.
    blind = agent.metrics("--no-collector.debugfs")
    assert blind.get("owner_buffer_bytes", queue="qp", comm="hog") in (None, about(guest, wanted["mlx5_0"]))
    assert blind.get("device_buffer_bytes", queue="qp", device="mlx5_0") in (
        None,
        about(guest, wanted["mlx5_0"]),
    )
