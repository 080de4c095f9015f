"""programs/connect.c, whose own account of its connections is the tests' oracle."""

import json
from dataclasses import dataclass

from tests.lab.acts import AS_USER
from tests.lab.harness import Guest, Process
from tests.lab.harness.guest import LAB
from tests.lab.scene import Scene

# Of enum ibv_wc_status.
STATUS_NAMES = {
    0: "IBV_WC_SUCCESS",
    4: "IBV_WC_LOC_PROT_ERR",
    5: "IBV_WC_WR_FLUSH_ERR",
    9: "IBV_WC_REM_INV_REQ_ERR",
    10: "IBV_WC_REM_ACCESS_ERR",
    12: "IBV_WC_RETRY_EXC_ERR",
    13: "IBV_WC_RNR_RETRY_EXC_ERR",
}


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

    @property
    def completion(self) -> dict[str, object]:
        """What `why` must say of the failed work request."""
        names = {"pid": self.pid, "qpn": self.qpn, "peer_qpn": self.peer_qpn}
        return names | {"status": STATUS_NAMES[self.status], "call": None, "port": 1}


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
