"""A real Slurm of one node in a guest, on cgroup v2 and without systemd."""

from tests.lab.harness import wait_until
from tests.lab.scene import CGROUPS, Scene

FOLDER = "/var/tmp/slurm"
ENVIRONMENT = f"export SLURM_CONF={FOLDER}/slurm.conf"
# squeue takes a node called localhost to mean the host name.
SETTINGS = f"""
ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={FOLDER}/munge.socket
StateSaveLocation={FOLDER}/state
SlurmdSpoolDir={FOLDER}/spool
SlurmctldPidFile={FOLDER}/slurmctld.pid
SlurmdPidFile={FOLDER}/slurmd.pid
ProctrackType=proctrack/cgroup
SelectType=select/linear
TaskPlugin=task/cgroup
SlurmdParameters=config_overrides
MessageTimeout=60
MailProg=/bin/true
ReturnToService=2
FirstJobId=4200
NodeName=node1 NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=node1 Default=YES State=UP OverSubscribe=FORCE:2
"""


def start_slurm(scene: Scene, more_settings: str = "") -> None:
    """Slurm's commands then work after the shell line ENVIRONMENT."""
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
        mkdir -p {FOLDER}/{{state,spool}}; cd {FOLDER}
        printf 'CgroupPlugin=cgroup/v2\\nIgnoreSystemd=yes\\n' >cgroup.conf
        (umask 077; head -c 128 /dev/urandom >munge.key)"""
    )
    guest.write(f"{FOLDER}/slurm.conf", SETTINGS + more_settings)
    guest.start(
        f"""exec munged --foreground --force --socket {FOLDER}/munge.socket --key-file {FOLDER}/munge.key \
            --pid-file {FOLDER}/munge.pid --seed-file {FOLDER}/munge.seed"""
    )
    wait_until(lambda: guest.attempt(f"test -S {FOLDER}/munge.socket").status == 0, "munged")
    daemons = [
        guest.start(f"{ENVIRONMENT}; exec slurmctld -D -i"),
        guest.start(f"{ENVIRONMENT}; {join}; ulimit -l unlimited; exec slurmd -D -N node1"),
    ]

    def is_idle() -> bool:
        if ended := [outcome for daemon in daemons if (outcome := daemon.wait(0)).status is not None]:
            raise AssertionError(f"Slurm ended: {ended}")
        return guest.attempt(f"{ENVIRONMENT}; sinfo -ho %T").stdout == "idle\n"

    wait_until(is_idle, "Slurm's node to be idle")
