"""A guest in which a pod and a Slurm job use an mlx5 adapter, so that every kind of series exists."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tests.lab.acts import AS_USER
from tests.lab.harness import AGENT_PORT, Guest, agent_binary, boot, hog

_POD_UID = "0f8e3a52-6d1c-4b7e-9a40-5c2d7e81b6f3"
_CONTAINER_ID = "ab" * 32


def _enter_cgroup(path: str) -> str:
    return f"mkdir -p /sys/fs/cgroup/{path}; echo $$ >/sys/fs/cgroup/{path}/cgroup.procs"


def start_workloads(guest: Guest) -> None:
    """The pod ml/train-0 holds 3 idle contexts and 2 with 4 QPs and a 1 MiB MR each; job 42, one QP."""
    guest.run(f"""
        mkdir -p /var/log/pods/ml_train-0_{_POD_UID}/main /var/log/containers /sys/fs/cgroup/kubepods
        touch /var/log/containers/train-0_ml_main-{_CONTAINER_ID}.log
        echo +rdma >/sys/fs/cgroup/cgroup.subtree_control
        echo mlx5_0 hca_handle=10 hca_object=1000 >/sys/fs/cgroup/kubepods/rdma.max""")
    in_pod = _enter_cgroup(f"kubepods/pod{_POD_UID}/{_CONTAINER_ID}") + "; ulimit -l 131072"
    hog(guest, "-d mlx5_0 -c 2 -q 4 -m 1 -s 1048576", setup=in_pod, wrapper=AS_USER)
    hog(guest, "-d mlx5_0 -c 3 -i", setup=in_pod, wrapper=AS_USER)
    in_job = _enter_cgroup("system.slice/slurmstepd.scope/job_42/step_0/user/task_0")
    hog(guest, "-d mlx5_0 -q 1", setup=in_job)


@contextlib.contextmanager
def busy_node(work: Path) -> Iterator[Guest]:
    programs = {"verbscope": agent_binary()}
    with boot(work, adapters={"mlx5_0": "connectx6"}, ports=[AGENT_PORT], programs=programs) as guest:
        guest.run("rdma link delete rxe0; rdma link delete rxe1")
        start_workloads(guest)
        yield guest
