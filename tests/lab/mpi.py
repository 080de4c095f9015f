"""A real Open MPI job, over UCX and the RC transport of Soft-RoCE."""

import contextlib
from collections.abc import Iterator

from tests.lab.acts import alone_with
from tests.lab.harness import Process
from tests.lab.harness.guest import LAB
from tests.lab.scene import Scene, job_cgroup
from tests.lab.two_hosts import IPV4_GID, A, B

# hwloc's plugins would load X11 and libxml2 into every rank, which takes time.
# Without the last three, UCX drops every UD packet of Soft-RoCE, and RC's wire-up needs UD too.
ENVIRONMENT = """export PMIX_MCA_gds=hash HWLOC_PLUGINS_PATH=/nonexistent
    export UCX_TLS=rc,self UCX_NET_DEVICES=rxe0:1
    export UCX_IB_GID_INDEX=1 UCX_UD_VERBS_ETH_DGID_CHECK=n UCX_UD_VERBS_TIMEOUT=120s"""
MPIRUN = """mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
    --mca plm isolated --mca pml ucx --mca btl self --mca osc ^ucx --mca mtl ^ofi,psm,psm2 \
    --mca pml_ucx_tls any --mca pml_ucx_devices any"""


@contextlib.contextmanager
def running_alltoall(scene: Scene, job: int, ranks: int) -> Iterator[list[int]]:
    """Yields the pids of up to 8 ranks, in their order, once each has talked to every other and sleeps.

    `rdma resource` lists some of a rank's QPs under the id of UCX's helper thread, which made them.
    mpirun is in the job's cgroup too. At the end, all that is in that cgroup is killed.
    """
    guest = scene.guest
    program = guest.compile(LAB / "programs/alltoall.c", compiler="mpicc")
    join = scene.cgroup(job_cgroup(job))
    mpirun = guest.start(
        f"{join}; {ENVIRONMENT}; exec {alone_with('rxe0')} {MPIRUN} -np {ranks} {program} hold"
    )
    try:
        pids = {int(rank): int(pid) for rank, pid in map(str.split, mpirun.lines(ranks))}
        yield [pids[rank] for rank in range(ranks)]
    finally:
        mpirun.stop()
        scene.kill_job(job)


def start_on_two_hosts(scene: Scene, job: int, arguments: str = "", gid_on_a: int = IPV4_GID) -> Process:
    """Rank 0 is on host A and rank 1 on B. The guest must have `alltoall` on its PATH.

    With `hold`, a rank outlives the other, as it does until mpirun hears from another node.
    """
    ranks = " : ".join(
        f"-np 1 env UCX_NET_DEVICES={host.device}:1 UCX_IB_GID_INDEX={gid} alltoall {arguments}"
        for host, gid in ((A, gid_on_a), (B, IPV4_GID))
    )
    return scene.guest.start(
        f"""{scene.cgroup(job_cgroup(job))}; {ENVIRONMENT}
        export UCX_RC_RETRY_COUNT=2 UCX_RC_TIMEOUT=1s UCX_HANDLE_ERRORS=none
        exec {alone_with(A.device, B.device)} {MPIRUN} {"--enable-recovery" if arguments else ""} {ranks}"""
    )
