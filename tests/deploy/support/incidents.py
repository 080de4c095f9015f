"""An hour of a small cluster in trouble, put together from what the real agent says in the lab.

One guest plays each node in turn. A scrape stands for several minutes, so the hour takes about one.
"""

import hashlib
import re
import shlex
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.lab.acts import AS_USER, MANY_FILES
from tests.lab.harness import AGENT_PORT, Agent, Guest, Metrics, Server, agent_binary, boot, hog
from tests.lab.scene import Scene, job_cgroup, scene_in
from tests.lab.two_hosts import A, B, Host, TwoHosts, start_perftest

from .history import Timeline

MIB = 1 << 20
# A unit's name may hold characters that a URL and a regular expression must each escape.
ODD_UNIT = r"nvme\x2dof@a+b.service"
# The guest has the host's user names, which are not to show in the manual's pictures.
POD_USER = "20001"
_AS_NAMELESS_USER = f"setpriv --reuid={POD_USER} --regid={POD_USER} --clear-groups"


@dataclass(frozen=True)
class Incidents:
    timelines: dict[str, Timeline]
    # The adapter's own account of gpu-01's mlx5_0 at the end, and what the culprit says that it got.
    ledger: dict[str, int]
    culprit_contexts: int
    # Three fates of one job, on nodes outside that cluster.
    memlock: Timeline
    lost_link: Timeline
    lost_peer: Timeline


def _serve(guest: Guest, *devices: str, bpf: bool) -> Server:
    # The peak's five minutes pass as quickly as the others.
    flags = "--collector.counters --peak.window 3s"
    flags += "".join(f" --devices.include {device}" for device in devices)
    server = Agent(guest).serve(flags, bpf=bpf)
    if bpf:
        server.wait_for_hooks()
    return server


def _service(scene: Scene, unit: str, flags: str) -> None:
    hog(scene.guest, flags, setup=scene.cgroup(f"system.slice/{shlex.quote(unit)}"))


def _pod(scene: Scene, namespace: str, name: str, flags: str, processes: int, rdma_max: str = "") -> None:
    uid = uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}.{namespace}")
    container = hashlib.sha256(uid.bytes).hexdigest()
    scene.guest.run(f"""
        mkdir -p /var/log/pods/{namespace}_{name}_{uid}/main /var/log/containers
        touch /var/log/containers/{name}_{namespace}_main-{container}.log""")
    join = scene.cgroup(f"kubepods/pod{uid}/{container}", {"rdma.max": rdma_max} if rdma_max else None)
    hog(scene.guest, flags, setup=f"{join}; ulimit -l 131072", wrapper=_AS_NAMELESS_USER, processes=processes)


def _job_that_died(scene: Scene) -> Timeline:
    """Slurm job 4200 gains ranks until mlx4_0 has no UAR left, and dies half an hour before the end."""
    server = _serve(scene.guest, "mlx4_0", bpf=True)
    _service(scene, "storage.service", "-d mlx4_0 -c 4 -q 4 -m 1")
    calm = server.next_sample(2)
    timeline: dict[int, Metrics | None] = {0: calm}
    ranks = []
    for minute in (12, 16, 20, 24):
        ranks.append(scene.lasting_job(4200, "-d mlx4_0 -c 36 -q 2", may_fail=True))
        timeline[minute] = server.next_sample(2)
    server.wait_for("owner_recent_failures", 1, slurm_job_id="4200")
    timeline[24] = server.next_sample()
    for rank in ranks:
        rank.stop()
    timeline[27] = server.next_sample(2)
    timeline[32] = server.wait_for(
        "device_used_peak", calm.get("device_used", resource="uar"), resource="uar"
    )
    # The failure would by now have left its 15 minutes.
    timeline[39] = calm
    return timeline


def _full_device(scene: Scene) -> tuple[Timeline, dict[str, int], int]:
    """Slurm job 4300 fills mlx5_0 and lives. Job 4301 dies of that, and job 9100 of its memlock limit.

    No sample ever sees those two. Two pods share a name, and one of them is at its cgroup's limit.
    """
    guest = scene.guest
    server = _serve(guest, "mlx5_0", bpf=True)
    _pod(scene, "staging", "trainer-0", f"-d mlx5_0 -q 2 -m 1 -s {MIB}", 1)
    timeline: dict[int, Metrics | None] = {0: server.next_sample(2)}
    _pod(scene, "research", "trainer-0", f"-d mlx5_0 -q 8 -D 512 -m 2 -s {4 * MIB}", 4, "mlx5_0 hca_handle=4")
    timeline[8] = server.next_sample(2)

    in_job, held = f"{scene.cgroup(job_cgroup(4300))}; {MANY_FILES}", 0
    for minute in (30, 38, 44):
        held += hog(guest, "-d mlx5_0 -c 120 -i", setup=in_job).got.contexts
        timeline[minute] = server.next_sample(2)
    scene.doomed_job(9100, f"-d mlx5_0 -m 1 -s {38 * MIB}", ulimit="-l 32768")
    server.wait_for("owner_recent_failures", 1, slurm_job_id="9100")
    timeline[48] = server.next_sample(2)

    ledger = guest.ledger("mlx5_0")
    free = ledger["uar_capacity"] - ledger["uars"]
    held += hog(guest, f"-d mlx5_0 -c {free} -i", setup=in_job).got.contexts
    timeline[50] = server.next_sample(2)
    scene.doomed_job(4301, "-d mlx5_0 -q 1")
    server.wait_for("owner_recent_failures", 1, slurm_job_id="4301")
    timeline[53] = server.next_sample(2)
    return timeline, guest.ledger("mlx5_0"), held


