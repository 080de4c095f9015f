"""A Slurm cluster with accounting in one guest: two nodes on the switch of two_hosts.py, and a login host.

Each host is a namespace with its own name, /etc and state folders. A node has one device file, and an agent
that is told of that device only. No name resolves, so an agent is found only by its node's NodeAddr.
The clock of node2 is 30 s ahead.
"""

import json
import shlex
import shutil
from dataclasses import dataclass
from typing import Any

from tests.lab import mpi, slurm, two_hosts
from tests.lab.acts import AS_NOBODY, STATE_FOLDER
from tests.lab.harness import AGENT_PORT, Process, wait_until
from tests.lab.harness.guest import LAB, Outcome
from tests.lab.scene import Scene

EPILOG = LAB.parents[1] / "deploy/slurm/epilog"
HOME = "/var/tmp/home"


@dataclass(frozen=True)
class Node:
    name: str
    address: str
    slurmd_port: int
    host: two_hosts.Host
    clock_offset: int = 0


NODE1 = Node("node1", "127.0.0.11", 6821, two_hosts.A)
NODE2 = Node("node2", "127.0.0.12", 6822, two_hosts.B, clock_offset=30)
NODES = (NODE1, NODE2)
LOGIN = "login"

SETTINGS = f"""
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={slurm.FOLDER}/munge.socket
SchedulerParameters=batch_sched_delay=0,sched_interval=1
Epilog=/usr/local/sbin/epilog
PartitionName=main Nodes=ALL Default=YES State=UP
""" + "".join(
    f"NodeName={node.name} NodeAddr={node.address} Port={node.slurmd_port} CPUs=1\n" for node in NODES
)
ACCOUNTING_SETTINGS = f"""
DbdHost=localhost
AuthInfo=socket={slurm.FOLDER}/munge.socket
PidFile={slurm.FOLDER}/slurmdbd.pid
ArchiveDir={slurm.FOLDER}
MessageTimeout=60
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
"""
# With no table of users, the database needs no installation.
MARIADB = f"""mariadbd --no-defaults --user=root --skip-grant-tables --bind-address=127.0.0.1 \
    --datadir={slurm.FOLDER}/database --socket={slurm.FOLDER}/database.socket \
    --innodb-use-native-aio=0 --innodb-log-file-size=8M --innodb-buffer-pool-size=32M"""
# With --enable-recovery a rank outlives the other, as it does until mpirun hears from another node.
# With these thresholds UCX does not get past a send buffer that it cannot register.
MPI_JOB = f"""#!/bin/bash
{mpi.ENVIRONMENT}
export UCX_NET_DEVICES=all UCX_RC_RETRY_COUNT=2 UCX_RC_TIMEOUT=1s UCX_HANDLE_ERRORS=none
export UCX_RNDV_THRESH=inf UCX_ZCOPY_THRESH=1m
{mpi.MPIRUN.replace("plm isolated", "oob_tcp_if_include lo")} ${{RECOVER:+--enable-recovery}} --map-by node \
    -np 2 alltoall "$@"
status=$?
[ -z "$1" ] || until [ -e $SLURM_JOB_ID.end ]; do sleep 1; done
exit $status
"""


