"""A real Slurm in a guest, on cgroup v2 and without systemd: what any cluster needs, and one of one node."""

from collections.abc import Callable, Iterable

from tests.lab.harness import Process, wait_until
from tests.lab.scene import CGROUPS, Scene

FOLDER = "/var/tmp/slurm"
ENVIRONMENT = f"export SLURM_CONF={FOLDER}/slurm.conf"
SETTINGS = f"""
ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={FOLDER}/munge.socket
StateSaveLocation={FOLDER}/state
SlurmdSpoolDir={FOLDER}/spool-%n
SlurmctldPidFile={FOLDER}/slurmctld.pid
SlurmdPidFile={FOLDER}/slurmd-%n.pid
ProctrackType=proctrack/cgroup
SelectType=select/linear
TaskPlugin=task/cgroup
SlurmdParameters=config_overrides
MessageTimeout=60
MailProg=/bin/true
ReturnToService=2
FirstJobId=4200
"""
# squeue takes a node called localhost to mean the host name.
ONE_NODE = """
NodeName=node1 NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=node1 Default=YES State=UP OverSubscribe=FORCE:2
"""


def prepare(scene: Scene, more_settings: str) -> str:
    """Writes Slurm's files and starts munged. Returns the shell line that comes before a slurmd."""
    guest = scene.guest
    # slurmd puts its jobs' scope beside its own cgroup, so it starts where systemd would start it.
    join = scene.cgroup("system.slice/slurmd.service")
    # slurmstepd leaves slurmd's process group.
    scene.afterwards(
        f"""while pids=$(find {CGROUPS}/system.slice -name cgroup.procs -exec cat {{}} +); [ -n "$pids" ]; do
            kill -9 $pids || true
        done"""
    )
    guest.run(
        f"""echo +cpu +cpuset >{CGROUPS}/system.slice/cgroup.subtree_control
        mkdir -p {FOLDER}/state; cd {FOLDER}
        printf 'CgroupPlugin=cgroup/v2\\nIgnoreSystemd=yes\\n' >cgroup.conf
        (umask 077; head -c 128 /dev/urandom >munge.key)"""
    )
    guest.write(f"{FOLDER}/slurm.conf", SETTINGS + more_settings)
    guest.start(
        f"""exec munged --foreground --force --socket {FOLDER}/munge.socket --key-file {FOLDER}/munge.key \
            --pid-file {FOLDER}/munge.pid --seed-file {FOLDER}/munge.seed"""
    )
    wait_until(lambda: guest.attempt(f"test -S {FOLDER}/munge.socket").status == 0, "munged")
    return f"{ENVIRONMENT}; {join}; ulimit -l unlimited"


def wait_for_daemons(daemons: Iterable[Process], is_ready: Callable[[], bool], what: str) -> None:
    def probe() -> bool:
        if ended := [outcome for daemon in daemons if (outcome := daemon.wait(0)).status is not None]:
            raise AssertionError(f"a daemon has ended: {ended}")
        return is_ready()

    wait_until(probe, what)


def start_slurm(scene: Scene, more_settings: str = "") -> None:
    """Slurm's commands then work after the shell line ENVIRONMENT."""
    guest = scene.guest
    before_slurmd = prepare(scene, ONE_NODE + more_settings)
    daemons = [
        guest.start(f"{ENVIRONMENT}; exec slurmctld -D -i"),
        guest.start(f"{before_slurmd}; exec slurmd -D -N node1"),
    ]
    wait_for_daemons(
        daemons,
        lambda: guest.attempt(f"{ENVIRONMENT}; sinfo -ho %T").stdout == "idle\n",
        "Slurm's node to be idle",
    )
