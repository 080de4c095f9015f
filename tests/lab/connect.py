"""programs/connect.c, whose own account of its connections is the tests' oracle."""

import json
from dataclasses import dataclass

from tests.lab.acts import AS_USER
from tests.lab.harness import Guest, Process
from tests.lab.harness.guest import LAB
from tests.lab.scene import Scene

# Of enum ibv_wc_status.
LOCAL_PROTECTION, FLUSHED, REMOTE_ACCESS, RETRIES_EXCEEDED, RNR_RETRIES_EXCEEDED = 4, 5, 10, 12, 13


@dataclass(frozen=True)
class Attempt:
    """`errno` is that of the set-up, and `status` that of the work. `failed` counts QPs."""

    pid: int
    qpn: int
    peer_qpn: int
    errno: str
    status: int
    vendor_error: int
    failed: int
    flushes: int


def install(guest: Guest) -> None:
    guest.add_program(LAB / "programs/connect.c", "-libverbs")


def start(scene: Scene, job: int, arguments: str) -> Process:
    """Starts it as an ordinary user's Slurm job."""
    return scene.start_job(job, f"prlimit --memlock=unlimited {AS_USER} connect {arguments}")


def attempts(process: Process, count: int = 1) -> list[Attempt]:
    return [Attempt(**json.loads(line)) for line in process.lines(count)]


def run(scene: Scene, job: int, arguments: str) -> Attempt:
    """Waits for the job to end, unless it is to hang, and returns what came of its last group of options."""
    process = start(scene, job, arguments)
    last = attempts(process, arguments.count("+") + 1)[-1]
    if "-h" not in arguments.split():
        process.wait()
    return last