class Cluster:
    def __init__(self, scene: Scene) -> None:
        """The guest must have been through TwoHosts.build. What is done here is not undone."""
        self.guest = guest = scene.guest
        self._holders: dict[str, int] = {}
        self._agents: dict[Node, Process] = {}
        guest.add_program(LAB / "programs/alltoall.c", compiler="mpicc")
        guest.add_program(LAB / "programs/clock_ahead.c", "-shared", "-fPIC")
        shutil.copy(EPILOG, guest.work)
        guest.run(f"install -d -o nobody {HOME}")
        guest.write(f"{HOME}/mpi-job", MPI_JOB)

        before_slurmd = slurm.prepare(scene, SETTINGS)
        daemons = [guest.start(f"mkdir {slurm.FOLDER}/database; exec {MARIADB}")]
        self._add_host(LOGIN)
        for node in NODES:
            self._add_host(node.name, node.host.device)
            self._set_up_node(node)
        self._wait_for_port(daemons, 3306)
        guest.run(f"umask 077; cat >{slurm.FOLDER}/slurmdbd.conf <<<'{ACCOUNTING_SETTINGS}'")
        daemons.append(guest.start(f"{slurm.ENVIRONMENT}; exec slurmdbd -D"))
        self._wait_for_port(daemons, 6819)
        daemons.append(guest.start(f"{slurm.ENVIRONMENT}; exec slurmctld -D -i"))
        self._wait_for_port(daemons, 6817)
        for node in NODES:
            daemons.append(
                guest.start(f"{before_slurmd}; exec {self._on(node.name)} slurmd -D -N {node.name}")
            )
        self.start_agents(*NODES)
        slurm.wait_for_daemons(
            daemons, lambda: self.attempt("sinfo -ho '%D %T'").stdout == "2 idle\n", "both nodes to be idle"
        )

    def attempt(self, command: str, host: str = LOGIN) -> Outcome:
        """Runs a command as an ordinary user."""
        script = (
            f"ulimit -l unlimited; cd {HOME}; {slurm.ENVIRONMENT} HOME={HOME}; exec {AS_NOBODY} {command}"
        )
        return self.guest.attempt(f"exec {self._on(host)} bash -ec {shlex.quote(script)}")

    def run(self, command: str) -> str:
        outcome = self.attempt(command)
        if outcome.status != 0:
            raise AssertionError(f"`{command}`: {outcome}")
        return outcome.stdout.strip()

    def why(self, flags: str, host: str = LOGIN) -> tuple[int | None, Any]:
        """The exit status and the answer."""
        outcome = self.attempt(f"verbscope why --json {flags}", host)
        if not outcome.stdout:
            raise AssertionError(f"`why {flags}` gave no answer: {outcome}")
        return outcome.status, json.loads(outcome.stdout)

    def submit(self, arguments: str) -> str:
        return self.run(f"sbatch --parsable --output %j.out --error %j.err {arguments}")

    def start_ranks(self, outlive_each_other: bool = True) -> tuple[str, dict[Node, Process]]:
        """Returns a job and its ranks, which have talked to each other and now sleep, as alltoall.c says.

        The job outlasts them, until there is a file JOB.end.
        """
        job = self.submit(
            f"--export ALL,RECOVER={'yes' if outlive_each_other else ''} --nodes 2 mpi-job hold"
        )
        wait_until(lambda: self.read(f"{job}.out").count("\n") >= len(NODES), f"the ranks of job {job}")
        pids = dict(map(str.split, self.read(f"{job}.out").splitlines()))
        return job, {node: Process(self.guest, int(pids[str(rank)])) for rank, node in enumerate(NODES)}

    def read(self, name: str) -> str:
        """A file in the user's home folder, which is empty until it exists."""
        return self.guest.attempt(f"cat {HOME}/{name}").stdout

    def wait_for_the_end(self) -> None:
        wait_until(lambda: not self.run("squeue -h"), "all jobs and their epilogs to end", pause=1)

    def start_agents(self, *nodes: Node) -> None:
        with self.guest.one_cpu():
            for node in nodes:
                self._agents[node] = self.guest.start(f"exec {self._on(node.name)} verbscope serve", bpf=True)
            for node in nodes:
                self._wait_for_hooks(node)

    def stop_agent(self, node: Node) -> None:
        self._agents.pop(node).stop()

    def _on(self, host: str) -> str:
        return f"nsenter --mount --uts --target {self._holders[host]}"

    def _add_host(self, name: str, device: str = "none") -> None:
        own = f"/run/lab/hosts/{name}"
        holder = self.guest.start(
            f"""exec unshare --mount --uts bash -e <<'END'
            hostname {name}
            mkdir -p {own}/{{etc,work,devices}} /dev/shm /dev/pts /run/verbscope {STATE_FOLDER}
            mount -t overlay overlay -o lowerdir=/etc,upperdir={own}/etc,workdir={own}/work /etc
            mount -t devpts none /dev/pts
            mount -t tmpfs none /dev/shm; mount -t tmpfs none /tmp
            for folder in /run/verbscope {STATE_FOLDER} /usr/local/sbin; do
                mount -t tmpfs -o mode=755 none $folder
            done
            for file in $(grep -lx '{device}' /sys/class/infiniband_verbs/*/ibdev | cut -d/ -f5); do
                cp -a /dev/infiniband/$file {own}/devices
            done
            mount --bind {own}/devices /dev/infiniband
            echo 'hosts: files' >/etc/nsswitch.conf
            rm -rf /etc/verbscope; mkdir /etc/verbscope
            echo 'http: {{timeout: 60s}}' >/etc/verbscope/verbscope.yaml
            echo EPILOG_SECONDS=300 >/etc/verbscope/slurm.env
            ln -s /run/lab/bin/verbscope /usr/local/sbin
            install /mnt/epilog /usr/local/sbin
            echo ready; exec sleep infinity\nEND"""
        )
        holder.lines(1)
        self._holders[name] = holder.pid

    def _set_up_node(self, node: Node) -> None:
        script = f"""cat >>/etc/verbscope/verbscope.yaml <<<'
web: {{listen_address: "{node.address}:{AGENT_PORT}"}}
devices: {{include: [{node.host.device}]}}'"""
        if node.clock_offset:
            script += "; echo /run/lab/bin/clock_ahead >/etc/ld.so.preload"
        self.guest.run(f"{self._on(node.name)} bash -ec {shlex.quote(script)}")

    def _wait_for_port(self, daemons: list[Process], port: int) -> None:
        listening = f":{port:04X} 00000000:0000 0A"
        slurm.wait_for_daemons(daemons, lambda: listening in self.guest.read("/proc/net/tcp"), f"port {port}")

    def _wait_for_hooks(self, node: Node) -> None:
        """The counter is exported only while the BPF programs are attached."""
        scrape = f"busybox wget -qO- http://{node.address}:{AGENT_PORT}/metrics"
        slurm.wait_for_daemons(
            [self._agents[node]],
            lambda: "\nverbscope_failures_dropped_total " in self.guest.attempt(scrape).stdout,
            f"the hooks of {node.name}",
        )
