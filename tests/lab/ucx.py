"""Real UCX on the mlx5 model, where it makes all its queues and then sends what never arrives."""

import itertools
import shutil
import signal
import subprocess
from dataclasses import dataclass

import pytest

from tests.lab.acts import alone_with
from tests.lab.harness import Process, wait_until
from tests.lab.harness.guest import LAB, GuestError
from tests.lab.oracles import growth
from tests.lab.scene import Scene

BUILDS = ("debian", "conda-forge")

# A stopped server keeps its port.
_ports = itertools.count(13337)


@dataclass(frozen=True)
class Perftest:
    """`gained` has the ledger's lines that changed. Half of each live object's line is either process's."""

    server_pid: int
    client_pid: int
    gained: dict[str, int]


def _prefix(build: str) -> str:
    if build not in BUILDS:
        raise ValueError(f"the lab has the UCX builds {BUILDS}, not {build!r}")
    if build == "debian":
        return "/usr"
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    return subprocess.run(
        [LAB / "machine/fetch-ucx"], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def _must_run(*processes: Process) -> None:
    for process in processes:
        if (outcome := process.wait(0)).status is not None:
            raise GuestError(f"ucx_perftest has ended: {outcome}")


def start_perftest(
    scene: Scene, build: str, devx: bool, device: str, jobs: tuple[int, int]
) -> tuple[Process, Process]:
    """Starts ucx_perftest's server and its client as two Slurm jobs. The server sends first."""
    port = next(_ports)
    environment = (
        f"UCX_TLS=rc_mlx5,ud_verbs UCX_NET_DEVICES={device}:1 UCX_IB_MLX5_DEVX={'y' if devx else 'n'}"
    )
    # The newer server does not take the transport and the device from its client.
    perftest = f"{_prefix(build)}/bin/ucx_perftest -p {port} -x rc_mlx5 -d {device}:1"
    command = f"env {environment} UCX_HANDLE_ERRORS=none {alone_with(device)} {perftest}"

    def server_listens() -> bool:
        _must_run(server)
        return bool(scene.guest.run(f"ss -Hltn 'sport = {port}'"))

    server = scene.start_job(jobs[0], command)
    wait_until(server_listens, "ucx_perftest to listen")
    return server, scene.start_job(jobs[1], f"{command} 127.0.0.1 -t am_lat")


def stalled_perftest(
    scene: Scene, build: str, devx: bool, device: str = "mlx5_0", jobs: tuple[int, int] = (1, 2)
) -> Perftest:
    """Stops both once they are connected."""
    guest = scene.guest

    def both_are_connected() -> bool:
        _must_run(server, client)
        return growth(before, guest.ledger(device)).get("command.RTR2RTS_QP", 0) >= 2

    # Newer kernels make queues of their own for the first QP and the first MR, which are not the jobs'.
    guest.run(f"hog -d {device} -q 1 -m 1 -x")
    before = guest.ledger(device)
    server, client = start_perftest(scene, build, devx, device, jobs)
    wait_until(both_are_connected, "ucx_perftest to connect its QPs")
    for process in (server, client):
        process.signal(signal.SIGSTOP)
    wait_until(
        lambda: all(process.status_fields()["State"].startswith("T") for process in (server, client)),
        "ucx_perftest to stop",
    )
    return Perftest(server.pid, client.pid, growth(before, guest.ledger(device)))