def _lost_port(scene: Scene) -> Timeline:
    """No limit is near. rxe1 has never had a link, and rxe0 loses its own."""
    guest = scene.guest
    _pod(scene, "research", "trainer-1", f"-d mlx5_0 -q 8 -D 512 -m 2 -s {4 * MIB}", 2)
    _service(scene, ODD_UNIT, f"-d mlx5_0 -q 3 -m 1 -s {MIB}")
    timeline: dict[int, Metrics | None] = {}
    for minute, device in ((0, "rxe1"), (42, "rxe0")):
        guest.run(f"ip link set $(cat /sys/class/infiniband/{device}/parent) down")
        # A new agent each time, because a running one reads ports only once a minute.
        server = _serve(guest, "mlx5_0", "rxe0", "rxe1", bpf=False)
        timeline[minute] = server.next_sample()
        server.process.stop()
    return timeline


def _memlock_too_small(scene: Scene) -> Timeline:
    """Slurm job 5000 comes near its memlock limit, and then one of its ranks dies of it."""
    server = _serve(scene.guest, "mlx4_0", bpf=True)
    timeline: dict[int, Metrics | None] = {0: server.next_sample()}
    in_job = f"{scene.cgroup(job_cgroup(5000))}; ulimit -l 32768"
    rank = hog(scene.guest, f"-d mlx4_0 -m 1 -s {30 * MIB}", setup=in_job, wrapper=AS_USER)
    timeline[3] = server.next_sample(2)
    rank.stop()
    scene.doomed_job(5000, f"-d mlx4_0 -m 1 -s {38 * MIB}", ulimit="-l 32768")
    server.wait_for("owner_recent_failures", 1, slurm_job_id="5000")
    timeline[12] = server.next_sample()
    timeline[27] = timeline[0]
    return timeline


def _pulled_cable(scene: Scene, hosts: TwoHosts, host: Host) -> Timeline:
    """What A's agent sees of Slurm job 5000, which writes from A to B until this host's cable is pulled."""
    server = _serve(scene.guest, A.device, bpf=True)
    start_perftest(scene, (5000, 5000))
    hosts.wait_for_traffic(A)
    running = server.next_sample(2)
    hosts.pull_cable(host)
    server.wait_for("owner_fatal_connection_failures", 1, slurm_job_id="5000")
    scene.kill_job(5000)
    failed = server.next_sample(2)
    hosts.repair()
    # The agent would drop these after 15 minutes.
    recent = r"^verbscope_(owner_recent_failures|owner_fatal_connection_failures|device_recent_events)\{.*\n"
    return {0: running, 12: failed, 27: Metrics(re.sub(recent, "", failed.text, flags=re.M))}


def play(work: Path) -> Incidents:
    adapters = {"mlx4_0": "connectx3,uar_mib=1", "mlx5_0": "connectx6,bar=2M"}
    with boot(work, adapters=adapters, ports=[AGENT_PORT], programs={"verbscope": agent_binary()}) as guest:
        with scene_in(guest) as scene:
            died = _job_that_died(scene)
        with scene_in(guest) as scene:
            full, ledger, held = _full_device(scene)
        with scene_in(guest) as scene:
            lost_port = _lost_port(scene)
        with scene_in(guest) as scene:
            memlock = _memlock_too_small(scene)
        hosts = TwoHosts.build(guest)
        with scene_in(guest) as scene:
            lost_peer = _pulled_cable(scene, hosts, B)
        with scene_in(guest) as scene:
            lost_link = _pulled_cable(scene, hosts, A)
    silent = {0: lost_port[0], 45: None}
    cluster = {"hpc-01": died, "gpu-01": full, "gpu-02": lost_port, "gpu-03": silent}
    return Incidents(cluster, ledger, held, memlock, lost_link, lost_peer)
