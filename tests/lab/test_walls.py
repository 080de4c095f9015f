"""For each wall: `status` says N and names it, then N succeed and the next is refused."""

import pytest

from tests.lab.acts import AS_USER, MANY_FILES, one, without
from tests.lab.harness import hog
from tests.lab.oracles import MIB, pinned_bytes

MEMLOCK_8_MIB = "ulimit -l 8192"


@pytest.fixture
def meet_wall(guest, agent):
    """Starts a workload, asks for its headroom, and lets it grow. Returns the call that was refused."""

    def meet(wall, device, resource, flags, within=0, **how):
        workload = hog(guest, f"-d {device} {flags} -g {resource[0]}", **how)
        process = one(agent.status()["processes"], pid=workload.pid)
        said = one(process["headroom"], device=device, resource=resource)

        grown = workload.grow()
        succeeded = getattr(grown, f"{resource}s") - getattr(workload.got, f"{resource}s")
        assert succeeded > within
        assert (said["wall"], said["count"]) == (wall, pytest.approx(succeeded, abs=within))
        return grown.failed, grown.errno

    return meet


@pytest.mark.core
def test_uars_on_mlx4(meet_wall):
    assert meet_wall("uar", "mlx4_1", "context", "-c 3 -q 1") == ("ibv_open_device", "ENOMEM")


@pytest.mark.parametrize("qps", [1, 6])
def test_uars_on_mlx5_limit_contexts(meet_wall, qps):
    assert meet_wall("uar", "mlx5_1", "context", f"-q {qps}", within=1)[0].startswith("ibv_create_")


def test_uars_on_mlx5_limit_the_first_qps(guest, meet_wall):
    ledger = guest.ledger("mlx5_1")
    hog(guest, f"-d mlx5_1 -i -c {ledger['uar_capacity'] - ledger['uars'] - 6}")
    assert meet_wall("uar", "mlx5_1", "qp", "-q 1", within=1) == ("ibv_create_qp", "ENOMEM")


@pytest.mark.core
def test_device_maximum(meet_wall):
    assert meet_wall("device", "mlx5_2", "qp", "-q 20") == ("ibv_create_qp", "ENOMEM")


@pytest.mark.core
def test_cgroup_handles_of_the_tightest_ancestor(guest, meet_wall, cgroup):
    cgroup("tenant", {"rdma.max": "rxe0 hca_handle=12"})
    hog(guest, "-c 4", setup=cgroup("tenant/neighbour"))
    join = cgroup("tenant/job", {"rdma.max": "rxe0 hca_handle=10"})
    assert meet_wall("cgroup_handles", "rxe0", "context", "-c 2", setup=join) == ("ibv_open_device", "EAGAIN")


@pytest.mark.parametrize("resource", ["context", "qp", "mr"])
def test_cgroup_objects(meet_wall, cgroup, resource):
    join = cgroup("job", {"rdma.max": "rxe0 hca_object=50"})
    assert meet_wall("cgroup_objects", "rxe0", resource, "-q 3 -m 2", setup=join)[1] == "EAGAIN"


def test_cgroup_v1(guest, meet_wall, afterwards):
    root = "/sys/fs/cgroup"
    afterwards(
        f"""rmdir {root}/rdma/job
        until awk '$1 == "rdma" && $3 > 1 {{exit 1}}' /proc/cgroups; do sleep 0.1; done
        umount {root}/rdma {root}
        until grep -qw rdma {root}/cgroup.controllers; do sleep 0.1; done"""
    )
    guest.run(
        f"""mount -t tmpfs none {root}; mkdir {root}/rdma; mount -t cgroup -o rdma none {root}/rdma
        mkdir {root}/rdma/job; echo rxe0 hca_handle=7 >{root}/rdma/job/rdma.max"""
    )
    join = f"echo $$ >{root}/rdma/job/cgroup.procs"
    assert meet_wall("cgroup_handles", "rxe0", "context", "-c 2", setup=join) == ("ibv_open_device", "EAGAIN")


@pytest.mark.parametrize(
    "wrapper",
    [AS_USER, without("ipc_lock"), "unshare --map-root-user"],
    ids=["user", "root-without-ipc-lock", "root-of-a-user-namespace"],
)
def test_memlock_limits_mrs(meet_wall, wrapper):
    refusal = meet_wall("memlock", "rxe0", "mr", f"-m 2 -s {MIB}", 1, setup=MEMLOCK_8_MIB, wrapper=wrapper)
    assert refusal == ("ibv_reg_mr", "ENOMEM")


@pytest.mark.parametrize("device", ["mlx4_0", "mlx5_0"])
def test_memlock_limits_qps_on_hardware(meet_wall, device):
    refusal = meet_wall("memlock", device, "qp", "-q 4 -D 512", 1, setup=MEMLOCK_8_MIB, wrapper=AS_USER)
    assert refusal[0] == "ibv_create_qp"


def test_open_files(meet_wall):
    assert meet_wall("open_files", "rxe0", "context", "-c 2", setup="ulimit -n 64")[1] == "EMFILE"


@pytest.mark.parametrize(("device", "resource"), [("rxe0", "qp"), ("mlx4_0", "context")])
def test_map_count(meet_wall, setting, device, resource):
    setting("/proc/sys/vm/max_map_count", 800)
    assert meet_wall("map_count", device, resource, "-c 2 -q 2", within=1, setup=MANY_FILES)[1] == "ENOMEM"


def test_owner_metrics_say_how_full_each_wall_is(guest, agent, cgroup):
    join = cgroup("job", {"rdma.max": "rxe0 hca_handle=4 hca_object=40"})
    limits = f"{MEMLOCK_8_MIB} -n 100"
    bound = hog(guest, f"-n bound -c 2 -q 2 -m 1 -s {MIB}", setup=f"{join}; {limits}", wrapper=AS_USER)
    exempt = hog(guest, f"-n exempt -m 10 -s {MIB}", setup=limits)
    assert pinned_bytes(guest, exempt.pid) > 8 * MIB
    metrics = agent.metrics()

    descriptors = len(guest.run(f"ls /proc/{bound.pid}/fd").split())
    mappings = guest.read(f"/proc/{bound.pid}/maps").count("\n")
    most_mappings = int(guest.read("/proc/sys/vm/max_map_count"))
    assert metrics.by("wall", "owner_wall_ratio", comm="bound") == {
        "cgroup_handles": 2 / 4,
        "cgroup_objects": 10 / 40,
        "memlock": 2 / 8,
        "open_files": pytest.approx(descriptors / 100),
        "map_count": pytest.approx(mappings / most_mappings, abs=2 / most_mappings),
    }
    assert metrics.by("comm", "owner_memlock_limit_bytes") == {"bound": 8 * MIB}
    assert metrics.get("owner_wall_ratio", comm="exempt", wall="memlock") is None
